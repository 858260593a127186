"""Kernel values between any rows and a fixed set of vectors, as matrix products in double precision."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from marginserve.core.matrix import Floats, Mask, Matrix, Sparse, entry_rows, sparse
from marginserve.core.sparse_products import Entries, add_product

# A column filled in this share of the vectors is quicker as a dense one: a sparse term costs about 36 dense ones.
COMMON_SHARE = 1 / 6
# So many more dense columns, and terms for each row, cost no more than adding a sparse product to the dense one.
FEW_COLUMNS, FEW_DENSE_TERMS = 80, 50_000


@dataclass(frozen=True)
class Kernel:
    """rbf: exp(-gamma·‖x - z‖²). poly: (gamma·x·z + coef0)^degree."""

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 1.0

    def wide_columns(self, reach: Floats) -> Mask:
        """The columns that stretch so far from their centre that x² - 2xz + z² would lose x - z."""
        return reach > (math.sqrt(1e4 / self.gamma) if self.name == "rbf" else np.inf)


class KernelBasis:
    """Vectors laid out so that one matrix product gives the argument of `exp` or of the power.

    Rows gain two columns, [x, 1, ‖x‖²], which meet [2γz, -γ‖z‖², -γ] or [γz, coef0, 0].
    """

    def __init__(self, kernel: Kernel, vectors: Matrix) -> None:
        self._kernel = kernel
        self._is_rbf = kernel.name == "rbf"
        self.size = vectors.shape[0]
        factor = 2 * kernel.gamma if self._is_rbf else kernel.gamma
        if isinstance(vectors, np.ndarray):
            common, rare_norms = vectors, np.zeros(self.size)
        else:
            self._prepare_sparse(vectors, factor)
            common, rare_norms, _ = self._split(vectors)
        # Distances do not change with the origin, and one among the data loses the fewest digits.
        self._origin = common.mean(axis=0) if self._is_rbf else np.zeros(common.shape[1])
        centred = common - self._origin
        self._wide = np.flatnonzero(kernel.wide_columns(np.abs(centred).max(axis=0, initial=0)))
        self._wide_values = [(column, common[:, column].copy()) for column in self._wide]
        centred[:, self._wide] = 0
        self._lifted = np.zeros((centred.shape[1] + 2, self.size))
        self._lifted[:-2] = factor * centred.T
        if self._is_rbf:
            self._lifted[-2] = -kernel.gamma * (np.vecdot(centred, centred) + rare_norms)
            self._lifted[-1] = -kernel.gamma
        else:
            self._lifted[-2] = kernel.coef0
        # Few enough for their values to stay in the cache, but enough to share the reading of long vectors.
        shared = min(2 * len(self._lifted), 512)
        self.tile_rows = max(1, min(max(shared, 2**18 // self.size), 2**22 // self.size, 4096))

    @property
    def width(self) -> int:
        """Of a row once it is laid out."""
        return len(self._lifted)

    def tiles(self, rows: Matrix) -> Iterator[Floats]:
        """K(row, vector) for `tile_rows` at a time, with the shape (rows, vectors). Rows are sparse if vectors are."""
        common, rare_norms, rare = (rows, None, None) if isinstance(rows, np.ndarray) else self._split(rows)
        lifted, step = self._lift(common, rare_norms), self.tile_rows
        if len(lifted) <= step:
            yield self._values(lifted, common, rare)
            return
        for at in range(0, len(lifted), step):
            yield self._values(lifted[at : at + step], common[at : at + step], rare and rare.rows(at, at + step))

    def _lift(self, common: Floats, rare_norms: Floats | None) -> Floats:
        lifted = np.empty((len(common), len(self._lifted)))
        lifted[:, -2:] = 1
        centred = np.subtract(common, self._origin, out=lifted[:, :-2])
        if self._wide.size:
            centred[:, self._wide] = 0
        if self._is_rbf:
            norms = np.vecdot(centred, centred, out=lifted[:, -1])
            if rare_norms is not None:
                norms += rare_norms
        return lifted

    def _values(self, lifted: Floats, common: Floats, rare: Entries | None) -> Floats:
        block: Floats = lifted @ self._lifted
        if rare:
            add_product(rare, self._rare, block)
        for column, values in self._wide_values:
            block -= self._kernel.gamma * np.square(common[:, column, None] - values)
        if self._is_rbf:
            return np.exp(block, out=block)
        power = block.copy()
        for _ in range(self._kernel.degree - 1):  # Far quicker than np.power.
            power *= block
        return power

    def _prepare_sparse(self, vectors: Sparse, factor: float) -> None:
        width = vectors.shape[1]
        counts = np.bincount(vectors.indices, minlength=width)
        is_common = counts >= COMMON_SHARE * self.size
        is_common[vectors.indices[self._kernel.wide_columns(np.abs(vectors.data))]] = True
        if np.count_nonzero(counts) - np.count_nonzero(is_common) <= min(FEW_COLUMNS, FEW_DENSE_TERMS / self.size):
            is_common = counts > 0
        self._common_count = int(is_common.sum())
        # Rare columns all land in one spare slot after the common ones.
        self._slots = np.where(is_common, np.cumsum(is_common) - 1, self._common_count).astype(np.int32)
        rare = ~is_common[vectors.indices]
        where = (vectors.indices[rare], entry_rows(vectors)[rare].astype(np.int32))
        self._rare = sparse((factor * vectors.data[rare], where), (width, self.size))

    def _split(self, rows: Sparse) -> tuple[Floats, Floats, Entries | None]:
        """The common columns as a dense block, the squared norm of the rest, and the rest if any vector can meet it."""
        slots, (count, size) = self._slots.take(rows.indices), (rows.shape[0], self._common_count + 1)
        is_rare = slots == self._common_count
        cells = np.arange(0, count * size, size).repeat(rows.indptr[1:] - rows.indptr[:-1]) + slots
        sums = np.bincount(cells, rows.data * np.where(is_rare, rows.data, 1), count * size)
        table = sums.astype(np.float64, copy=False).reshape(count, size)  # With no values, the sums are integers.
        return table[:, :-1], table[:, -1], Entries.of(rows, is_rare) if self._rare.data.size else None
