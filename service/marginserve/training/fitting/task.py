"""What both algorithms start from, and what they give back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, starts_of, stored_values
from marginserve.core.scorers import Scorer
from marginserve.core.support import Evidence, Supports
from marginserve.training.solvers.batch import list_pair_rows

_SIGNS = np.array([1.0, -1.0])  # Of two classes.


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
        classes = np.arange(len(self.classes))
        return np.array((classes[:, None] < classes).nonzero()).T.copy()

    def pair_rows(self, numbers: range) -> tuple[Ints, Ints, Floats]:
        """For these pairs, end to end: where each starts, its rows in ascending order, and +1 or -1 for each row."""
        if len(self.classes) == 2:
            count = len(self.labels)
            return np.array([0, count]), np.arange(count), _SIGNS.take(self.labels)
        pairs, (members, sizes, class_starts) = self.pairs[numbers.start : numbers.stop], self._by_class
        total = sizes.take(pairs).sum()
        starts, ids, signs = np.zeros(len(pairs) + 1, np.int64), np.empty(total, np.int64), np.empty(total)
        list_pair_rows(members, class_starts, pairs, starts, ids, signs)
        return starts, ids, signs

    def rest_rows(self, numbers: range) -> tuple[Ints, Ints, Floats]:
        """The same, for these classes against the rest."""
        count = len(self.labels)
        is_positive = np.concatenate([self.labels == label for label in numbers])
        ids = np.concatenate([np.arange(count)] * len(numbers))
        return np.arange(0, len(ids) + 1, count), ids, 2.0 * is_positive - 1

    @cached_property
    def _by_class(self) -> tuple[Ints, Ints, Ints]:
        """The rows in the order of their classes, how many each class has, and where each starts."""
        sizes = np.bincount(self.labels, minlength=len(self.classes))
        return order_by_class(self.labels), sizes, starts_of(sizes)


def order_by_class(labels: Ints) -> Ints:
    """A stable sort's order. NumPy sorts 16-bit numbers by counting, which is many times quicker."""
    return labels.astype(np.int16).argsort(kind="stable")
