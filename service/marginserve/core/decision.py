"""From the scores of the boundaries to a label, its distances and its probability."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.calibration import Calibration
from marginserve.core.matrix import Floats, Ints
from marginserve.core.prediction import Label, Oddities, Prediction
from marginserve.core.record import Record
from marginserve.core.voting import VOTES, Outcome, Vote

_OTHER_CLASS = np.array([1, 0])


@dataclass(frozen=True, eq=False)
class Decision(Record):
    classes: tuple[Label, ...]  # With two, the positive one is first.
    multiclass: str  # The key of the vote.
    weight_norm: Floats  # For each pair of classes, as is the margin.
    margin: Floats
    flat_pairs: Ints  # The pairs that are never the nearest boundary, since with w = 0 they have none.
    calibration: Calibration | None = None
    threshold: float = 0.0  # With two classes: the least score of the positive one.

    def decide(self, scores: Floats) -> Outcome:
        """With two classes the outcome's score is the positive class's, whichever wins."""
        if len(self.classes) > 2:
            return self._vote.decide(scores)
        score = scores[:, 0]
        winner = (score < self._threshold).astype(np.int64)
        return Outcome(winner, _OTHER_CLASS[winner], np.zeros(len(score), np.int64), score)

    def chances(self, scores: Floats, winners: Ints, every_class: bool) -> Floats | None:
        """With a column for each class, or else only the winner's."""
        if self.calibration is None:
            return None
        return (
            self.calibration.chances(scores, winners) if every_class else self.calibration.of_winners(scores, winners)
        )

    def predict(self, outcome: Outcome, chances: Floats | None, oddities: Oddities | None) -> Prediction:
        winner, rival, pair, score = outcome
        of_every_class = chances if chances is not None and chances.ndim == 2 else None
        two_classes, inverse_norm, margin = len(self.classes) == 2, self._inverse_norms, self.margin
        if not two_classes:  # Otherwise the only pair's stand for every row.
            inverse_norm, margin = inverse_norm[pair], margin[pair]
        distance = score * inverse_norm
        return Prediction(
            label=self._labels.take(winner),
            sign=rival - winner if two_classes else None,
            score=score,
            distance_to_boundary=distance,
            distance_to_margin=np.abs(distance) - margin,
            runner_up=None if two_classes else self._labels.take(rival),
            probability=chances if of_every_class is None else of_every_class[np.arange(len(winner)), winner],
            probabilities=of_every_class,
            class_index=winner,
            rival_index=rival,
            oddities=oddities,
        )

    def terms(self, winner: int, rival: int) -> list[tuple[int, float]]:
        """The boundaries whose scores, times these factors, add up to such a row's score."""
        return self._vote.terms(winner, rival) if len(self.classes) > 2 else [(0, 1.0)]

    @cached_property
    def _inverse_norms(self) -> Floats:
        # With w = 0 there is no boundary to be distant from, and distances are 0.
        return np.divide(1.0, self.weight_norm, out=np.zeros(len(self.weight_norm)), where=self.weight_norm > 0)

    @cached_property
    def _threshold(self) -> Floats:
        return np.array(self.threshold)

    @cached_property
    def _labels(self) -> NDArray[Any]:
        return np.array(self.classes)

    @cached_property
    def _vote(self) -> Vote:
        return VOTES[self.multiclass](len(self.classes), self._inverse_norms, self.flat_pairs)
