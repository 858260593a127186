"""Linear SVM by coordinate descent on the dual: one multiplier at a time, at the cost of one row.

The constraint Σβ = 0, which frees the bias from any penalty, is kept by an augmented Lagrangian whose
multiplier is b. This is the quickest way on wide data, and a slow one on columns of unequal scale.
"""

import math

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import (
    RandomState,
    clip,
    compiled,
    inlined,
    inner,
    larger,
    prefetch,
    shuffle,
)
from marginserve.training.solvers.linear.layout import Layout, State, certify
from marginserve.training.solvers.problem import Problem, Solution, Watcher, excess
from marginserve.training.solvers.rows import Rows, add_row, dot, prefetch_row

ROUND_PASSES = 20  # A round visits at most this many times the rows.
OVERSHOOT = 1.3  # Over-relaxation: any factor under 2 still gains, and this needs fewer sweeps than 1.
# All that a visit needs of a row beside its values, in the 64 bytes that one fetch from memory brings.
CARD = np.dtype(
    [(name, np.int64) for name in ("place", "row")]
    + [(name, np.float64) for name in ("sign", "multiplier", "lower", "upper", "softness", "rate")],
    align=True,
)


def solve(
    layout: Layout, problem: Problem, state: State, max_passes: float, watch: Watcher, max_dual: float
) -> Solution:
    """Gives up, with `converged` false, once its pace shows that `max_passes` would not be enough."""
    count, random_state = len(problem.ids), np.ones(1, dtype=np.uint64)
    cost = float((problem.upper - problem.lower).sum()) / count
    # The second term lets b cross the margin in a few sweeps even where C keeps Σβ tiny.
    penalty = 0.1 * layout.typical_norm + 10 / count * (1 / min(cost, 1e6) + float(problem.softness.sum()) / count)
    goal, reach, passes = 0.01, np.inf, 0.0
    history: list[tuple[float, float]] = []
    while True:
        passes += 1 + _sweep(layout.rows, layout.norms, problem, state, penalty, goal, reach, random_state) / count
        certificate = certify(layout, problem, state, rebuild=True)
        if (over := excess(certificate)) <= 1 or not certificate.dual < max_dual:
            break
        history.append((passes, math.log(over)))
        has_pace = len(history) > 2 or (len(history) == 2 and passes > max_passes / 10)
        if passes > max_passes or (has_pace and _passes_left(history) > max_passes):
            break
        watch(int(passes), certificate.violation)
        reach = certificate.violation
        goal = reach * max(0.02, 0.3 / over)
    multipliers, residuals, plane, _ = state
    return Solution("coordinate descent", over <= 1, int(passes), multipliers, certificate, residuals, plane)


def _passes_left(history: list[tuple[float, float]]) -> float:
    """At the pace of the later half of the rounds. Each entry is the passes so far, and the log of the excess."""
    (then, earlier), (now, _) = history[(len(history) - 2) // 2], history[-1]
    left = min(each for _, each in history[-2:])
    return (now - then) * left / (earlier - left) if earlier > left else np.inf


@compiled
def _sweep(
    rows: Rows, norms: Floats, problem: Problem, state: State, penalty: float, goal: float, reach: float,
    random_state: RandomState,
) -> int:  # fmt: skip
    """Sweep until no row is further than `goal` from its optimum. Returns the visits, and leaves w out of date."""
    ids, signs, lower, upper, softness = problem
    multipliers, residuals, plane, _ = state
    count, order, cards = len(ids), np.empty(len(ids), np.uint32), np.empty(len(ids), CARD)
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
