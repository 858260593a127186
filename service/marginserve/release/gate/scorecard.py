"""How a version did on rows that it was not fitted to. Its manifest keeps this, for its successor to be held to."""

import math
from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from marginserve.core.matrix import Floats, Ints
from marginserve.core.model import Model
from marginserve.data.dataset import some_rows
from marginserve.training.evaluation import MAX_RANKED_CELLS, Evaluation
from marginserve.training.metrics import OF_LABELS, OF_RANKS, Answers, credits, lead

CLEARLY = 2.5  # Standard errors. Several measures are tried, and any one of them can hold a version.
MAX_ROWS = 50_000
OWN_ROWS = "each on its own held-out rows, which beside a small test include those out of fold"


class Figure(Struct):
    value: float
    error: float  # The standard error.


class Drop(NamedTuple):
    """One measure of the live version, beside that of the new one."""

    measure: str
    live: float
    new: float
    error: float  # Of the difference.

    @classmethod
    def between(cls, measure: str, live: Figure, new: Figure) -> Self:
        return cls(measure, live.value, new.value, math.hypot(live.error, new.error))

    @property
    def size(self) -> float:
        return self.new - self.live if self.measure == "log_loss" else self.live - self.new

    def exceeds(self, least: float, errors: float = CLEARLY) -> bool:
        return self.size > max(least, errors * self.error)

    def is_a_rise(self, least: float, errors: float) -> bool:
        return -self.size > max(least, errors * self.error)

    def __str__(self) -> str:
        return f"{named(self.measure, self.new)} against the live {shown(self.measure, self.live)}"


class Scorecard(Struct):
    rows: int
    rare_rows: int  # Outside the commonest class.
    figures: dict[str, Figure]
    class_errors: list[float]  # 1 - F1, in the order of the model's classes.

    @classmethod
    def of(cls, answers: Answers, class_count: int, measures: Collection[str]) -> Self:
        answers = answers.take(rows_to_judge(len(answers.labels), class_count))
        labels, winners, _, weights = answers
        hits = np.bincount(labels, weights * (labels == winners), class_count)
        sizes = np.bincount(labels, weights, class_count) + np.bincount(winners, weights, class_count)
        if not np.ptp(labels):  # Rows of one class cannot be ranked against others.
            measures = [each for each in measures if each not in OF_RANKS]
        figures = {measure: figure(credits(measure, answers, class_count)) for measure in measures}
        class_errors = (1 - 2 * hits / np.maximum(sizes, weights.min())).round(4).tolist()
        return cls(len(labels), len(labels) - int(np.bincount(labels).max()), figures, class_errors)

    @classmethod
    def of_test(cls, test: Evaluation) -> Self:
        """For a version that kept only the results of its test."""
        count = len(test.confusion)
        labels, winners = np.divmod(np.arange(count**2).repeat(np.ravel(test.confusion)), count)
        return cls.of(Answers.of(labels, winners), count, OF_LABELS)

    def has_another_base_rate_than(self, other: "Scorecard") -> bool:
        shares = [each.rare_rows / each.rows for each in (self, other)]
        error = math.sqrt(
            sum(share * (1 - share) / each.rows for share, each in zip(shares, (self, other), strict=True))
        )
        return abs(shares[0] - shares[1]) > error

    def over_chance(self, measure: str) -> Drop:
        """How far the balanced accuracy or the AUC would drop if the version were to guess."""
        chance = 0.5 if measure == "auc" else 1 / len(self.class_errors)
        # A few rare rows show no spread of their own, but a guess would rank each anywhere, with a variance of 1/12.
        own, by_luck = self.figures[measure], math.sqrt(1 / (12 * max(1, self.rare_rows)))
        return Drop(measure, own.value, chance, max(own.error, by_luck))


def measures_of(model: Model) -> tuple[str, ...]:
    """Those that its answers allow."""
    if model.decision.calibration:
        return (*OF_LABELS, *OF_RANKS, "log_loss")
    return OF_LABELS + OF_RANKS if len(model.classes) == 2 else OF_LABELS


def rows_to_judge(count: int, class_count: int) -> Ints:
    return some_rows(count, min(MAX_ROWS, MAX_RANKED_CELLS // class_count))


def figure(by_row: Floats) -> Figure:
    value, error = lead(by_row, np.zeros(len(by_row)))
    return Figure(abs(value), error)


def shown(measure: str, value: float) -> str:
    return f"{value:.3f}" if measure in (*OF_RANKS, "log_loss") else f"{value:.1%}"


def named(measure: str, value: float) -> str:
    return f"{measure.upper() if measure in ('auc', 'f1') else measure.replace('_', ' ')} {shown(measure, value)}"
