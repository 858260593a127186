"""Linear SVM by the proximal method of multipliers, with semismooth Newton steps.

Each round replaces β by clip(β + σ·(pull - b)) at the (w, b) that minimises a smoothed loss. That loss
is quadratic for the rows in a band round the margin and linear elsewhere, so Newton's method ends on it in
a few steps, whatever the scale of the columns. σ grows each round, which narrows the band. Rows far from
the margin sit a round out. For the squared loss, the smoothed loss is the true one once σ reaches 2C.
"""

import math

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import compiled, either_way, larger
from marginserve.training.solvers.linear.layout import Layout, State, assess
from marginserve.training.solvers.linear.near_rows import LINES, NearRows
from marginserve.training.solvers.linear.newton_directions import Directions
from marginserve.training.solvers.linear.newton_steps import MAX_STEPS, descend, open_round
from marginserve.training.solvers.linear.newton_system import column_matrices
from marginserve.training.solvers.linear.work import Work
from marginserve.training.solvers.problem import (
    KKT_TOLERANCE,
    Certificate,
    Fields,
    Problem,
    Solution,
    Watcher,
    excess,
)
from marginserve.training.solvers.rows import Rows

MAX_ROUNDS = 100
MAX_TOTAL_STEPS = 3000
MAX_POLISHES = 3  # Rounds spent on the multipliers alone, once w is optimal.
GROWTH = 5  # Of σ, per round.


def solve(layout: Layout, problem: Problem, state: State, work: Work, watch: Watcher, max_dual: float) -> Solution:
    # With few rows a column, most can be separated, and the multipliers stay near 1/‖x‖² however large C is.
    crowding = max(1.0, len(problem.ids) / layout.width)
    max_first_sigma = 50 * crowding**3 / layout.typical_norm if layout.typical_norm else math.inf
    arguments = layout.rows, layout.links, layout.largest_norm, problem, state, max_first_sigma, max_dual
    # On a small problem the rounds run as compiled code, since Python would take longer than their steps.
    if work.is_small:
        converged, steps, fields = _compiled_rounds(*arguments, None)
        watch(steps, fields[1])
    else:
        converged, steps, fields = _rounds(*arguments, Directions(layout, problem, state, work, watch))
    return Solution("Newton", converged, steps, state.multipliers, Certificate(*fields), state.residuals, state.plane)


def _rounds(
    rows: Rows, links: Floats, largest_norm: float, problem: Problem, state: State, max_first_sigma: float,
    max_dual: float, directions: Directions | None,
) -> tuple[bool, int, Fields]:  # fmt: skip
    """Leaves the answer in `state`. Returns whether it is optimal, the steps taken, and its certificate."""
    count, size = len(problem.ids), len(state.plane)
    near = NearRows(np.empty(count, np.int64), np.empty(count, np.int64), np.empty((LINES, count)))
    vectors, best, spare = np.zeros((3, size)), _empty_state(count, size), _empty_state(count, size)
    if directions is None:
        matrices = column_matrices(size)
    mean_cost, max_sigma = _costs(problem)
    # Half of C puts every row in the first band, where Newton's method is plain least squares.
    sigma = min(min(max_sigma, 200.0) if problem.softness[0] else min(mean_cost, 100.0) / 2, max_first_sigma)
    # The gradient is w - Σ βᵢ·xᵢ. One this short changes no score by over a hundredth of what is allowed.
    tolerance = KKT_TOLERANCE / 100 / math.sqrt(largest_norm + 1e-200)
    reach, steps, polishes, is_found = np.inf, 0, 0, False
    found = Certificate(0.0, np.inf, 0.0, 0.0, 0.0, 0.0, 1.0)
    for _ in range(MAX_ROUNDS):
        kept = open_round(rows, links, problem, state, sigma, reach, near, vectors[0])
        if directions is None:
            taken = descend(rows, links, near, kept, sigma, matrices, vectors, state, tolerance, -np.inf, 0)[0]
        else:
            taken = directions.descend(near, kept, sigma, vectors, tolerance, min(reach, 2.0))
        certificate = Certificate(*assess(rows, links, largest_norm, problem, state, False))
        steps, polishes = steps + taken, polishes + is_found
        if excess(certificate) <= 1:
            # The evidence must also be true of the w that the multipliers give.
            bias, violation, primal, dual, norm_squared, imbalance, stretch = certificate
            drift = 2 * _distance_from_combination(links, state) * math.sqrt(largest_norm)
            if drift < KKT_TOLERANCE / 1000:
                violation += drift
            else:  # That bound is loose, so measure it.
                _copy_state(state, spare)
                violation = max(violation, assess(rows, links, largest_norm, problem, spare, True)[1])
            if not is_found or violation < max(found.violation, KKT_TOLERANCE):
                found, is_found = Certificate(bias, violation, primal, dual, norm_squared, imbalance, stretch), True
                _copy_state(state, best)
        is_verified = excess(found) <= 1
        # While rounds are short, one past the tolerance costs little and usually lands on the exact optimum.
        if is_verified and (polishes > 0 or taken > 8 or excess(certificate) < 1e-3 or sigma == max_sigma):
            break
        if polishes == MAX_POLISHES or not certificate.dual < max_dual or steps > MAX_TOTAL_STEPS:
            break
        if taken == MAX_STEPS:  # The loss has too many kinks: smooth it more, with every row in play.
            sigma, reach = sigma / 2, np.inf
        elif is_found and not is_verified:  # w is right, and its multipliers need more digits.
            sigma, tolerance = sigma / GROWTH / GROWTH, tolerance / 100
        else:
            growth = GROWTH * GROWTH if taken <= 2 or is_found else GROWTH
            sigma = min(sigma * growth, _largest_safe_sigma(state.multipliers, sigma), max_sigma)
            reach = certificate.violation if certificate.imbalance < 1e-9 else np.inf
    if is_found:
        _copy_state(best, state)
    return is_found, steps, (found if is_found else certificate)[:]


_compiled_rounds = compiled(_rounds)


@compiled
def _costs(problem: Problem) -> tuple[float, float]:
    """The mean Cᵢ of a hinge loss, and the largest 2Cᵢ of a squared one. Each is infinite for the other loss."""
    total, least_softness = 0.0, problem.softness[0]
    for at in range(len(problem.ids)):
        total += problem.upper[at] - problem.lower[at]
        least_softness = min(least_softness, problem.softness[at])
    return total / len(problem.ids), 1 / least_softness


@compiled
def _largest_safe_sigma(multipliers: Floats, sigma: float) -> float:
    """Rounding errors in the residuals reach the multipliers σ times as large."""
    largest = 0.0
    for at in range(len(multipliers)):
        largest = larger(largest, abs(multipliers[at]))
    return 1e8 * largest if largest else sigma / 1e6


@compiled
def _distance_from_combination(links: Floats, state: State) -> float:
    """‖w - Σ βᵢ·xᵢ‖, or infinity if there are links."""
    total = 0.0
    for at in range(len(links)):
        difference = state.plane[at] - state.combination[at]
        total += np.inf if links[at] else difference * difference
    return math.sqrt(total)


@either_way
def _empty_state(count: int, size: int) -> State:
    return State(np.empty(count), np.empty(count), np.empty(size), np.empty(size))


@compiled
def _copy_state(source: State, target: State) -> None:
    for field in range(len(source)):
        values, copy = source[field], target[field]
        for at in range(len(values)):
            copy[at] = values[at]
