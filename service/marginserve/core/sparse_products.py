"""Sparse rows times a fixed sparse matrix, where the result is dense.

SciPy's product of two sparse matrices first counts the result's entries and then links them up. With a dense result
neither is needed, and leaving them out is several times quicker.
"""

from typing import Any, NamedTuple, Self, cast

import numpy as np

from marginserve.core.matrix import Floats, Mask, Sparse, csr, starts_of

# With so few terms a row and so many rows, a call for each row costs more than copying all the terms does.
FEW_TERMS, MANY_ROWS = 1000, 8
MAX_COPIED_TERMS = 2**20


class Entries(NamedTuple):
    """Some of the stored values of sparse rows. Making or slicing a SciPy array costs more than a small product."""

    values: Floats
    columns: Any
    starts: Any  # Of each row, and then the end of the last.

    @classmethod
    def of(cls, rows: Sparse, wanted: Mask) -> Self:
        kept = wanted.nonzero()[0]
        return cls(rows.data.take(kept), rows.indices.take(kept), kept.searchsorted(rows.indptr))

    def rows(self, start: int, stop: int) -> "Entries":
        starts = self.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        return Entries(self.values[span], self.columns[span], starts - span.start)


def add_product(rows: Entries, matrix: Sparse, out: Floats) -> None:
    """`out += rows @ matrix`, where `out` is in C order. It calls SciPy's own loops: the public ways cost too much."""
    firsts, ends = matrix.indptr.take(rows.columns), matrix.indptr[1:].take(rows.columns)
    if len(out) > MANY_ROWS and (sizes := ends - firsts).sum() < min(FEW_TERMS * len(out), MAX_COPIED_TERMS):
        _add_at_once(rows, sizes, matrix, out)
    else:
        _add_row_by_row(rows, firsts, ends, matrix, out)


def _add_at_once(rows: Entries, sizes: Any, matrix: Sparse, out: Floats) -> None:
    """Each value's row of the matrix is copied and multiplied. The loop behind `toarray` adds up the repeats."""
    from scipy.sparse._sparsetools import csr_row_index, csr_todense  # type: ignore[import-not-found, unused-ignore]

    index_type = matrix.indices.dtype
    starts = starts_of(sizes).take(rows.starts).astype(index_type)
    places, terms = np.empty(starts[-1], index_type), np.empty(starts[-1])
    picked = rows.columns.astype(index_type, copy=False)  # Or SciPy would convert the whole matrix.
    csr_row_index(len(picked), picked, matrix.indptr, matrix.indices, matrix.data, places, terms)
    terms *= rows.values.repeat(sizes)
    csr_todense(len(out), out.shape[1], starts, places, terms, out)


def _add_row_by_row(rows: Entries, firsts: Any, ends: Any, matrix: Sparse, out: Floats) -> None:
    """With the loop behind the product of a CSC matrix and a vector.

    For each j, that loop adds factors[j] times the matrix's entries from edges[j] up to edges[j + 1].
    A row's values take every other j. They go in falling order, so that the spans between them are empty.
    """
    from scipy.sparse._sparsetools import csc_matvec  # type: ignore[import-not-found, unused-ignore]

    edges, factors = np.empty(2 * len(firsts), matrix.indices.dtype), np.zeros(2 * len(firsts))
    edges[-2::-2], edges[::-2], factors[-2::-2] = firsts, ends, rows.values
    stops, indices, data, width = (len(edges) - 2 * rows.starts).tolist(), matrix.indices, matrix.data, out.shape[1]
    for line, start, stop in zip(out, stops[1:], stops, strict=False):
        if start < stop:
            csc_matvec(width, stop - start - 1, edges[start:], indices, data, factors[start:], line)


class SparseWeights:
    """A column that most boundaries weigh is quicker to use as a dense row of weights."""

    def __init__(self, weights: Sparse) -> None:
        counts, boundary_count = np.diff(weights.indptr), weights.shape[1]
        common = np.flatnonzero(3 * counts >= boundary_count)
        self._weights, self._is_all_common = weights, counts[common].sum() == weights.nnz
        self._places = np.full(len(counts), -1, dtype=np.int32)
        self._places[common] = np.arange(len(common))
        is_full = self._is_all_common and weights.nnz == len(common) * boundary_count
        self._common = weights.data.reshape(-1, boundary_count) if is_full else weights[common].toarray()

    def scores(self, rows: Sparse) -> Floats:
        places = self._places.take(rows.indices)
        is_common = places >= 0
        values, _, starts = Entries.of(rows, is_common)
        scores = cast("Floats", csr(values, places[is_common], starts, len(self._common)) @ self._common)
        if not self._is_all_common:
            add_product(Entries.of(rows, ~is_common), self._weights, scores)
        return scores
