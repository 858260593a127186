"""From the scores of the boundaries to a label and its distances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Ints
from marginserve.core.prediction import Label, Prediction
from marginserve.core.record import Record
from marginserve.core.voting import VOTES, Outcome, Vote


@dataclass(frozen=True, eq=False)
class Decision(Record):
    classes: tuple[Label, ...]  # With two, the positive one is first.
    multiclass: str  # The key of the vote.
    weight_norm: Floats  # For each pair of classes, as is the margin.
    margin: Floats
    flat_pairs: Ints  # The pairs that are never the nearest boundary, since with w = 0 they have none.

    def decide(self, scores: Floats) -> Outcome:
        """With two classes the outcome's score is the positive class's, whichever wins."""
        if len(self.classes) > 2:
            return self._vote.decide(scores)
        winner = (scores[:, 0] < 0).astype(np.int64)
        return Outcome(winner, 1 - winner, np.zeros(len(scores), np.int64), scores[:, 0])

    def predict(self, outcome: Outcome, unseen: dict[str, Ints] | None) -> Prediction:
        winner, rival, pair, score = outcome
        distance, two_classes = score * self._inverse_norms[pair], len(self.classes) == 2
        return Prediction(
            label=self._labels[winner],
            sign=rival - winner if two_classes else None,
            score=score,
            distance_to_boundary=distance,
            distance_to_margin=np.abs(distance) - self.margin[pair],
            runner_up=None if two_classes else self._labels[rival],
            class_index=winner,
            rival_index=rival,
            unseen=unseen,
        )

    def terms(self, winner: int, rival: int) -> list[tuple[int, float]]:
        """The boundaries whose scores, times these factors, add up to such a row's score."""
        return self._vote.terms(winner, rival) if len(self.classes) > 2 else [(0, 1.0)]

    @cached_property
    def _inverse_norms(self) -> Floats:
        # With w = 0 there is no boundary to be distant from, and distances are 0.
        return np.divide(1.0, self.weight_norm, out=np.zeros(len(self.weight_norm)), where=self.weight_norm > 0)

    @cached_property
    def _labels(self) -> NDArray[Any]:
        return np.array(self.classes)

    @cached_property
    def _vote(self) -> Vote:
        return VOTES[self.multiclass](len(self.classes), self._inverse_norms, self.flat_pairs)
