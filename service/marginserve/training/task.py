"""What both algorithms start from: preprocessed rows, to be told apart one pair of classes at a time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, stored_values
from marginserve.core.model import Label
from marginserve.core.preprocessing import Preprocessor


@dataclass(frozen=True, eq=False)
class Task:
    preprocessor: Preprocessor
    vectors: Matrix
    labels: Ints  # Positions in `classes`.
    classes: tuple[Label, ...]
    class_weights: Floats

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
