"""The steps in a round of Newton's method. `newton` says what a round is."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import clip, inner, larger
from marginserve.training.solvers.linear.layout import Layout, State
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
    list_band,
)
from marginserve.training.solvers.linear.newton_system import (
    Matrices,
    solve_by_columns,
    solve_by_conjugate_gradients,
    solve_by_rows,
)
from marginserve.training.solvers.linear.work import (
    MIN_ITERATIONS,
    Work,
    can_factor,
    conjugate_iterations,
    prefers_rows,
)
from marginserve.training.solvers.problem import Problem
from marginserve.training.solvers.rows import add_row, dot, inner_product

MAX_STEPS = 60  # Per round.
BALANCE = 1e-11  # The |Σβ| / Σ|β| that counts as 0.
DONE, NEEDS_GRAM, NEEDS_PRODUCTS = range(3)


@inner
def open_round(
    layout: Layout, problem: Problem, state: State, sigma: float, reach: float, near: NearRows, gradient: Floats
) -> int:
    """Set the gradient. Put in `near`, and count, the rows that move or lie within `reach` of the margin."""
    ids, _, lower, upper, softness = problem
    multipliers, residuals, plane, combination = state
    places, near_ids, _, table = near
    penalise(layout.links, plane, gradient)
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
            add_row(layout.rows, ids[at], -change, gradient)
            gradient[-1] -= change
    return count


@inner
def descend(
    layout: Layout, state: State, near: NearRows, count: int, sigma: float, tolerance: float, work: Work,
    matrices: Matrices, vectors: Floats, steps: int, status: Any,
) -> tuple[int, int]:  # fmt: skip
    """Take a round's Newton steps, of which `steps` are taken already. Returns how it ended, and the steps so far.

    It is DONE when ‖gradient‖ is within `tolerance`, or rounding stops it from falling. If it needs a matrix that is
    still empty, call it again with that one. It iterates for the directions until one costs more than factoring
    would, and factors from then on.
    """
    rows, links, (places, ids, _, table) = layout.rows, layout.links, near
    gradient, direction, penalty, plane = vectors[0], vectors[1], vectors[2], state.plane
    has_matrices = len(matrices.gram) + len(matrices.band_factor) > 0
    iterates = not has_matrices and conjugate_iterations(work, len(ids)) >= MIN_ITERATIONS
    last_slope, balanced = -np.inf, 0.0
    for multiplier in state.multipliers:
        balanced += BALANCE * abs(multiplier)
    while steps < MAX_STEPS and not status.is_stopped:
        band = 0
        for at in range(count):
            band += is_in_band(table, at)
        if not band:
            _direction_with_no_band(links, gradient, balanced, sigma, direction)
        elif iterates:
            list_band(near, count)
            most = conjugate_iterations(work, band)
            if not solve_by_conjugate_gradients(rows, links, near, band, sigma, most, vectors) and can_factor(work):
                return NEEDS_PRODUCTS if prefers_rows(work, band) else NEEDS_GRAM, steps
        elif prefers_rows(work, band):
            if not len(matrices.band_factor):
                return NEEDS_PRODUCTS, steps
            list_band(near, count)
            solve_by_rows(rows, near, band, sigma, matrices, gradient, direction)
        else:
            if not len(matrices.gram):
                return NEEDS_GRAM, steps
            solve_by_columns(rows, links, near, count, band, sigma, matrices, gradient, direction)
        steps += 1
        slope, before = inner_product(gradient, direction), inner_product(gradient, gradient)
        if not slope < 0:
            break
        for at in range(count):
            table[CHANGE, at] = dot(rows, ids[at], direction) + direction[-1]
        length = _line_search(table, count, sigma, slope, penalise(links, direction, penalty))
        penalty[-1] = 0.0  # The bias has none.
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
        if is_exact or is_stuck:
            break
        last_slope = slope if band and not crossings else -np.inf
    for at in range(count):
        state.multipliers[places[at]] = clip(table[TRIAL, at], table[LOWER, at], table[UPPER, at])
    return DONE, steps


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
