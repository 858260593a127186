"""Linear SVM by coordinate descent on the dual: one multiplier at a time, at the cost of one row.

The constraint Σβ = 0, which frees the bias from any penalty, is kept by an augmented Lagrangian whose
multiplier is b. This is the quickest way on wide data, and a slow one on columns of unequal scale.

The vector `plane` is w followed by b.
"""

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import RandomState, clip, compiled, inner, larger, shuffle
from marginserve.training.solvers.problem import Certificate, Fields, Problem, Solution, Watcher, measure
from marginserve.training.solvers.rows import Rows, add_row, dot, entries, inner_product, prefetch_row

ROUND_PASSES = 20  # A round visits at most this many times the rows.
MAX_PASSES = 400
OVERSHOOT = 1.3  # Over-relaxation: any factor under 2 still gains, and this needs fewer sweeps than 1.


def solve(rows: Rows, width: int, problem: Problem, watch: Watcher, max_dual: float) -> Solution:
    """Gives up, with `converged` false, after the work that Newton's method would need."""
    count = len(problem.ids)
    plane, multipliers, residuals = np.zeros(width + 1), np.zeros(count), problem.signs.copy()
    norms = _squared_norms(rows, problem.ids)
    random_state = np.ones(1, dtype=np.uint64)
    goal, reach, visits = 0.05, np.inf, 0
    while True:
        visited, fields = _round(rows, problem, norms, multipliers, residuals, plane, goal, reach, random_state)
        certificate = Certificate(*fields)
        visits += visited + count
        if certificate.is_optimal or visits > MAX_PASSES * count or not certificate.dual < max_dual:
            break
        watch(visits // count, certificate.violation)
        reach = certificate.violation
        goal = reach * max(0.02, 0.3 / certificate.excess)
    passes = visits // count
    return Solution("coordinate descent", certificate.is_optimal, passes, multipliers, certificate, plane[:-1])


@compiled
def _squared_norms(rows: Rows, ids: Ints) -> Floats:
    norms = np.empty(len(ids))
    for at in range(len(ids)):
        values = entries(rows, ids[at])[1]
        norms[at] = inner_product(values, values)
    return norms


@compiled
def _round(
    rows: Rows,
    problem: Problem,
    norms: Floats,
    multipliers: Floats,
    residuals: Floats,
    plane: Floats,
    goal: float,
    reach: float,
    random_state: RandomState,
) -> tuple[int, Fields]:
    """Sweep until no row is further than `goal` from its optimum. Returns the visits and the certificate."""
    ids, signs, lower, upper = problem
    count, order = len(ids), np.empty(len(ids), np.int64)
    active = visits = 0
    total_norm = balance = 0.0
    for at in range(count):
        total_norm += norms[at]
        balance += multipliers[at]
        if not _is_held(multipliers[at], lower[at], upper[at], residuals[at] - plane[-1], reach):
            order[active] = at
            active += 1
    # The second term lets b cross the margin in a few sweeps even where C keeps Σβ tiny.
    penalty = 0.1 * total_norm / count + 10 / (count * min(upper[0] - lower[0], 1e6))
    while active and visits < ROUND_PASSES * count:
        shuffle(order, active, random_state)
        visits += active
        kept, worst = 0, 0.0
        for place in range(active):
            at = order[place]
            prefetch_row(rows, ids[order[min(place + 3, active - 1)]])
            offset = signs[at] - dot(rows, ids[at], plane) - plane[-1]
            if _is_held(multipliers[at], lower[at], upper[at], offset, reach):
                continue
            order[kept] = at
            kept += 1
            updated = clip(multipliers[at] + OVERSHOOT * offset / (norms[at] + penalty), lower[at], upper[at])
            if updated != multipliers[at]:
                change, multipliers[at] = updated - multipliers[at], updated
                add_row(rows, ids[at], change, plane)
                plane[-1] += penalty * change
                balance += change
                worst = larger(worst, abs(offset))
        plane[-1] += penalty * balance
        active, reach = kept, larger(worst, abs(penalty * balance))
        if reach <= goal:
            break
    _rebalance(rows, problem, multipliers, plane)
    for at in range(count):
        residuals[at] = signs[at] - dot(rows, ids[at], plane)
    norm_squared = inner_product(plane[:-1], plane[:-1])
    return visits, measure(problem, multipliers, residuals, norm_squared, norm_squared)


@inner
def _is_held(multiplier: float, lower: float, upper: float, offset: float, reach: float) -> bool:
    """Is the row pressed against a bound so firmly that it can be left out for now?"""
    return (multiplier == lower and offset < -reach) or (multiplier == upper and offset > reach)


@inner
def _rebalance(rows: Rows, problem: Problem, multipliers: Floats, plane: Floats) -> None:
    """Make Σβ exactly 0, as far as the multipliers off their bounds have room."""
    ids, _, lower, upper = problem
    excess = total_room = 0.0
    for at in range(len(ids)):
        excess += multipliers[at]
        total_room += min(multipliers[at] - lower[at], upper[at] - multipliers[at])
    share = clip(-excess / total_room, -1.0, 1.0) if total_room > 0 else 0.0
    for at in range(len(ids)):
        change = share * min(multipliers[at] - lower[at], upper[at] - multipliers[at])
        if change != 0:
            multipliers[at] = clip(multipliers[at] + change, lower[at], upper[at])
            add_row(rows, ids[at], change, plane)
