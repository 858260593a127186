"""What a cut in the scores of two classes gives, and the cut that gives what the user asked for."""

import math
from typing import NamedTuple, Self

import numpy as np

from marginserve.core.calibration import Curve
from marginserve.core.matrix import Floats, Mask
from marginserve.errors import FitError

LEAST_HITS = 5  # Among fewer rows, luck alone can give any precision.


class Cuts(NamedTuple):
    """For each distinct value, from the highest down: what calling the rows at or above it positive does."""

    values: Floats
    named: Floats  # Rows, each counted by its weight.
    hits: Floats

    @classmethod
    def of(cls, values: Floats, is_positive: Mask, weights: Floats) -> Self:
        order = np.argsort(-values)
        last = np.flatnonzero(np.diff(values[order], append=-np.inf))
        return cls(values[order][last], weights[order].cumsum()[last], (weights * is_positive)[order].cumsum()[last])

    @property
    def precision(self) -> Floats:
        return self.hits / self.named

    @property
    def recall(self) -> Floats:
        return self.hits / (self.hits[-1] or 1)

    @property
    def false_alarms(self) -> Floats:
        """The share of the negative rows that are called positive."""
        return (self.named - self.hits) / (self.named[-1] - self.hits[-1] or 1)

    @property
    def auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarms)))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def recall_in_top(self, share: float) -> float:
        """Among that share of the rows. Tied rows count in proportion."""
        return float(np.interp(share * self.named[-1], np.append(0, self.named), np.append(0, self.recall)))


def choose_threshold(wanted: str, curve: Curve, cuts: Cuts) -> float:
    """The score to cut at. `wanted` is a chance, or recall=R or precision=P, to be reached by one of the `cuts`."""
    measure, _, number = wanted.rpartition("=")
    if not measure:
        return curve.score_at(float(number))
    reached = cuts.recall if measure == "recall" else cuts.precision * (cuts.hits >= min(LEAST_HITS, cuts.hits[-1] / 2))
    enough = np.flatnonzero(reached >= float(number) - 1e-12)
    if not enough.size:
        best = math.floor(1000 * reached.max(initial=0)) / 10  # Rounded up, it could read as enough.
        raise FitError(
            f"No threshold gives a {measure} of {100 * float(number):g}% on rows held out of training: the best is "
            f"{best:g}%. Ask --threshold for less."
        )
    # The fewest rows that reach a recall, or the most positives that a precision allows.
    at = enough[0] if measure == "recall" else enough[cuts.hits[enough].argmax()]
    return float(cuts.values[at : at + 2].mean())
