"""Sequential minimal optimisation inside one working set.

Each step takes the row that most wants its multiplier to rise, pairs it with the partner that promises
the largest gain to second order (Fan, Chen and Lin, 2005), and solves for that pair exactly. A row of the
kernel matrix is computed when it is first needed.
"""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import inlined, inner, larger
from marginserve.training.solvers.kernel.kernel_rows import fill_line, padded
from marginserve.training.solvers.problem import Problem

# The lines of the table that the steps work on.
DIAGONAL, PULL, NO_RISE, NO_FALL, LINES = range(5)
# Of a kernel value, relative to its size.
SINGLE_ROUNDING, DOUBLE_ROUNDING = 1e-6, 2e-15

# A search for the largest value and its place does not vectorise. A search for the largest integer does,
# so each value becomes an integer of the same order, with its place in the lowest bits.
PLACE_BITS = 0x3FFF  # Room for the largest working set.
NO_KEY = -(2**63)


@inner
def take_steps(
    problem: Problem, multipliers: Floats, residuals: Floats, table: Floats, gram: Any, slots: Ints, source: Any,
    goal: float, max_steps: int,
) -> int:  # fmt: skip
    """Update the multipliers and residuals until the KKT violation is at most `goal`. Returns the steps taken.

    Row i of the kernel matrix is gram[slots[i] - 1]. Either all slots start as 0 and `source` computes the rows, or
    it is None. The caller fills the table's DIAGONAL, and adds the softness and the kernel's rounding to it. Without
    that, two rows that are nearly the same could have no curvature between them, and swapping their multipliers would
    look like the best step for ever.
    """
    _, _, lower, upper, softness = problem
    count, size, used = len(lower), padded(len(lower)), 0
    pulls, diagonal, no_rise, no_fall = table[PULL], table[DIAGONAL], table[NO_RISE], table[NO_FALL]
    for at in range(count, size):
        pulls[at], diagonal[at], no_rise[at], no_fall[at] = 0.0, 1.0, np.inf, np.inf
    for at in range(count):
        pulls[at] = residuals[at] - softness[at] * multipliers[at]
        _mark(at, multipliers, lower, upper, no_rise, no_fall)
    steps, first = 0, _pick(pulls, no_rise, size)
    while steps < max_steps and first < count and not no_rise[first]:
        if source is not None and not slots[first]:
            fill_line(source, first, gram[used])
            slots[first] = used = used + 1
        first_line = gram[slots[first] - 1]
        second, violation = _pick_partner(pulls, first_line, diagonal, no_fall, first, size)
        if not violation > goal:
            break
        if source is not None and not slots[second]:
            fill_line(source, second, gram[used])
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


@inlined
def _key(value: float, place: int) -> Any:
    bits = _bits(value)
    ordered = bits ^ ((bits >> 63) & ~NO_KEY)  # Negative floats sort backwards as integers.
    return (ordered & ~PLACE_BITS) | place


@inner
def _pick(pulls: Floats, no_rise: Floats, size: int) -> int:
    best = NO_KEY
    for at in range(size):
        best = max(best, _key(pulls[at] - no_rise[at], at))
    return best & PLACE_BITS


@inner
def _shift_and_pick(pulls: Floats, rising: Any, falling: Any, move: float, no_rise: Floats, size: int) -> int:
    best = NO_KEY
    for at in range(size):
        pulls[at] = pull = pulls[at] - move * (np.float64(rising[at]) - np.float64(falling[at]))
        best = max(best, _key(pull - no_rise[at], at))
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
