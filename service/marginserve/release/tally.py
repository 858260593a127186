"""One version's answers against their true labels, added up in bounded memory."""

from dataclasses import dataclass
from datetime import date
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Mask
from marginserve.core.prediction import Label
from marginserve.training.evaluation import Evaluation, count_confusions, evaluate, evaluate_confusion
from marginserve.training.metrics import Answers

MAX_RANKED_ROWS = 200_000  # The counts are exact. AUC and log loss are of a random sample of at most this many rows.


@dataclass(frozen=True)
class Week:
    monday: date  # In UTC.
    rows: int
    accuracy: float
    interval: tuple[float, float]
    balanced_accuracy: float


class Logged(NamedTuple):
    """Answers from the log, with their true labels."""

    labels: Ints
    winners: Ints
    scores: Floats
    probabilities: Floats  # Of the winners. NaN from a model with no calibration.
    days: Ints  # Ordinals, of which 1 is a Monday.

    def take(self, rows: Mask) -> "Logged":
        return Logged(*map(itemgetter(rows), self))


class Tally:
    def __init__(self, classes: tuple[Label, ...]) -> None:
        self._classes = classes
        self._confusions: dict[date, Ints] = {}  # By Monday.
        self._sample: list[tuple[Floats, Logged]] = []  # Each row with its lot. The rows below `_cut` are kept.
        self._cut, self._random = 1.0, np.random.default_rng(0)

    def add(self, answers: Logged) -> None:
        mondays = answers.days - (answers.days - 1) % 7
        for monday in np.unique(mondays).tolist():
            own, week = answers.take(mondays == monday), date.fromordinal(monday)
            counts = count_confusions(own.labels, own.winners, len(self._classes))
            self._confusions[week] = counts + self._confusions.get(week, 0)
        self._sample.append(self._below_cut(self._random.random(len(mondays)), answers))
        while sum(len(lots) for lots, _ in self._sample) > MAX_RANKED_ROWS:
            self._cut *= 0.8
            self._sample = [self._below_cut(*part) for part in self._sample]

    @property
    def is_sampled(self) -> bool:
        return self._cut < 1

    def evaluation(self) -> Evaluation:
        sample = Logged(*map(np.concatenate, zip(*(answers for _, answers in self._sample), strict=True)))
        answers = Answers.of(sample.labels, sample.winners, self._chances(sample))
        return evaluate(answers, self._classes, np.sum(list(self._confusions.values()), axis=0))

    def weeks(self) -> list[Week]:
        results = {monday: evaluate_confusion(counts, self._classes) for monday, counts in self._confusions.items()}
        return [
            Week(monday, each.rows, each.accuracy, each.interval, each.balanced_accuracy)
            for monday, each in sorted(results.items())
        ]

    def _chances(self, answers: Logged) -> Floats:
        """The log has only the label's probability, which gives the other class's if there are just two."""
        is_first = answers.winners == 0
        if len(self._classes) > 2 or np.isnan(answers.probabilities).any():
            return np.where(is_first, abs(answers.scores), -abs(answers.scores))[:, None]
        first = np.where(is_first, answers.probabilities, 1 - answers.probabilities)
        return np.column_stack([first, 1 - first])

    def _below_cut(self, lots: Floats, answers: Logged) -> tuple[Floats, Logged]:
        return lots[lots < self._cut], answers.take(lots < self._cut)
