"""Row operations for compiled code. Dense and sparse rows are one type, so each solver compiles once."""

from typing import Any, NamedTuple, cast

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix
from marginserve.training.solvers.jit import inlined, prefetch, unsigned, viewing, without_allocating

CACHED_WEIGHTS = 2**17  # A megabyte, which is about what one core has to itself.


class Rows(NamedTuple):
    starts: Ints  # Of sparse rows, in the next two arrays.
    columns: Any  # uint32, which spares numba its check for negative indices. Dense rows share one 0, 1, 2, ...
    values: Floats
    dense_width: int  # 0 for sparse rows.


def as_rows(matrix: Matrix) -> Rows:
    if isinstance(matrix, np.ndarray):
        width = matrix.shape[1]
        starts = np.zeros(1 if width else len(matrix) + 1, np.int64)
        return Rows(starts, _uniform(np.arange(width, dtype=np.uint32)), _uniform(matrix).ravel(), width)
    return sparse_rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)


def sparse_rows(starts: Ints, columns: Any, values: Floats) -> Rows:
    return Rows(starts, _uniform(columns).view(np.uint32), _uniform(values), 0)


def as_matrix(rows: Rows, width: int) -> Matrix:
    if rows.dense_width:
        return rows.values.reshape(-1, width)
    from scipy.sparse import csr_array

    starts = rows.starts.astype(np.int32) if len(rows.values) < 2**31 else rows.starts  # Or SciPy widens the columns.
    matrix: Any = csr_array((rows.values, rows.columns.view(np.int32), starts), (len(starts) - 1, width))
    matrix.has_canonical_format = True  # Which spares a pass to find out.
    return cast("Matrix", matrix)


def _uniform(array: Any) -> Any:
    # Read-only arrays are a type of their own to numba. Making all so saves compiling twice.
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


@inlined
def span(rows: Rows, row: int) -> tuple[Any, Any]:
    """Where a row starts and stops in `values`."""
    if rows.dense_width:
        return unsigned(row * rows.dense_width), unsigned((row + 1) * rows.dense_width)
    return unsigned(rows.starts[row]), unsigned(rows.starts[row + 1])


@inlined
def count_values(rows: Rows, ids: Ints) -> int:
    """In these sparse rows."""
    total = 0
    for row in ids:
        total += rows.starts[row + 1] - rows.starts[row]
    return total


@viewing
def entries(rows: Rows, row: int) -> tuple[Any, Floats]:
    """A row's (columns, values)."""
    start, stop = span(rows, row)
    return rows.columns if rows.dense_width else rows.columns[start:stop], rows.values[start:stop]


@inlined
def dot(rows: Rows, row: int, weights: Floats) -> float:
    if not rows.dense_width:
        return sparse_dot(rows, row, weights, False)
    start, total = span(rows, row)[0], 0.0
    for column in range(unsigned(rows.dense_width)):
        total += rows.values[start + column] * weights[column]
    return total


@inlined
def sparse_dot(rows: Rows, row: int, weights: Floats, only_ones: bool) -> float:
    """Rows that store `only_ones`, as one-hot rows do, need not have their values read."""

    def term(at: Any) -> Any:
        return weights[rows.columns[at]] * (1.0 if only_ones else rows.values[at])

    at, stop = span(rows, row)
    even = odd = 0.0
    # Unrolled by hand. Left to itself the compiler gathers, which is slower on short rows.
    one, two, three = unsigned(1), unsigned(2), unsigned(3)
    while at + three < stop:
        even += term(at) + term(at + two)
        odd += term(at + one) + term(at + three)
        at += two + two
    if at < stop:
        # One to three are left. Where rows differ in length, branches on that cost more than terms times 0.
        last, left = stop - one, np.int64(stop - at)
        even += term(at) + term(last) * (left > 1)
        odd += term(min(at + one, last)) * (left > 2)
    return even + odd


@without_allocating
def stores_only_ones(rows: Rows) -> bool:
    """False for dense rows."""
    for start in range(0, len(rows.values), 1024):  # A block's loop vectorises, since it has no early exit.
        block, others = rows.values[start : start + 1024], 0
        for at in range(len(block)):
            others += block[at] != 1
        if others:
            return False
    return not rows.dense_width


@inlined
def add_row(rows: Rows, row: int, factor: float, target: Floats) -> None:
    start, stop = span(rows, row)
    if rows.dense_width:
        for column in range(unsigned(rows.dense_width)):
            target[column] += factor * rows.values[start + column]
    else:
        for at in range(start, stop):
            target[rows.columns[at]] += factor * rows.values[at]


@inlined
def inner_product(first: Floats, second: Floats) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@inlined
def prefetch_row(rows: Rows, row: int, with_values: bool = True) -> None:
    """Rows visited in random order would otherwise wait for memory, one after another."""
    start = np.int64(span(rows, row)[0])
    if rows.dense_width:
        for at in range(0, min(rows.dense_width, 64), 8):
            prefetch(rows.values, start + at)
    else:  # As far as a row of the mean length goes. A branch on this one's own length would be mispredicted.
        for at in range(0, 64, 16):
            if (at - 8) * len(rows.starts) < len(rows.values):
                if with_values:
                    prefetch(rows.values, start + at)
                    prefetch(rows.values, start + at + 8)
                prefetch(rows.columns, start + at)


@inlined
def prefetch_weights(rows: Rows, row: int, weights: Floats) -> None:
    """Those that a sparse row will read, if there are too many to stay in the cache."""
    if not rows.dense_width and len(weights) > CACHED_WEIGHTS:
        start, stop = span(rows, row)
        for at in range(start, stop):
            prefetch(weights, rows.columns[at])


@without_allocating
def squared_norms(rows: Rows, norms: Floats) -> float:
    """Fills `norms`, and returns the largest."""
    largest = 0.0
    for row in range(len(norms)):
        start, stop = span(rows, row)
        total = 0.0
        for at in range(start, stop):
            total += rows.values[at] * rows.values[at]
        norms[row], largest = total, max(largest, total)
    return largest
