"""Move the origin into the data. The SVM's bias absorbs the move, and large offsets stop costing digits."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, Sparse, dense
from marginserve.training.solvers.jit import unsigned, without_allocating
from marginserve.training.solvers.rows import Rows, as_rows, entries, sparse_rows

SAMPLE_ROWS = 63


def sample_rows(vectors: Any) -> Any:
    return vectors[:: vectors.shape[0] // SAMPLE_ROWS + 1]


def typical_row(vectors: Matrix) -> tuple[Floats, float]:
    """Each column's median over a sample, and the share of cells that differ from it.

    Unlike the mean, the median leaves a mostly empty column empty, and empties a scaled one again.
    """
    count, width = vectors.shape
    if isinstance(vectors, np.ndarray):
        sample = np.sort(sample_rows(vectors), axis=0)
        middle = sample[len(sample) // 2].copy()
        return middle, np.count_nonzero(sample != middle) / sample.size
    # Only a column with a value in every row can move without filling zeros in.
    origin, full = np.zeros(width), _full_columns(vectors)
    if full.size:
        origin[full] = typical_row(dense(sample_rows(vectors)[:, full]))[0]
    return origin, vectors.nnz / (count * width)


def _full_columns(vectors: Sparse) -> Ints:
    count, starts = vectors.shape[0], vectors.indptr
    first = vectors.indices[: starts[min(count, SAMPLE_ROWS)]]
    if np.bincount(first).max(initial=0) < min(count, SAMPLE_ROWS):  # The usual case, without a pass over all rows.
        return np.empty(0, np.int64)
    return np.flatnonzero(np.bincount(vectors.indices) == count)


def recentred_sparse(vectors: Matrix, origin: Floats, links: Floats | None = None) -> Rows:
    """Each value less its column's origin or, in dense rows where `links` is 1, less the next value."""
    if not isinstance(vectors, np.ndarray) and not origin.any():
        return as_rows(vectors)
    rows, links = as_rows(vectors), np.zeros(len(origin)) if links is None else links
    starts, line = np.zeros(vectors.shape[0] + 1, np.int64), np.empty(len(origin))
    # The first pass only counts, so that no more memory is taken than the result needs.
    _differences(rows, origin, links, line, starts, np.empty(0), np.empty(0, np.int32))
    data, indices = np.empty(starts[-1] + 1), np.empty(starts[-1] + 1, np.int32)
    _differences(rows, origin, links, line, starts, data, indices)
    return sparse_rows(starts, indices[:-1], data[:-1])


@without_allocating
def _differences(
    rows: Rows, origin: Floats, links: Floats, line: Floats, starts: Ints, data: Floats, indices: Any
) -> None:
    for row in range(len(starts) - 1):
        columns, values = entries(rows, row)
        if rows.dense_width:
            for at in range(len(values) - 1):
                line[at] = values[at] - origin[at] - links[at] * values[at + 1]
            line[len(values) - 1] = values[-1] - origin[-1]
        else:
            for at in range(len(values)):
                line[at] = values[at] - origin[columns[at]]
        end = unsigned(starts[row])
        if len(data):
            for at in range(len(values)):
                data[end], indices[end] = line[at], columns[at]
                end += unsigned(line[at] != 0)
        else:
            for at in range(len(values)):
                end += unsigned(line[at] != 0)
        starts[row + 1] = end
