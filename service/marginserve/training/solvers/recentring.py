"""Move the origin into the data. The SVM's bias absorbs the move, and large offsets stop costing digits."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import unsigned, without_allocating
from marginserve.training.solvers.rows import Rows, entries, sparse_rows

SAMPLE_ROWS = 63


def sample_rows(vectors: Floats) -> Floats:
    return vectors[:: len(vectors) // SAMPLE_ROWS + 1]


def medians_and_ranges(vectors: Floats) -> tuple[Floats, Floats]:
    """Of each column, over a sample.

    Unlike the mean, the median leaves a mostly empty column empty, and empties a scaled one again.
    """
    sample = sample_rows(vectors).copy()
    sample.sort(axis=0)
    return sample[len(sample) // 2].copy(), sample[-1] - sample[0]


def sparse_origin(rows: Rows, width: int) -> Floats:
    """Only a column with a value in every row can move without filling zeros in."""
    count, origin = len(rows.starts) - 1, np.zeros(width)
    # The first rows usually show that there is no such column, without a pass over all.
    for some in (min(count, SAMPLE_ROWS), count):
        is_full = np.bincount(rows.columns[: rows.starts[some]], minlength=width) == some
        if not np.count_nonzero(is_full):
            return origin
    origin[is_full] = medians_and_ranges(rows.values[is_full.take(rows.columns)].reshape(count, -1))[0]
    return origin


def differences(rows: Rows, count: int, origin: Floats, links: Floats | None = None) -> Rows:
    """Sparse rows of each value less its column's origin or, in dense rows where `links` is 1, less the next value."""
    links = np.zeros(len(origin)) if links is None else links
    starts, line = np.zeros(count + 1, np.int64), np.empty(len(origin))
    # The first pass only counts, so that no more memory is taken than the result needs.
    _differences(rows, origin, links, line, starts, np.empty(0), np.empty(0, np.int32))
    size = starts.item(-1) + 1
    data, indices = np.empty(size), np.empty(size, np.int32)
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
