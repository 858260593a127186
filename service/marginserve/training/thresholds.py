"""What a cut in the scores of two classes gives, and the cut that gives what the user asked for."""

import math
from typing import NamedTuple, Self

import numpy as np

from marginserve.core.calibration import Curve
from marginserve.core.matrix import Floats, Ints, Mask
from marginserve.errors import FitError


class Cuts(NamedTuple):
    """For each distinct value, from the highest down: what calling the rows at or above it positive does."""

    values: Floats
    named: Ints
    hits: Ints

    @classmethod
    def of(cls, values: Floats, is_positive: Mask) -> Self:
        order = np.argsort(-values)
        last = np.flatnonzero(np.diff(values[order], append=-np.inf))
        return cls(values[order][last], last + 1, np.cumsum(is_positive[order], dtype=np.int64)[last])

    @property
    def precision(self) -> Floats:
        return self.hits / self.named

    @property
    def recall(self) -> Floats:
        return self.hits / max(1, self.hits[-1])

    @property
    def false_alarms(self) -> Floats:
        """The share of the negative rows that are called positive."""
        return (self.named - self.hits) / max(1, self.named[-1] - self.hits[-1])

    @property
    def auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarms)))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def recall_in_top(self, share: float) -> float:
        """Among that share of the rows. Tied rows count in proportion."""
        return float(np.interp(share * self.named[-1], np.append(0, self.named), np.append(0, self.recall)))


def choose_threshold(wanted: str, curve: Curve, scores: Floats, is_positive: Mask) -> float:
    """The score to cut at. `wanted` is a chance, or recall=R or precision=P, to be reached on these rows."""
    measure, _, number = wanted.rpartition("=")
    if not measure:
        return curve.score_at(float(number))
    cuts = Cuts.of(scores, is_positive)
    reached = cuts.recall if measure == "recall" else cuts.precision
    enough = np.flatnonzero(reached >= float(number))
    if not enough.size:
        best = math.floor(1000 * reached.max(initial=0)) / 10  # Rounded up, it could read as enough.
        raise FitError(
            f"No threshold gives a {measure} of {100 * float(number):g}% on rows held out of training: the best is "
            f"{best:g}%. Ask --threshold for less."
        )
    # The fewest rows that reach a recall, or the most positives that a precision allows.
    at = enough[0] if measure == "recall" else enough[cuts.hits[enough].argmax()]
    return float(cuts.values[at : at + 2].mean())
