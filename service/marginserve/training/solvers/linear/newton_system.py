"""The Newton direction: solve (R + Σ σᵢ·x̃ᵢ·x̃ᵢᵀ)·direction = -gradient over the rows in the band, which has some.

x̃ is a row followed by 1. R is the penalty on w, from `links`; the bias has none. There are three ways:
factor this matrix, factor its counterpart over the rows if they are fewer than the columns, or iterate.
"""

from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import inner, on_demand, unsigned, without_allocating
from marginserve.training.solvers.linear.cholesky import TILE, add_tile, factorise, substitute
from marginserve.training.solvers.linear.links import penalise
from marginserve.training.solvers.linear.near_rows import FALL, IN_GRAM, PER_BIAS, SCALE, NearRows, is_in_band
from marginserve.training.solvers.rows import Rows, add_row, dot, entries, inner_product

PANEL_ROWS = 128  # Full rows are added to the Gram matrix this many at a time.
VECTORS = 6  # Each is as long as the plane: the gradient, the direction, and room for four more.


class Matrices(NamedTuple):
    """Each is empty until it is first needed."""

    gram: Floats  # Σ σᵢ·x̃ᵢ·x̃ᵢᵀ over the band, with the round's σ left out.
    gram_factor: Floats
    panel: Floats
    products: Floats  # The lower triangle of X·Xᵀ over all the problem's rows.
    band_factor: Floats


@inner
def solve_by_columns(
    rows: Rows, links: Floats, near: NearRows, count: int, band: int, sigma: float,
    matrices: Matrices, gradient: Floats, direction: Floats,
) -> None:  # fmt: skip
    gram, factor, panel = matrices.gram, matrices.gram_factor, matrices.panel
    width, table = len(links), near.table
    crossings = 0
    for at in range(count):
        crossings += is_in_band(table, at) != table[IN_GRAM, at]
    if band <= crossings:  # Starting again is less work.
        for row in range(width + 1):
            for column in range(row + 1):
                gram[row, column] = 0.0
        for at in range(count):
            table[IN_GRAM, at] = 0.0
    if crossings:
        for sign in (1.0, -1.0):
            _update_gram(rows, width, near, count, sign, gram, panel)
        for row in range(width + 1):
            for column in range(row + 1):
                factor[row, column] = sigma * gram[row, column]
        for row in range(width):
            factor[row, row] += 1 + links[row]
            factor[row + 1, row] -= links[row]
        factorise(factor, width + 1, direction)
    for at in range(width + 1):
        direction[at] = -gradient[at]
    substitute(factor, width + 1, direction)


@inner
def _update_gram(rows: Rows, width: int, near: NearRows, count: int, sign: float, gram: Floats, panel: Floats) -> None:
    """Add the rows that have entered the band or, if `sign` is -1, take away those that have left it."""
    table, waiting = near.table, 0
    for at in range(count):
        if is_in_band(table, at) - table[IN_GRAM, at] == sign:
            table[IN_GRAM, at] += sign
            columns, values = entries(rows, near.ids[at])
            if 3 * len(values) > width:
                if len(values) < width:
                    for column in range(width):
                        panel[column, waiting] = 0.0
                panel[width, waiting] = root = np.sqrt(table[SCALE, at])
                for entry in range(len(values)):
                    panel[columns[entry], waiting] = root * values[entry]
                waiting += 1
            else:
                gram[width, width] += sign * table[SCALE, at]
                for first in range(len(values)):
                    line, share = columns[first], sign * table[SCALE, at] * values[first]
                    gram[width, line] += share
                    for second in range(first + 1):
                        gram[line, columns[second]] += share * values[second]
        if waiting == PANEL_ROWS or (waiting and at == count - 1):
            for first in range(0, width + 1, TILE):
                for second in range(0, first + 1, TILE):
                    add_tile(panel, first, second, waiting, sign, gram)
            waiting = 0


@on_demand(returns_like=None)
@without_allocating
def solve_by_rows(
    rows: Rows, near: NearRows, size: int, sigma: float, matrices: Matrices, gradient: Floats, direction: Floats
) -> None:
    """Solves for u, by which the band's multipliers will fall, and then w moves by -gradient - Σ uᵢ·xᵢ.

    (diag(1/σᵢ) + X·Xᵀ)·u = -X·gradient + (the move of b), and Σ u = -(the gradient of b).
    `size` rows are in the band. There must be no links.
    """
    band, products, factor = near.band, matrices.products, matrices.band_factor
    falls, per_bias = near.table[FALL], near.table[PER_BIAS]
    for row in range(size):
        known = products[near.places[band[row]]]
        for column in range(row + 1):
            factor[row, column] = known[unsigned(near.places[unsigned(band[column])])]
        factor[row, row] += 1 / (sigma * near.table[SCALE, band[row]])
    factorise(factor, size, falls)
    for row in range(size):
        falls[row], per_bias[row] = -dot(rows, near.ids[band[row]], gradient), 1.0
    for vector in (falls, per_bias):
        substitute(factor, size, vector)
    imbalance, response = gradient[-1], 0.0
    for row in range(size):
        imbalance += falls[row]
        response += per_bias[row]
    for at in range(len(gradient)):
        direction[at] = -gradient[at]
    direction[-1] = -imbalance / response
    for row in range(size):
        add_row(rows, near.ids[band[row]], -falls[row] - direction[-1] * per_bias[row], direction)


@on_demand(returns_like=False)
@without_allocating
def solve_by_conjugate_gradients(
    rows: Rows, links: Floats, near: NearRows, band_size: int, sigma: float, max_iterations: int, vectors: Floats
) -> bool:
    """Returns whether it cut the error a hundredfold. The direction is downhill either way."""
    gradient, direction, remainder, search = vectors[0], vectors[1], vectors[2], vectors[3]
    product, diagonal, band, size = vectors[4], vectors[5], near.band[:band_size], len(gradient)
    for at in range(size - 1):
        diagonal[at] = 1 + links[at]
    diagonal[-1] = 0.0
    for at in band:
        own_sigma = sigma * near.table[SCALE, at]
        diagonal[-1] += own_sigma
        columns, values = entries(rows, near.ids[at])
        for entry in range(len(values)):
            # A tenth of the true diagonal tames large columns, yet keeps R's repeated eigenvalue close.
            diagonal[columns[entry]] += 0.1 * own_sigma * values[entry] * values[entry]
    error = 0.0
    for at in range(size):
        direction[at], remainder[at], search[at] = 0.0, -gradient[at], -gradient[at] / diagonal[at]
        error += remainder[at] * search[at]
    goal = 1e-4 * error
    for _ in range(max_iterations):
        if error <= goal:
            break
        penalise(links, search, product)
        product[-1] = 0.0
        for at in band:
            along = sigma * near.table[SCALE, at] * (dot(rows, near.ids[at], search) + search[-1])
            add_row(rows, near.ids[at], along, product)
            product[-1] += along
        length, previous, error = error / inner_product(search, product), error, 0.0
        for at in range(size):
            direction[at] += length * search[at]
            remainder[at] -= length * product[at]
            error += remainder[at] * remainder[at] / diagonal[at]
        for at in range(size):
            search[at] = remainder[at] / diagonal[at] + error / previous * search[at]
    return error <= goal
