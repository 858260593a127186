"""Cholesky's method on a lower triangle, four rows and four columns at a time.

It is not LAPACK's, because that has threads of its own, which would fight those that fit other boundaries,
and because it gives up on a matrix that rounding has made singular.
"""

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import allocating, inner, larger, unsigned

TILE = 4
STRIP = 32  # Rows that are factored together, so that each earlier row is fetched once for them all.


@allocating
def new_matrix(rows: int, columns: int) -> Floats:
    """Zeros, padded to whole tiles. Its lines start on cache lines, and not all in the same cache set."""
    rows, stride = rows + -rows % TILE, (columns + 7) // 8 * 8 | 8
    memory = np.zeros(rows * stride + 8)
    start = -np.int64(memory.ctypes.data) % 64 // 8
    return memory[start : start + rows * stride].reshape(rows, stride)


@inner
def add_tile(lines: Floats, first: int, second: int, length: int, factor: float, out: Floats) -> None:
    """out[first + i, second + j] += factor·(lines[first + i] · lines[second + j]) over `length` values, for i, j < 4.

    Sixteen sums from eight loads keep the multipliers busy, where a single dot product waits for memory.
    """
    aw = ax = ay = az = bw = bx = by = bz = cw = cx = cy = cz = dw = dx = dy = dz = 0.0
    one = unsigned(1)
    i, j = unsigned(first), unsigned(second)
    i1, i2, i3, j1, j2, j3 = i + one, i + one + one, i + one + one + one, j + one, j + one + one, j + one + one + one
    for at in range(unsigned(length)):
        a, b, c, d = lines[i, at], lines[i1, at], lines[i2, at], lines[i3, at]
        w, x, y, z = lines[j, at], lines[j1, at], lines[j2, at], lines[j3, at]
        aw, ax, ay, az = aw + a * w, ax + a * x, ay + a * y, az + a * z
        bw, bx, by, bz = bw + b * w, bx + b * x, by + b * y, bz + b * z
        cw, cx, cy, cz = cw + c * w, cx + c * x, cy + c * y, cz + c * z
        dw, dx, dy, dz = dw + d * w, dx + d * x, dy + d * y, dz + d * z
    for row, w, x, y, z in ((i, aw, ax, ay, az), (i1, bw, bx, by, bz), (i2, cw, cx, cy, cz), (i3, dw, dx, dy, dz)):
        out[row, j] += factor * w
        out[row, j1] += factor * x
        out[row, j2] += factor * y
        out[row, j3] += factor * z


@inner
def factorise(matrix: Floats, size: int, floors: Floats) -> None:
    """Replace the lower triangle by L, with its diagonal inverted. `floors` is room for `size` numbers."""
    for row in range(size):
        floors[row] = 1e-14 * abs(matrix[row, row])
    for top in range(0, size, STRIP):
        bottom = min(top + STRIP, size)
        for left in range(0, bottom, TILE):
            for first in range(max(top, left), bottom, TILE):
                add_tile(matrix, first, left, left, -1.0, matrix)
            for column in range(unsigned(left), unsigned(min(left + TILE, size))):
                for row in range(max(unsigned(top), column), unsigned(bottom)):
                    value = matrix[row, column]
                    for earlier in range(unsigned(left), column):
                        value -= matrix[row, earlier] * matrix[column, earlier]
                    if row == column:
                        # Rounding can eat the pivot of a column that others explain. A floor keeps the answer downhill.
                        matrix[row, row] = 1 / np.sqrt(larger(value, floors[row]))
                    else:
                        matrix[row, column] = value * matrix[column, column]


@inner
def substitute(factor: Floats, size: int, vector: Floats) -> None:
    """Replace `vector` by the x for which L·Lᵀ·x = vector."""
    for row in range(size):
        value = vector[row]
        for column in range(row):
            value -= factor[row, column] * vector[column]
        vector[row] = value * factor[row, row]
    for row in range(size - 1, -1, -1):
        vector[row] = solved = vector[row] * factor[row, row]
        for column in range(row):
            vector[column] -= solved * factor[row, column]
