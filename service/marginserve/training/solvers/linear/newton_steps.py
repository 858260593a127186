"""The compiled parts of a round of Newton's method. `newton` says what a round is."""

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import clip, compiled, inner, larger
from marginserve.training.solvers.linear.layout import State
from marginserve.training.solvers.linear.links import penalise, unpenalise
from marginserve.training.solvers.linear.near_rows import (
    CHANGE,
    IN_GRAM,
    LOWER,
    SCALE,
    TRIAL,
    UPPER,
    NearRows,
    is_in_band,
)
from marginserve.training.solvers.linear.newton_system import solve_by_columns
from marginserve.training.solvers.problem import Problem
from marginserve.training.solvers.rows import Rows, add_row, dot, inner_product

MAX_STEPS = 60  # Per round.
BALANCE = 1e-11  # The |Σβ| / Σ|β| that counts as 0.


@compiled
def open_round(
    rows: Rows, links: Floats, problem: Problem, state: State, sigma: float, reach: float,
    near: NearRows, gradient: Floats,
) -> int:  # fmt: skip
    """Set the gradient. Put in `near`, and count, the rows that move or lie within `reach` of the margin."""
    ids, _, lower, upper, softness = problem
    multipliers, residuals, plane, combination = state
    places, near_ids, table = near
    penalise(links, plane, gradient)
    gradient[-1] = 0.0
    for at in range(len(plane)):
        gradient[at] -= combination[at]
    count = 0
    for at in range(len(ids)):
        offset = residuals[at] - plane[-1] - softness[at] * multipliers[at]
        scale = 1 / larger(sigma * softness[at], 1.0)  # With the squared loss, no row's σ passes its 2Cᵢ.
        trial = multipliers[at] + sigma * scale * offset
        change = clip(trial, lower[at], upper[at]) - multipliers[at]
        if change or abs(offset) < reach:
            places[count], near_ids[count], table[IN_GRAM, count] = at, ids[at], 0.0
            table[TRIAL, count], table[SCALE, count] = trial, scale
            table[LOWER, count], table[UPPER, count] = lower[at], upper[at]
            count += 1
        if change:
            add_row(rows, ids[at], -change, gradient)
            gradient[-1] -= change
    return count


@compiled
def descend(
    rows: Rows, links: Floats, near: NearRows, count: int, sigma: float, matrices: tuple[Floats, Floats, Floats],
    vectors: Floats, state: State, tolerance: float, last_slope: float, only_step: int,
) -> tuple[int, bool, float]:  # fmt: skip
    """Take a round's Newton steps or, if `only_step` is not 0, just that one.

    Returns the number of the last step, whether it ended the round, and the `last_slope` for the next.
    `vectors` holds the gradient, the direction and R·direction. With empty `matrices` the caller gives the direction.
    The minimum is reached when ‖gradient‖ is within `tolerance`, or rounding stops it from falling.
    """
    places, ids, table = near
    gradient, direction, penalty, plane = vectors[0], vectors[1], vectors[2], state.plane
    steps, is_done, balanced = max(only_step - 1, 0), False, 0.0
    for multiplier in state.multipliers:
        balanced += BALANCE * abs(multiplier)
    while not is_done and (steps < only_step or not only_step):
        steps += 1
        band = 0
        for at in range(count):
            band += is_in_band(table, at)
        if not band:
            _direction_with_no_band(links, gradient, balanced, sigma, direction)
        elif len(matrices[0]):
            solve_by_columns(rows, links, near, count, band, sigma, matrices, gradient, direction)
        slope, before = inner_product(gradient, direction), inner_product(gradient, gradient)
        if not slope < 0:
            is_done = True
            break
        for at in range(count):
            table[CHANGE, at] = dot(rows, ids[at], direction) + direction[-1]
        length = _line_search(table, count, sigma, slope, penalise(links, direction, penalty))
        for at in range(len(plane)):
            plane[at] += length * direction[at]
            gradient[at] += length * penalty[at]
        crossings, total = _move_multipliers(table, count, length * sigma)
        for at in range(count):
            if table[CHANGE, at]:
                add_row(rows, ids[at], table[CHANGE, at], gradient)
                gradient[-1] += table[CHANGE, at]
        error = inner_product(gradient, gradient)
        is_exact = error <= tolerance * tolerance and abs(gradient[-1]) <= balanced + BALANCE * total
        # The slope is about -σ·Σ(change of score)², so the second test is for a change of 1e-12.
        is_stuck = error > before / 4 and (
            slope > -1e-24 * sigma or (band > 0 and not crossings and slope < last_slope / 4)
        )
        is_done, last_slope = is_exact or is_stuck or steps == MAX_STEPS, slope if band and not crossings else -np.inf
    if is_done:
        for at in range(count):
            state.multipliers[places[at]] = clip(table[TRIAL, at], table[LOWER, at], table[UPPER, at])
    return steps, is_done, last_slope


@inner
def _move_multipliers(table: Floats, count: int, rate: float) -> tuple[int, float]:
    """Leaves in CHANGE how far each multiplier fell. Returns how many crossed an edge of the band, and Σ|β|."""
    trials, lower, upper, scales, changes = table[TRIAL], table[LOWER], table[UPPER], table[SCALE], table[CHANGE]
    crossings, total = 0, 0.0
    for at in range(count):
        old, low, high = trials[at], lower[at], upper[at]
        trials[at] = new = old - rate * scales[at] * changes[at]
        crossings += ((low < old) & (old < high)) != ((low < new) & (new < high))
        changes[at] = clip(old, low, high) - clip(new, low, high)
        total += abs(clip(new, low, high))
    return crossings, total


@inner
def _direction_with_no_band(links: Floats, gradient: Floats, balanced: float, sigma: float, direction: Floats) -> None:
    """The bias has no curvature here, so it moves alone, as far as the line search finds. w moves once b is right."""
    direction[-1] = -gradient[-1] / sigma if abs(gradient[-1]) > balanced else 0.0
    unpenalise(links, gradient, direction)
    for at in range(len(links)):
        direction[at] *= 0.0 if direction[-1] else -1.0


@inner
def _line_search(table: Floats, count: int, sigma: float, start_slope: float, base_curvature: float) -> float:
    """The step length at which the slope, a rising piecewise linear function, is nearly zero."""
    length, too_short, too_long = 1.0, 0.0, np.inf
    for _ in range(200):
        slope, curvature = start_slope + length * base_curvature, base_curvature
        for at in range(count):
            start, change, lower, upper = table[TRIAL, at], table[CHANGE, at], table[LOWER, at], table[UPPER, at]
            rate = sigma * table[SCALE, at] * change
            trial = start - length * rate
            updated = clip(trial, lower, upper)
            slope -= (updated - clip(start, lower, upper)) * change
            curvature += rate * change if updated == trial else 0.0
        if abs(slope) <= -0.01 * start_slope:
            return length
        if slope < 0:
            too_short = length
        else:
            too_long = length
        guess = length - slope / curvature
        if too_short < guess < too_long:
            length = guess
        else:
            length = 2 * length if too_long == np.inf else (too_short + too_long) / 2
    return too_short if too_long < np.inf else 1.0
