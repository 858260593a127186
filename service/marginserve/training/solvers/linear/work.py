"""What each way of solving a linear problem should cost, in rough nanoseconds.

The choices between them rest on these counts and never on a clock, so the same rows always give the same model.
"""

import math
from typing import NamedTuple

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import inlined, inner
from marginserve.training.solvers.linear.layout import Layout
from marginserve.training.solvers.problem import Problem

MAX_ITERATIONS = 2000  # Of conjugate gradients, for one direction.
MIN_ITERATIONS = 30  # Where factoring costs fewer than this, iterating is not tried.
# Coordinate descent is tried only if the next method would cost more passes than it needs on easy rows.
EASY_PASSES = 100
EASY_SQUARED_PASSES = 40
EASY_SMO_PASSES = 30  # Where the next is SMO, whose cost is the better known.
EASY_SMO_STEPS = 5  # What SMO needs on easy rows, for each of them.


class Work(NamedTuple):
    """A cost is infinite if its matrices do not fit in memory."""

    width: int
    per_row: float  # One dot product, or one addition.
    by_columns: float  # One Newton direction from the columns' matrix.
    rows_share: float  # A direction's share in making the rows' products.
    has_full_rows: bool  # Are those products quicker from dense rows?
    tries_descent: bool
    descent_passes: float  # Of coordinate descent, that cost as much as the next method.
    smo_steps: int  # The most that SMO may take, or 0 if it is not worth a try.


@inner
def estimate(layout: Layout, count: int, band: int, is_squared: bool, memory: int) -> Work:
    """For a problem on `count` of the rows, of which Newton's method would start with `band` in its matrix."""
    width, is_dense = len(layout.links), layout.rows.dense_width > 0
    values, steps = len(layout.rows.values) / len(layout.norms), 8 if is_squared else 25
    per_row = 5 + values * (0.16 if is_dense else 0.5)
    # The matrices are made once and then kept up to date, so each step bears a share of that.
    of_columns = 1.5 * band * min(width * width / 30 + width, values * values / 2 + values)
    by_columns = of_columns / steps + _factoring(width) if 16 * width * width <= memory else math.inf
    full_product, sparse_product = 1 + width / 50, 1 + 2 * values * values / width
    has_full_rows = is_dense or (full_product < sparse_product and 8 * count * width <= memory)
    of_rows = count * count * (full_product if has_full_rows else sparse_product)
    if 16 * count * count > memory or layout.is_linked:
        of_rows = math.inf

    one_pass, smo_step = 100 + count * (10 + 1.5 * per_row), 50 + 0.5 * count
    by_rows = of_rows / steps + _factoring(band if is_squared else min(count, width) * 2 // 3)
    by_newton = steps * (one_pass + min(by_columns, by_rows, 300 * one_pass))
    # SMO slows as more rows compete for the margin than the columns have room for.
    crowding = max(1.0, count / width)
    by_smo = of_rows + EASY_SMO_STEPS * count * crowding * crowding * crowding * smo_step
    if by_smo < by_newton:
        passes, easy, smo_steps = by_smo / one_pass, EASY_SMO_PASSES, int((by_newton - of_rows) / smo_step)
    else:
        passes, easy, smo_steps = by_newton / one_pass, EASY_SQUARED_PASSES if is_squared else EASY_PASSES, 0
    tries_descent = passes > easy and not layout.is_linked
    return Work(width, per_row, by_columns, of_rows / steps, has_full_rows, tries_descent, passes, smo_steps)


@inner
def estimate_from(layout: Layout, problem: Problem, multipliers: Floats, memory: int) -> Work:
    """Once a method has run. With the squared loss, the band is then known: it is the support vectors."""
    count, is_squared, support = len(multipliers), problem.softness[0] > 0, 0
    for at in range(count):
        support += multipliers[at] != 0
    return estimate(layout, count, support if is_squared else count, is_squared, memory)


@inlined
def can_factor(work: Work) -> bool:
    return min(work.by_columns, work.rows_share) < math.inf


@inlined
def prefers_rows(work: Work, band: int) -> bool:
    """Is the band's own matrix cheaper to factor than the columns'?"""
    return work.rows_share + _factoring(band) < work.by_columns


@inlined
def conjugate_iterations(work: Work, band: int) -> int:
    """How many cost as much as factoring does."""
    direct = min(work.by_columns, work.rows_share + _factoring(band))
    return int(min(direct / (100 + 2 * band * work.per_row + 3 * work.width), MAX_ITERATIONS))


@inlined
def _factoring(side: int) -> float:
    return side * side * (side / 100 + 2)
