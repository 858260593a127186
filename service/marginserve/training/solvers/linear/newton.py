"""Linear SVM by the proximal method of multipliers, with semismooth Newton steps.

Each round replaces β by clip(β + σ·(pull - b)) at the (w, b) that minimises a smoothed loss. That loss
is quadratic for the rows in a band round the margin and linear elsewhere, so Newton's method ends on it in
a few steps, whatever the scale of the columns. σ grows each round, which narrows the band. Rows far from
the margin sit a round out. For the squared loss, the smoothed loss is the true one once σ reaches 2C.
"""

import math
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import allocating, inner, larger
from marginserve.training.solvers.linear.cholesky import new_matrix
from marginserve.training.solvers.linear.layout import Layout, State, certify
from marginserve.training.solvers.linear.near_rows import LINES, NearRows
from marginserve.training.solvers.linear.newton_steps import DONE, MAX_STEPS, NEEDS_GRAM, descend, open_round
from marginserve.training.solvers.linear.newton_system import PANEL_ROWS, VECTORS, Matrices
from marginserve.training.solvers.linear.products import row_products
from marginserve.training.solvers.linear.work import Work
from marginserve.training.solvers.problem import KKT_TOLERANCE, Certificate, Problem, excess

MAX_ROUNDS = 100
MAX_TOTAL_STEPS = 3000
MAX_POLISHES = 3  # Rounds spent on the multipliers alone, once w is optimal.
GROWTH = 5  # Of σ, per round.


@allocating
def solve(
    layout: Layout, problem: Problem, state: State, work: Work, products: Floats, max_dual: float, status: Any
) -> tuple[bool, int, Certificate]:
    """Returns whether it converged, the steps, and the certificate. `products` is empty unless they are known."""
    count, size = len(problem.ids), len(state.plane)
    gram = gram_factor = panel = band_factor = products[:0]
    places, ids, band = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    near, vectors = NearRows(places, ids, band, np.empty((LINES, count))), np.empty((VECTORS, size))
    best, spare = _empty_state(count, size), _empty_state(count, size)
    sigma, max_sigma = _first_and_last_sigma(layout, problem)
    # The gradient is w - Σ βᵢ·xᵢ. One this short changes no score by over a hundredth of what is allowed.
    tolerance = KKT_TOLERANCE / 100 / math.sqrt(layout.largest_norm + 1e-200)
    reach, steps, polishes, is_found = np.inf, 0, 0, False
    found = Certificate(0.0, np.inf, 0.0, 0.0, 0.0, 0.0, 1.0)
    for _ in range(MAX_ROUNDS):
        kept, taken = open_round(layout, problem, state, sigma, reach, near, vectors[0]), 0
        while True:
            matrices = Matrices(gram, gram_factor, panel, products, band_factor)
            end, taken = descend(layout, state, near, kept, sigma, tolerance, work, matrices, vectors, taken, status)
            if end == DONE:
                break
            if end == NEEDS_GRAM:
                gram, gram_factor, panel = new_matrix(size, size), new_matrix(size, size), new_matrix(size, PANEL_ROWS)
            else:
                products = products if len(products) else row_products(layout.rows, problem.ids, work)
                band_factor = new_matrix(count, count)
        certificate = certify(layout, problem, state, False)
        steps, polishes = steps + taken, polishes + is_found
        status.iterations, status.violation = steps, certificate.violation
        if excess(certificate) <= 1:
            checked = _true_of_multipliers(layout, problem, state, certificate, spare)
            if not is_found or checked.violation < max(found.violation, KKT_TOLERANCE):
                found, is_found = checked, True
                _copy_state(state, best)
        is_verified = excess(found) <= 1
        # While rounds are short, one past the tolerance costs little and usually lands on the exact optimum.
        if is_verified and (polishes > 0 or taken > 8 or excess(certificate) < 1e-3 or sigma == max_sigma):
            break
        if polishes == MAX_POLISHES or not certificate.dual < max_dual or steps > MAX_TOTAL_STEPS or status.is_stopped:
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
    return is_found, steps, found if is_found else certificate


@inner
def _first_and_last_sigma(layout: Layout, problem: Problem) -> tuple[float, float]:
    """The last is the largest 2Cᵢ for the squared loss, and infinite for the hinge."""
    count, total_cost, least_softness = len(problem.ids), 0.0, problem.softness[0]
    for at in range(count):
        total_cost += problem.upper[at] - problem.lower[at]
        least_softness = min(least_softness, problem.softness[at])
    # Half of C puts every row in the first band, where Newton's method is plain least squares.
    first = min(1 / least_softness, 200.0) if least_softness else min(total_cost / count, 100.0) / 2
    # With few rows a column, most can be separated, and the multipliers stay near 1/‖x‖² however large C is.
    crowding = max(1.0, count / len(layout.links))
    return min(first, 50 * crowding * crowding * crowding / layout.typical_norm), 1 / least_softness


@inner
def _true_of_multipliers(
    layout: Layout, problem: Problem, state: State, certificate: Certificate, spare: State
) -> Certificate:
    """With a violation that also holds for the w that the multipliers give."""
    bias, violation, primal, dual, norm_squared, imbalance, stretch = certificate
    drift = 2 * _distance_from_combination(layout.links, state) * math.sqrt(layout.largest_norm)
    if drift < KKT_TOLERANCE / 1000:
        violation += drift
    else:  # That bound is loose, so measure it.
        _copy_state(state, spare)
        violation = max(violation, certify(layout, problem, spare, True).violation)
    return Certificate(bias, violation, primal, dual, norm_squared, imbalance, stretch)


@inner
def _largest_safe_sigma(multipliers: Floats, sigma: float) -> float:
    """Rounding errors in the residuals reach the multipliers σ times as large."""
    largest = 0.0
    for at in range(len(multipliers)):
        largest = larger(largest, abs(multipliers[at]))
    return 1e8 * largest if largest else sigma / 1e6


@inner
def _distance_from_combination(links: Floats, state: State) -> float:
    """‖w - Σ βᵢ·xᵢ‖, or infinity if there are links."""
    total = 0.0
    for at in range(len(links)):
        difference = state.plane[at] - state.combination[at]
        total += np.inf if links[at] else difference * difference
    return math.sqrt(total)


@allocating
def _empty_state(count: int, size: int) -> State:
    return State(np.empty(count), np.empty(count), np.empty(size), np.empty(size))


@inner
def _copy_state(source: State, target: State) -> None:
    for field in range(len(source)):
        values, copy = source[field], target[field]
        for at in range(len(values)):
            copy[at] = values[at]
