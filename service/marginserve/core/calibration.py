"""From scores to the chance of each class. `training.calibrating` fits these to out-of-fold scores."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self, TypeAlias

import numpy as np

from marginserve.core.matrix import Floats, Ints


@dataclass(frozen=True, eq=False)
class Curve:
    """For two classes. The positive class's log-odds is linear between these points, and level beyond them."""

    scores: Floats
    log_odds: Floats  # Rising.

    def chances(self, scores: Floats, winners: Ints) -> Floats:
        """`scores` has a column for each boundary. The result has one for each class."""
        return self._chances(scores, _AGAINST)

    def of_winners(self, scores: Floats, winners: Ints) -> Floats:
        return self._chances(scores[:, 0], _AGAINST[winners])

    def for_scores_times(self, factor: float) -> Self:
        return replace(self, scores=self.scores * factor)

    def score_at(self, chance: float) -> float:
        """Where the positive class has this chance."""
        return float(np.interp(np.log(chance / (1 - chance)), self.log_odds, self.scores))

    def _chances(self, scores: Floats, signs: Floats) -> Floats:
        chances: Floats = _ONE / (_ONE + np.exp(np.interp(scores, self.scores, self.log_odds) * signs))
        return chances


@dataclass(frozen=True, eq=False)
class Softmax:
    """For three or more classes. A class's logit is a weighted sum of its `signs_of_strength`."""

    multiclass: str
    weights: Floats  # For each sign, and perhaps for each class too.
    offsets: Floats  # For each class.
    winner_bonus: float  # Added to the logit of the class that the vote chose.
    keeps_winner: bool  # The label is always the likeliest class.

    def chances(self, scores: Floats, winners: Ints) -> Floats:
        return self.chances_from(signs_of_strength(scores, len(self.offsets), self.multiclass), winners)

    def of_winners(self, scores: Floats, winners: Ints) -> Floats:
        return self.chances(scores, winners)[np.arange(len(winners)), winners]

    def for_scores_times(self, factor: float) -> Self:
        return replace(self, weights=self.weights / factor)

    def chances_from(self, signs: Any, winners: Ints) -> Floats:
        logits, rows = self.offsets + self.weights[0] * signs[0] + self.weights[1] * signs[1], np.arange(len(winners))
        logits[rows, winners] += self.winner_bonus
        highest = logits.max(axis=1)
        if self.keeps_winner:
            logits[rows, winners] = highest + 1e-6
        chances: Floats = np.exp(logits - highest[:, None])
        chances /= chances.sum(axis=1, keepdims=True)
        return chances


Calibration: TypeAlias = Curve | Softmax

_AGAINST = np.array([-1.0, 1.0])  # Turns the positive class's log-odds into those against each class.
_ONE = np.array(1.0)  # NumPy takes longer to convert a Python number than to add it to one row's.


def signs_of_strength(scores: Floats, class_count: int, multiclass: str) -> list[Floats]:
    """Two measures of how well each class did, each with a column for each class.

    Against the rest: its score, and that score where it is positive. In pairs: its score in its worst contest, and
    the mean over its contests of how much it lost by.
    """
    if multiclass == "rest":
        return [scores, np.maximum(scores, 0)]
    pairs, signs = _contest_tables(class_count)
    contests = scores.T.take(pairs, axis=0)  # (rivals, classes, rows), so that each step runs along the rows.
    contests *= signs
    worst = contests.min(axis=0)
    return [worst.T, np.minimum(contests, 0, out=contests).mean(axis=0).T]


@cache
def _contest_tables(class_count: int) -> tuple[Ints, Any]:
    """By rival and class: their boundary, and the sign that turns its score in favour of the class."""
    first, second = np.triu_indices(class_count, 1)
    pairs, signs = np.empty((2, class_count - 1, class_count), np.int64)
    pairs[second - 1, first] = pairs[first, second] = np.arange(len(first))
    signs[second - 1, first], signs[first, second] = 1, -1
    return pairs, signs[:, :, None].astype(np.int8)
