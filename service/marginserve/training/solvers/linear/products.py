"""X·Xᵀ over one problem's rows."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import compiled, inner, on_demand, unsigned
from marginserve.training.solvers.kernel.kernel_rows import padded
from marginserve.training.solvers.linear.cholesky import STRIP, TILE, add_tile, new_matrix
from marginserve.training.solvers.linear.work import Work
from marginserve.training.solvers.rows import Rows, add_row, count_values, span


@on_demand(returns_like=np.empty((0, 0)))
@compiled
def row_products(rows: Rows, ids: Ints, work: Work) -> Floats:
    """Only the lower triangle is right. The lines are padded as SMO needs them."""
    products = new_matrix(len(ids), padded(len(ids)))
    if work.has_full_rows:
        _from_full_rows(rows, ids, new_matrix(len(ids), work.width), products)
    else:
        total, starts, ends = (
            count_values(rows, ids),
            np.zeros(work.width + 1, np.int64),
            np.empty(work.width, np.int64),
        )
        _from_columns(rows, ids, starts, ends, np.empty(total, np.uint32), np.empty(total), products)
    return products


@inner
def _from_full_rows(rows: Rows, ids: Ints, lines: Floats, products: Floats) -> None:
    for at in range(len(ids)):
        add_row(rows, ids[at], 1.0, lines[at])
    for top in range(0, len(ids), STRIP):
        bottom = min(top + STRIP, len(ids))
        for left in range(0, bottom, TILE):
            for first in range(max(top, left), bottom, TILE):
                add_tile(lines, first, left, lines.shape[1], 1.0, products)


@inner
def _from_columns(
    rows: Rows, ids: Ints, starts: Ints, ends: Ints, places: Any, values: Floats, products: Floats
) -> None:
    """Each row in turn is filed by column, in `places` and `values`, and meets the rows that are there already."""
    for row in ids:
        start, stop = span(rows, row)
        for at in range(start, stop):
            starts[rows.columns[at] + 1] += 1
    for column in range(len(ends)):
        ends[column] = starts[column]
        starts[column + 1] += starts[column]
    for place in range(len(ids)):
        start, stop = span(rows, ids[place])
        for at in range(start, stop):
            column, value = rows.columns[at], rows.values[at]
            places[ends[column]], values[ends[column]] = place, value
            ends[column] += 1
            for other in range(unsigned(starts[column]), unsigned(ends[column])):
                products[place, places[other]] += value * values[other]
