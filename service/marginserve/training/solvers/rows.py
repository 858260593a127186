"""Row operations for compiled code, written once for dense and sparse rows."""

from typing import Any, TypeAlias

import numba
import numpy as np

from marginserve.core.matrix import Floats, Matrix
from marginserve.training.solvers.jit import by_type, inlined, prefetch

# A C-ordered array, or (starts, columns, values). Unsigned indices spare numba its check for negative ones.
Rows: TypeAlias = Any


def as_rows(matrix: Matrix) -> Rows:
    if isinstance(matrix, np.ndarray):
        return _uniform(matrix)
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64), _uniform(columns), _uniform(matrix.data)


def _uniform(array: Any) -> Any:
    # Read-only arrays are a type of their own to numba. Making all so saves compiling twice.
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@by_type
def entries(rows: Any, row: Any) -> Any:
    """A row's (columns, values). Dense rows need no columns."""
    if isinstance(rows, numba.types.Array):
        return lambda rows, row: (None, rows[row])
    return lambda rows, row: (
        rows[1][rows[0][row] : rows[0][row + 1]],
        rows[2][rows[0][row] : rows[0][row + 1]],
    )


@by_type
def column_at(columns: Any, position: Any) -> Any:
    if isinstance(columns, numba.types.Array):
        return lambda columns, position: columns[position]
    return lambda columns, position: position


@by_type
def dot(rows: Any, row: Any, weights: Any) -> Any:
    if isinstance(rows, numba.types.Array):
        return lambda rows, row, weights: inner_product(rows[row], weights)

    def sparse_dot(rows: Rows, row: Any, weights: Any) -> Any:
        # Two at a time by hand. Left to itself the compiler gathers, which is slower on short rows.
        starts, columns, values = rows
        at, last, one = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.uint64(1)
        even = odd = 0.0
        while at + one < last:
            even += values[at] * weights[columns[at]]
            odd += values[at + one] * weights[columns[at + one]]
            at += one + one
        return even + odd + (values[at] * weights[columns[at]] if at < last else 0.0)

    return sparse_dot


@inlined
def add_row(rows: Rows, row: int, factor: float, target: Floats) -> None:
    columns, values = entries(rows, row)
    for at in range(len(values)):
        target[column_at(columns, at)] += factor * values[at]


@inlined
def inner_product(first: Floats, second: Floats) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@inlined
def prefetch_row(rows: Rows, row: int) -> None:
    """Rows visited in random order would otherwise wait for memory, one after another."""
    values = entries(rows, row)[1]
    for at in range(0, min(len(values), 64), 8):
        prefetch(values, at)
