"""Sparse rows times a fixed sparse matrix, where the result is dense.

SciPy's product of two sparse matrices first counts the result's entries and then links them up. With a dense result
neither is needed, and leaving them out is several times quicker.
"""

from typing import Any, cast

import numpy as np

from marginserve.core.matrix import Floats, Mask, Sparse

# With so few terms a row and so many rows, a call for each row costs more than SciPy's product does.
FEW_BOUNDARIES, MANY_ROWS = 100, 100


def add_product(rows: Sparse, matrix: Sparse, wanted: Mask, out: Floats) -> None:
    """`out += rows @ matrix`, with only the `wanted` ones of the rows' stored values. `out` is in C order.

    For each row it calls the loop behind SciPy's product of a CSC matrix and a vector: the public way costs too much
    a call. For each j, that loop adds factors[j] times the matrix's entries from edges[j] up to edges[j + 1].
    A row's values take every other j. They go in falling order, so that the spans between them are empty.
    """
    from scipy.sparse._sparsetools import csc_matvec  # type: ignore[import-not-found, unused-ignore]

    values, columns, starts = _select(rows, wanted)
    edges, factors = np.empty(2 * len(values), matrix.indices.dtype), np.zeros(2 * len(values))
    edges[-2::-2], edges[::-2], factors[-2::-2] = matrix.indptr.take(columns), matrix.indptr[1:].take(columns), values
    ends, indices, data, width = (len(edges) - 2 * starts).tolist(), matrix.indices, matrix.data, matrix.shape[1]
    for line, start, stop in zip(out, ends[1:], ends, strict=False):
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
        values, _, starts = _select(rows, is_common)
        narrow = type(rows)((values, places[is_common], starts), (rows.shape[0], len(self._common)))
        scores = cast("Floats", narrow @ self._common)
        if self._is_all_common:
            return scores
        if scores.shape[1] < FEW_BOUNDARIES and len(scores) > MANY_ROWS:
            scores += (type(rows)(_select(rows, ~is_common), rows.shape) @ self._weights).toarray()
        else:
            add_product(rows, self._weights, ~is_common, scores)
        return scores


def _select(rows: Sparse, wanted: Mask) -> tuple[Floats, Any, Any]:
    """The values, columns and row starts that are left."""
    kept = wanted.nonzero()[0]
    return rows.data.take(kept), rows.indices.take(kept), kept.searchsorted(rows.indptr)
