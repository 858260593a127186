"""Sparse rows times a fixed sparse matrix, where the result is dense.

SciPy's product of two sparse matrices first counts the result's entries and then links them up. With a dense result
neither is needed, and leaving them out is about three times quicker.
"""

from typing import Any, cast

import numpy as np

from marginserve.core.matrix import Floats, Mask, Sparse

# The terms of a product are made this many at a time, which bounds its memory and keeps them in the cache.
TERMS_AT_ONCE = 2**18


def sparse_product(rows: Sparse, matrix: Sparse, wanted: Mask) -> Floats:
    """`rows @ matrix`, with only the `wanted` ones of the rows' stored values."""
    values, columns, starts = _select(rows, wanted)
    counts = matrix.indptr[1:].take(columns) - matrix.indptr.take(columns)
    term_starts = np.concatenate([[0], counts.cumsum()]).take(starts)
    result, first = np.empty((rows.shape[0], matrix.shape[1])), 0
    while first < len(result):
        last = max(first + 1, int(term_starts.searchsorted(term_starts[first] + TERMS_AT_ONCE, "right")) - 1)
        span = slice(starts[first], starts[last])
        terms = matrix[columns[span]]
        terms.data *= values[span].repeat(counts[span])
        # The terms of all of a row's values become one row, whose repeated columns `toarray` adds up.
        row_starts = terms.indptr.take(starts[first : last + 1] - starts[first])
        type(matrix)((terms.data, terms.indices, row_starts), result[first:last].shape).toarray(out=result[first:last])
        first = last
    return result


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
        if not self._is_all_common:
            scores += sparse_product(rows, self._weights, ~is_common)
        return scores


def _select(rows: Sparse, wanted: Mask) -> tuple[Floats, Any, Any]:
    """The values, columns and row starts that are left."""
    kept = wanted.nonzero()[0]
    return rows.data.take(kept), rows.indices.take(kept), kept.searchsorted(rows.indptr)
