"""Linear SVM by coordinate descent on the dual: one multiplier at a time, at the cost of one row.

The constraint Σβ = 0, which frees the bias from any penalty, is kept by an augmented Lagrangian whose
multiplier is b. This is the quickest way on wide data, and a slow one on columns of unequal scale.
"""

import math
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import (
    RandomState,
    clip,
    compiled,
    inlined,
    inner,
    larger,
    on_demand,
    prefetch,
    shuffle,
)
from marginserve.training.solvers.linear.layout import UNSOLVED, Layout, State, certify
from marginserve.training.solvers.linear.work import estimate_from
from marginserve.training.solvers.problem import Certificate, Problem, excess
from marginserve.training.solvers.rows import add_row, dot, prefetch_row

ROUND_PASSES = 20  # A round visits at most this many times the rows.
OVERSHOOT = 1.3  # Over-relaxation: any factor under 2 still gains, and this needs fewer sweeps than 1.
# All that a visit needs of a row beside its values, in the 64 bytes that one fetch from memory brings.
CARD = np.dtype(
    [(name, np.int64) for name in ("place", "row")]
    + [(name, np.float64) for name in ("sign", "multiplier", "lower", "upper", "softness", "rate")],
    align=True,
)


@on_demand(returns_like=(False, 0, UNSOLVED))
@compiled
def solve(
    layout: Layout, problem: Problem, state: State, max_passes: float, memory: int, max_dual: float, status: Any
) -> tuple[bool, int, Certificate]:
    """Returns whether it converged, the passes, and the certificate. It gives up once its pace is too slow."""
    count, random_state = len(problem.ids), np.zeros(1, np.uint64)
    order, cards, penalty = np.empty(count, np.uint32), np.empty(count, CARD), _penalty(layout, problem)
    # After each round: the passes so far, and the log of the excess.
    times, errors, rounds = np.empty(int(max_passes) + 2), np.empty(int(max_passes) + 2), 0
    goal, reach, passes = 0.01, np.inf, 0.0
    while True:
        passes += 1 + _sweep(layout, problem, state, penalty, goal, reach, order, cards, random_state) / count
        certificate = certify(layout, problem, state, True)
        over = excess(certificate)
        times[rounds], errors[rounds], rounds = passes, math.log(over), rounds + 1
        has_pace = rounds > 2 or (rounds == 2 and passes > max_passes / 10)
        worth = estimate_from(layout, problem, state.multipliers, memory).descent_passes
        is_slow = passes > max_passes or (has_pace and _passes_left(times, errors, rounds) > worth)
        if over <= 1 or is_slow or not certificate.dual < max_dual or status.is_stopped:
            return over <= 1, int(passes), certificate
        status.iterations, status.violation = int(passes), certificate.violation
        reach = certificate.violation
        goal = reach * max(0.02, 0.3 / over)


@inner
def _penalty(layout: Layout, problem: Problem) -> float:
    """On Σβ. The second term lets b cross the margin in a few sweeps even where C keeps Σβ tiny."""
    count, cost, softness = len(problem.ids), 0.0, 0.0
    for at in range(count):
        cost += problem.upper[at] - problem.lower[at]
        softness += problem.softness[at]
    return 0.1 * layout.typical_norm + 10 / count * (1 / min(cost / count, 1e6) + softness / count)


@inner
def _passes_left(times: Floats, errors: Floats, rounds: int) -> float:
    """At the pace of the later half of the rounds."""
    then, left = (rounds - 2) // 2, min(errors[rounds - 2], errors[rounds - 1])
    return float((times[rounds - 1] - times[then]) * left / (errors[then] - left)) if errors[then] > left else np.inf


@inner
def _sweep(
    layout: Layout, problem: Problem, state: State, penalty: float, goal: float, reach: float, order: Any, cards: Any,
    random_state: RandomState,
) -> int:  # fmt: skip
    """Sweep until no row is further than `goal` from its optimum. Returns the visits, and leaves w out of date."""
    ids, signs, lower, upper, softness = problem
    multipliers, residuals, plane, _ = state
    rows, norms, count = layout.rows, layout.norms, len(ids)
    filled, balance, bias = 0, 0.0, plane[-1]
    for at in range(count):
        balance += multipliers[at]
        if not _is_held(multipliers[at], lower[at], upper[at], residuals[at] - bias, reach):
            card, order[filled] = cards[filled], filled
            card.place, card.row, card.sign, card.multiplier = at, ids[at], signs[at], multipliers[at]
            card.lower, card.upper, card.softness = lower[at], upper[at], softness[at]
            card.rate = OVERSHOOT / (norms[ids[at]] + softness[at] + penalty)
            filled += 1
    active, visits = filled, 0
    while active and visits < ROUND_PASSES * count:
        shuffle(order, active, random_state)
        visits += active
        kept, worst = 0, 0.0
        for turn in range(active):
            prefetch(cards, order[min(turn + 8, active - 1)])
            prefetch_row(rows, cards[order[min(turn + 3, active - 1)]].row)
            card = cards[order[turn]]
            offset = card.sign - card.softness * card.multiplier - dot(rows, card.row, plane) - bias
            if _is_held(card.multiplier, card.lower, card.upper, offset, reach):
                continue
            order[kept] = order[turn]
            kept += 1
            updated = clip(card.multiplier + card.rate * offset, card.lower, card.upper)
            change, card.multiplier = updated - card.multiplier, updated
            if change:
                add_row(rows, card.row, change, plane)
                bias += penalty * change
                balance += change
                worst = larger(worst, abs(offset))
        bias += penalty * balance
        active, reach = kept, larger(worst, abs(penalty * balance))
        if reach <= goal:
            break
    plane[-1] = bias
    for at in range(filled):
        multipliers[cards[at].place] = cards[at].multiplier
    _rebalance(problem, multipliers)
    return visits


@inlined
def _is_held(multiplier: float, lower: float, upper: float, offset: float, reach: float) -> bool:
    """Is the row pressed against a bound so firmly that it can be left out for now?"""
    return ((multiplier == lower) & (offset < -reach)) | ((multiplier == upper) & (offset > reach))


@inner
def _rebalance(problem: Problem, multipliers: Floats) -> None:
    """Make Σβ exactly 0, as far as the multipliers off their bounds have room."""
    lower, upper = problem.lower, problem.upper
    surplus = total_room = 0.0
    for at in range(len(multipliers)):
        surplus += multipliers[at]
        total_room += min(multipliers[at] - lower[at], upper[at] - multipliers[at])
    share = clip(-surplus / total_room, -1.0, 1.0) if total_room > 0 else 0.0
    for at in range(len(multipliers)):
        change = share * min(multipliers[at] - lower[at], upper[at] - multipliers[at])
        multipliers[at] = clip(multipliers[at] + change, lower[at], upper[at])
