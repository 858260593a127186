"""Linear SVM by the proximal method of multipliers, with semismooth Newton steps.

Each round replaces β by clip(β + σ·(r - b)) at the (w, b) that minimises a smoothed hinge loss. That loss
is quadratic for the rows in a band round the margin and linear elsewhere, so Newton's method ends on it in
a few steps, whatever the scale of the columns. σ grows each round, which narrows the band. Rows far from
the margin sit a round out.

The vector `plane` is w followed by b.
"""

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import clip, compiled, inner
from marginserve.training.solvers.newton_system import (
    solve_by_cholesky,
    solve_by_conjugate_gradients,
    update_gram,
)
from marginserve.training.solvers.problem import Certificate, Fields, Problem, Solution, Watcher, measure
from marginserve.training.solvers.rows import Rows, add_row, dot, inner_product

MAX_ROUNDS = 100
MAX_STEPS = 60  # Per round.
MAX_TOTAL_STEPS = 3000
MAX_CHOLESKY_WIDTH = 1200
GROWTH = 5  # Of σ, per round.


def solve(rows: Rows, width: int, problem: Problem, watch: Watcher, max_dual: float) -> Solution:
    plane, multipliers, residuals = np.zeros(width + 1), np.zeros(len(problem.ids)), problem.signs.copy()
    side = width + 1 if width <= MAX_CHOLESKY_WIDTH else 0
    matrices = np.empty((2, side, side))
    # Half of C puts every row in the first band, where Newton's method is plain least squares.
    sigma, reach, steps = min(float((problem.upper - problem.lower).min()), 100.0) / 2, np.inf, 0
    found = None
    for _ in range(MAX_ROUNDS):
        taken, fields = _round(rows, problem, multipliers, residuals, plane, sigma, reach, matrices)
        certificate, steps, was_found = Certificate(*fields), steps + taken, found is not None
        if certificate.is_optimal:
            found = Solution("Newton", True, steps, multipliers.copy(), certificate, plane[:-1].copy())
        # One round past the tolerance costs little, and usually lands on the exact optimum.
        if was_found or certificate.excess < 1e-3 or not certificate.dual < max_dual or steps > MAX_TOTAL_STEPS:
            break
        watch(steps, certificate.violation)
        if taken == MAX_STEPS:  # The loss has too many kinks: smooth it more, with every row in play.
            sigma, reach = sigma / 2, np.inf
        else:
            # Rounding errors in the residuals reach the multipliers σ times as large.
            ceiling = 1e8 * float(np.abs(multipliers).max()) or sigma / 1e6
            sigma = min(sigma * GROWTH ** (2 if taken <= 2 or found else 1), ceiling)
            reach = certificate.violation
    return found or Solution("Newton", False, steps, multipliers, certificate, plane[:-1])


@compiled
def _round(
    rows: Rows,
    problem: Problem,
    multipliers: Floats,
    residuals: Floats,
    plane: Floats,
    sigma: float,
    reach: float,
    matrices: Floats,
) -> tuple[int, Fields]:
    """Returns the Newton steps taken and the certificate's fields."""
    ids, signs, lower, upper = problem
    count, size = len(ids), len(plane)
    places, near = np.empty((3, count), np.int64), np.empty((5, count))
    vectors = np.empty((6, size))
    gradient, bias = vectors[0], plane[-1]
    for at in range(size):
        gradient[at] = plane[at]
    gradient[-1] = 0.0
    kept = 0
    for at in range(count):
        offset = residuals[at] - bias
        trial = multipliers[at] + sigma * offset
        updated = clip(trial, lower[at], upper[at])
        if abs(offset) < reach or updated != multipliers[at]:
            places[0, kept], places[1, kept] = at, ids[at]
            near[0, kept], near[1, kept], near[2, kept], near[3, kept] = trial, lower[at], upper[at], updated
            kept += 1
        if updated != 0:
            add_row(rows, ids[at], -updated, gradient)
            gradient[-1] -= updated
    steps = _minimise(rows, places[1, :kept], places[2], near, plane, vectors, sigma, matrices)
    for at in range(kept):
        multipliers[places[0, at]] = near[3, at]
    for at in range(count):
        residuals[at] = signs[at] - dot(rows, ids[at], plane)
    dual_norm_squared = 0.0
    for at in range(size - 1):
        dual_norm_squared += (plane[at] - gradient[at]) ** 2
    norm_squared = inner_product(plane[:-1], plane[:-1])
    fields = measure(problem, multipliers, residuals, norm_squared, dual_norm_squared)
    return steps, fields


@inner
def _minimise(
    rows: Rows, ids: Ints, in_band: Ints, near: Floats, plane: Floats, vectors: Floats, sigma: float,
    matrices: Floats,
) -> int:  # fmt: skip
    count = len(ids)
    trials, lower, upper, clipped, changes = near[0], near[1], near[2], near[3], near[4, :count]
    gradient, direction = vectors[0], vectors[1]
    gram, factor = matrices[0], matrices[1]
    gram[:] = 0.0
    in_band[:count] = 0
    slope = -np.inf
    for step in range(MAX_STEPS):
        crossings = 0
        for at in range(count):
            inside = (lower[at] < trials[at]) & (trials[at] < upper[at])
            if inside != in_band[at]:
                crossings += 1
                in_band[at] = inside
                if len(gram):
                    update_gram(rows, ids[at], 1.0 if inside else -1.0, gram)
        if len(gram):
            solve_by_cholesky(gram, sigma, gradient, direction, factor)
        else:
            solve_by_conjugate_gradients(rows, ids, in_band, sigma, vectors)
        previous, slope = slope, inner_product(gradient, direction)
        # The slope is about -σ·Σ(change of score)², so this is a change of 1e-12.
        if not slope < -1e-24 * sigma or (step and not crossings and slope > 1e-12 * previous):
            return step
        for at in range(count):
            changes[at] = dot(rows, ids[at], direction) + direction[-1]
        length = _line_search(near, count, sigma, slope, inner_product(direction[:-1], direction[:-1]))
        for at in range(len(plane) - 1):
            plane[at] += length * direction[at]
            gradient[at] += length * direction[at]
        plane[-1] += length * direction[-1]
        for at in range(count):
            trials[at] -= length * sigma * changes[at]
            updated = clip(trials[at], lower[at], upper[at])
            if updated != clipped[at]:
                add_row(rows, ids[at], clipped[at] - updated, gradient)
                gradient[-1] += clipped[at] - updated
                clipped[at] = updated
    return MAX_STEPS


@inner
def _line_search(near: Floats, count: int, sigma: float, start_slope: float, base_curvature: float) -> float:
    """The step length at which the slope, a rising piecewise linear function, is nearly zero."""
    trials, lower, upper, clipped, changes = near[0], near[1], near[2], near[3], near[4]
    length, too_short, too_long = 1.0, 0.0, np.inf
    for _ in range(200):
        slope, curvature = start_slope + length * base_curvature, base_curvature
        for at in range(count):
            trial = trials[at] - length * sigma * changes[at]
            updated = clip(trial, lower[at], upper[at])
            slope -= (updated - clipped[at]) * changes[at]
            curvature += sigma * changes[at] * changes[at] if updated == trial else 0.0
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
