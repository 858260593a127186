"""What both algorithms start from, and what they give back."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, starts_of, stored_values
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
    def pairs(self) -> Ints:
        """With the shape (pairs, 2)."""
        return np.array(list(combinations(range(len(self.classes)), 2)))

    def pair_rows(self, numbers: range) -> tuple[Ints, Ints, Floats]:
        """For these pairs, end to end: where each starts, its rows in ascending order, and +1 or -1 for each row."""
        if len(self.classes) == 2:
            return self.rest_rows(numbers)
        pairs, count = self.pairs[numbers.start : numbers.stop], len(self.labels)
        members = [self._members[label] for label in pairs.ravel().tolist()]
        sizes = self._sizes.take(pairs).sum(axis=1)
        offsets = (count * np.arange(len(pairs))).repeat(sizes)  # They keep the pairs apart in one sort.
        ids = np.sort(np.concatenate(members) + offsets) - offsets
        return starts_of(sizes), ids, 2.0 * (self.labels.take(ids) == pairs[:, 0].repeat(sizes)) - 1

    def rest_rows(self, numbers: range) -> tuple[Ints, Ints, Floats]:
        """The same, for these classes against the rest."""
        count = len(self.labels)
        is_positive = np.concatenate([self.labels == label for label in numbers])
        ids = np.concatenate([np.arange(count)] * len(numbers))
        return np.arange(0, len(ids) + 1, count), ids, 2.0 * is_positive - 1

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.labels, minlength=len(self.classes))

    @cached_property
    def _members(self) -> list[Ints]:
        return np.split(self.labels.argsort(), self._sizes.cumsum()[:-1])
