"""Sequential minimal optimisation inside one working set.

Each step takes the row that most wants its multiplier to rise, pairs it with the partner that promises
the largest gain to second order (Fan, Chen and Lin, 2005), and solves for that pair exactly. A row of the
kernel matrix is computed when it is first needed.
"""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import compiled, inlined, inner, larger
from marginserve.training.solvers.kernel.kernel_rows import (
    Points,
    aligned_lines,
    dot_products,
    kernel_row,
    kernel_row_from_products,
    load_panel,
    new_panel,
    padded,
    self_kernel,
)
from marginserve.training.solvers.problem import Problem

# A search for the largest value and its place does not vectorise. A search for the largest integer does,
# so each value becomes an integer of the same order, with its place in the lowest bits.
PLACE_BITS = 0x3FFF  # Room for the largest working set.
NO_KEY = -(2**63)


def optimise(
    points: Points, problem: Problem, multipliers: Floats, residuals: Floats, goal: float, max_steps: int
) -> int:
    """Update both arrays in place until the KKT violation is at most `goal`. Returns the steps taken."""
    products, rounding = dot_products(points, problem.ids), 8 * float(np.finfo(points.values.dtype).eps)
    return _optimise(points, products, rounding, problem, multipliers, residuals, goal, max_steps)


@compiled
def _optimise(
    points: Points, products: Any, rounding: float, problem: Problem, multipliers: Floats, residuals: Floats,
    goal: float, max_steps: int,
) -> int:  # fmt: skip
    ids, _, lower, upper, softness = problem
    count, size = len(ids), padded(len(ids))
    panel = new_panel(points, ids, count)
    if len(products):
        for at in range(count):
            panel[0][-1, at] = points.bases[ids[at]]
    else:
        load_panel(points, ids, panel)
    gram = aligned_lines(count, size, points.values)  # Only the lines in use ever take up memory.
    slots, used = np.zeros(count, np.int64), 0
    state = aligned_lines(4, size, residuals)
    pulls, diagonal, no_rise, no_fall = state[0], state[1], state[2], state[3]
    for at in range(size):
        pulls[at], diagonal[at], no_rise[at], no_fall[at] = 0.0, 1.0, np.inf, np.inf
    for at in range(count):
        pulls[at] = residuals[at] - softness[at] * multipliers[at]
        # Rounding can leave two rows that are nearly the same with no curvature between them. Swapping their
        # multipliers would then look like the best step for ever, so each curvature is raised by that rounding.
        looseness = points.degree if points.degree else 1 - points.bases[ids[at]]
        diagonal[at] = self_kernel(points, ids[at]) * (1 + rounding * looseness) + softness[at]
        _mark(at, multipliers, lower, upper, no_rise, no_fall)
    steps, first = 0, _shift_and_pick(pulls, diagonal, diagonal, 0.0, no_rise, size)
    while steps < max_steps and first < count and not no_rise[first]:
        if not slots[first]:
            _fill_line(points, products, first, ids, panel, gram[used])
            slots[first] = used = used + 1
        first_line = gram[slots[first] - 1]
        second, violation = _pick_partner(pulls, first_line, diagonal, no_fall, first, size)
        if not violation > goal:
            break
        if not slots[second]:
            _fill_line(points, products, second, ids, panel, gram[used])
            slots[second] = used = used + 1
        curvature = _curvature(diagonal[first], diagonal[second], first_line[second])
        rise, fall = upper[first] - multipliers[first], multipliers[second] - lower[second]
        move = min((pulls[first] - pulls[second]) / curvature, rise, fall)
        multipliers[first] = upper[first] if move == rise else multipliers[first] + move
        multipliers[second] = lower[second] if move == fall else multipliers[second] - move
        _mark(first, multipliers, lower, upper, no_rise, no_fall)
        _mark(second, multipliers, lower, upper, no_rise, no_fall)
        pulls[first] -= softness[first] * move
        pulls[second] += softness[second] * move
        first = _shift_and_pick(pulls, first_line, gram[slots[second] - 1], move, no_rise, size)
        steps += 1
    for at in range(count):
        residuals[at] = pulls[at] + softness[at] * multipliers[at]
    return steps


@inner
def _fill_line(points: Points, products: Any, at: int, ids: Ints, panel: Any, line: Any) -> None:
    if len(products):
        kernel_row_from_products(points, ids[at], ids, panel[0][-1], products[at], line)
    else:
        kernel_row(points, ids[at], ids, panel, line)


@inlined
def _mark(at: int, multipliers: Floats, lower: Floats, upper: Floats, no_rise: Floats, no_fall: Floats) -> None:
    """Infinity where a move is barred: subtracting it takes the row out of a search without a branch."""
    no_rise[at] = 0.0 if multipliers[at] < upper[at] else np.inf
    no_fall[at] = 0.0 if multipliers[at] > lower[at] else np.inf


@inlined
def _curvature(first: float, second: float, between: float) -> Any:
    return larger(first + second - 2.0 * between, 1e-14 * (first + second) + 1e-100)


@inlined
def _bits(value: float) -> Any:
    return np.float64(value).view(np.int64)


@inner
def _shift_and_pick(pulls: Floats, rising: Any, falling: Any, move: float, no_rise: Floats, size: int) -> int:
    best = NO_KEY
    for at in range(size):
        pull = pulls[at] - move * (np.float64(rising[at]) - np.float64(falling[at]))
        pulls[at] = pull
        bits = _bits(pull - no_rise[at])
        ordered = bits ^ ((bits >> 63) & ~NO_KEY)  # Negative floats sort backwards as integers.
        best = max(best, (ordered & ~PLACE_BITS) | at)
    return best & PLACE_BITS


@inner
def _pick_partner(
    pulls: Floats, line: Any, diagonal: Floats, no_fall: Floats, first: int, size: int
) -> tuple[int, float]:
    highest, own = pulls[first], diagonal[first]
    best = widest = 0
    for at in range(size):
        difference = larger(highest - pulls[at] - no_fall[at], 0.0)
        gain = difference * difference / _curvature(own, diagonal[at], line[at])
        best = max(best, (_bits(gain) & ~PLACE_BITS) | at)
        widest = max(widest, _bits(difference))
    return best & PLACE_BITS, float(np.int64(widest).view(np.float64))
