"""Move the origin into the data. The SVM's bias absorbs the move, and large offsets stop costing digits."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, Sparse, sparse
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.rows import Rows, as_rows, column_at, entries

SAMPLE_ROWS = 63


def typical_row(vectors: Matrix) -> tuple[Floats, float]:
    """Each column's median over a sample, and the share of cells that differ from it.

    Unlike the mean, the median leaves a mostly empty column empty, and empties a scaled one again.
    """
    count, width = vectors.shape
    if isinstance(vectors, np.ndarray):
        sample = np.sort(vectors[:: count // SAMPLE_ROWS + 1], axis=0)
        middle = sample[len(sample) // 2]
        return middle, np.count_nonzero(sample != middle) / sample.size
    # Only a column with a value in every row can move without filling zeros in.
    origin = np.zeros(width)
    shortest = int(np.diff(vectors.indptr).argmin())
    candidates = vectors.indices[vectors.indptr[shortest] : vectors.indptr[shortest + 1]]
    full = _full_columns(as_rows(vectors), count, candidates.astype(np.int64))
    if full.size:
        origin[full] = typical_row(vectors[:: count // SAMPLE_ROWS + 1][:, full].toarray())[0]
    return origin, vectors.nnz / (count * width)


def recentred_sparse(vectors: Matrix, origin: Floats) -> Sparse:
    if not isinstance(vectors, np.ndarray) and not origin.any():
        return vectors
    return sparse(_differences(as_rows(vectors), vectors.shape[0], origin), vectors.shape)


@compiled
def _full_columns(rows: Rows, count: int, candidates: Ints) -> Ints:
    left = len(candidates)
    for row in range(count):
        columns, at, kept = entries(rows, row)[0], 0, 0
        for place in range(left):
            while at < len(columns) and columns[at] < candidates[place]:
                at += 1
            if at < len(columns) and columns[at] == candidates[place]:
                candidates[kept] = candidates[place]
                kept += 1
        left = kept
        if not left:
            break
    return candidates[:left]


@compiled
def _differences(rows: Rows, count: int, origin: Floats) -> tuple[Floats, Any, Any]:
    total = 0
    for row in range(count):
        columns, values = entries(rows, row)
        for at in range(len(values)):
            total += values[at] != origin[column_at(columns, at)]
    data, indices, starts = np.empty(total + 1), np.empty(total + 1, np.int32), np.empty(count + 1, np.int32)
    starts[0] = end = 0
    for row in range(count):
        columns, values = entries(rows, row)
        for at in range(len(values)):
            column = column_at(columns, at)
            data[end], indices[end] = values[at] - origin[column], column
            end += values[at] != origin[column]
        starts[row + 1] = end
    return data[:total], indices[:total], starts
