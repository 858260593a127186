"""The Newton direction: solve (I + σ·Σ x̃·x̃ᵀ)·direction = -gradient over the rows in the band.

x̃ is a row followed by 1. The bias is not penalised, so its entry of I is 0.
"""

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import inlined, inner, larger
from marginserve.training.solvers.rows import Rows, add_row, column_at, dot, entries, inner_product


@inlined
def update_gram(rows: Rows, row: int, sign: float, gram: Floats) -> None:
    """Add or take away one row's x̃·x̃ᵀ, in the lower triangle."""
    columns, values = entries(rows, row)
    for first in range(len(values)):
        line, factor = gram[column_at(columns, first)], sign * values[first]
        for second in range(first + 1):
            line[column_at(columns, second)] += factor * values[second]
    add_row(rows, row, sign, gram[-1])
    gram[-1, -1] += sign


@inner
def solve_by_cholesky(gram: Floats, sigma: float, gradient: Floats, direction: Floats, factor: Floats) -> None:
    size = len(gram)
    for row in range(size):
        line = factor[row]
        for column in range(row):
            known = inner_product(line[:column], factor[column])
            line[column] = (sigma * gram[row, column] - known) * factor[column, column]
        # An empty band leaves the bias with no curvature; the line search then finds the length.
        diagonal = sigma * larger(gram[row, row], 1.0) if row == size - 1 else sigma * gram[row, row] + 1
        # Rounding can eat the pivot of a column that others explain. A floor keeps the direction downhill.
        pivot = larger(diagonal - inner_product(line[:row], line), 1e-14 * abs(diagonal))
        line[row] = 1 / np.sqrt(pivot)  # The diagonal is kept inverted.
        direction[row] = (-gradient[row] - inner_product(line[:row], direction)) * line[row]
    for row in range(size - 1, -1, -1):
        solved = direction[row] * factor[row, row]
        direction[row] = solved
        for column in range(row):
            direction[column] -= solved * factor[row, column]


@inner
def solve_by_conjugate_gradients(rows: Rows, ids: Ints, in_band: Ints, sigma: float, vectors: Floats) -> None:
    """For too many columns to factor. Reads the gradient from vectors[0] and writes vectors[1]."""
    gradient, direction, remainder = vectors[0], vectors[1], vectors[2]
    search, product, diagonal = vectors[3], vectors[4], vectors[5]
    size, band = len(gradient), 0
    diagonal[:] = 1.0
    for at in range(len(ids)):
        if in_band[at]:
            band += 1
            columns, values = entries(rows, ids[at])
            for entry in range(len(values)):
                # A tenth of the true diagonal tames large columns, yet keeps I's repeated eigenvalue close.
                diagonal[column_at(columns, entry)] += 0.1 * sigma * values[entry] ** 2
    diagonal[-1] = sigma * max(band, 1)
    error = 0.0
    for at in range(size):
        direction[at], remainder[at], search[at] = 0.0, -gradient[at], -gradient[at] / diagonal[at]
        error += remainder[at] * search[at]
    goal = 1e-4 * error
    for _ in range(2000):
        if error <= goal:
            return
        for at in range(size):
            product[at] = search[at]
        product[-1] = 0.0 if band else sigma * search[-1]
        for at in range(len(ids)):
            if in_band[at]:
                along = sigma * (dot(rows, ids[at], search) + search[-1])
                add_row(rows, ids[at], along, product)
                product[-1] += along
        length, previous, error = error / inner_product(search, product), error, 0.0
        for at in range(size):
            direction[at] += length * search[at]
            remainder[at] -= length * product[at]
            error += remainder[at] ** 2 / diagonal[at]
        for at in range(size):
            search[at] = remainder[at] / diagonal[at] + error / previous * search[at]
