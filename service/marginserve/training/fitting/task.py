"""What both algorithms start from, and what they give back."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, stored_values
from marginserve.core.scorers import Scorer
from marginserve.core.support import Evidence, Supports


class Fit(NamedTuple):
    """A boundary is that of a pair of classes or, where `multiclass` is "rest", of one class against the others."""

    scorer: Scorer
    bias: Floats  # For each boundary.
    weight_norm: Floats  # For each pair of classes, as is the margin.
    margin: Floats
    support: Supports  # For each boundary. Empty for a perceptron.
    evidence: Evidence
    multiclass: str = "pairs"  # Always "pairs" with two classes.


@dataclass(frozen=True, eq=False)
class Task:
    vectors: Matrix
    labels: Ints  # Positions in `classes`.
    classes: tuple[object, ...]
    class_weights: Floats
    row_weights: Floats | None = None  # Finite, and 0 or more. They multiply the class weights.
    links: Floats | None = None  # Only for a linear SVM, if `vectors` holds differences: see solvers/linear/links.py.

    def without_weightless_rows(self) -> tuple["Task", Ints | None]:
        """Also the positions here of the rows that are left, unless that is all of them."""
        if self.row_weights is None or self.row_weights.all():
            return self, None
        kept = np.flatnonzero(self.row_weights)
        vectors, labels, row_weights = self.vectors[kept], self.labels[kept], self.row_weights[kept]
        return replace(self, vectors=vectors, labels=labels, row_weights=row_weights), kept

    @property
    def size(self) -> int:
        return stored_values(self.vectors).size

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.classes)), 2))

    @cached_property
    def _members(self) -> list[Ints]:
        return [np.flatnonzero(self.labels == label) for label in range(len(self.classes))]

    def pair_rows(self, positive: int, negative: int) -> tuple[Ints, Floats]:
        """The rows of two classes in ascending order, and +1 or -1 for each."""
        if len(self.classes) == 2:
            return np.arange(len(self.labels)), 1.0 - 2.0 * self.labels
        ids = np.concatenate([self._members[positive], self._members[negative]])
        ids.sort(kind="stable")  # Merges the two sorted runs.
        return ids, np.where(self.labels[ids] == positive, 1.0, -1.0)

    def rest_rows(self, positive: int) -> tuple[Ints, Floats]:
        """All the rows, and +1 for those of one class or else -1."""
        return np.arange(len(self.labels)), np.where(self.labels == positive, 1.0, -1.0)
