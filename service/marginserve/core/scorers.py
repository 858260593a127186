"""Scores before the bias, with a column for each boundary: a pair of classes, or a class against the rest.

Pairs are in the order (0, 1), (0, 2), ..., (1, 2), ...
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias, cast

import numpy as np

from marginserve.core.kernels import Kernel, KernelBasis
from marginserve.core.matrix import Floats, Ints, Matrix, Sparse
from marginserve.core.sparse_products import SparseWeights


@dataclass(frozen=True, eq=False)
class LinearScorer:
    weights: Matrix  # (columns, boundaries)

    @property
    def block_rows(self) -> int:
        """Few enough for their scores to stay in the cache, but enough to share the reading of many weights."""
        return min(16_384, max(32, 2**17 // self.weights.shape[1]))

    def scores(self, rows: Matrix) -> Floats:
        if isinstance(rows, np.ndarray) or isinstance(self.weights, np.ndarray):
            return cast("Floats", rows @ self.weights)
        return self._sparse_weights.scores(rows)

    @cached_property
    def _sparse_weights(self) -> SparseWeights:
        return SparseWeights(cast("Sparse", self.weights))


@dataclass(frozen=True, eq=False)
class KernelScorer:
    """Each support vector is kept, and compared with a row, once for all the pairs that use it."""

    kernel: Kernel
    vectors: Matrix  # Grouped by class.
    class_starts: Ints  # (classes + 1,): where each class's vectors begin.
    coefficients: Floats  # (vectors, classes - 1): α·y against each other class, in class order.

    @property
    def block_rows(self) -> int:
        """Whole tiles, and as many as keep the rows in the cache once they are laid out."""
        basis = self._basis
        return basis.tile_rows * max(1, min(4096, 2**18 // basis.width) // basis.tile_rows)

    @property
    def tile_rows(self) -> int:
        """The most rows whose kernel values should be held at once."""
        return self._basis.tile_rows

    def scores(self, rows: Matrix) -> Floats:
        parts = list(map(self._weighed, self._basis.tiles(rows)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def terms(self, rows: Matrix, first: int, second: int) -> tuple[Ints, Floats]:
        """The vectors of two classes, and α·y·K(vector, row) for each row and each of them."""
        places = np.r_[self._spans[first], self._spans[second]]
        coefficients = np.r_[self.coefficients_against(first, second), self.coefficients_against(second, first)]
        return places, np.concatenate([tile[:, places] for tile in self._basis.tiles(rows)]) * coefficients

    def coefficients_against(self, own: int, rival: int) -> Floats:
        """Of one class's vectors. Their columns skip that class, so a later rival's is one earlier."""
        return self.coefficients[self._spans[own], rival - (rival > own)]

    def _weighed(self, tile: Floats) -> Floats:
        if self.coefficients.shape[1] == 1:
            return cast("Floats", tile.dot(self.coefficients))  # It starts sooner than `@`.
        by_class = np.concatenate([tile[:, span] @ self.coefficients[span] for span in self._spans], axis=1)
        first, second = self._pair_columns
        return by_class.take(first, axis=1) + by_class.take(second, axis=1)

    @cached_property
    def _basis(self) -> KernelBasis:
        return KernelBasis(self.kernel, self.vectors)

    @cached_property
    def _spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.class_starts.tolist())]

    @cached_property
    def _pair_columns(self) -> tuple[Ints, Ints]:
        rivals = self.coefficients.shape[1]
        first, second = np.triu_indices(rivals + 1, 1)
        return first * rivals + second - 1, second * rivals + first


Scorer: TypeAlias = LinearScorer | KernelScorer
