"""Linear SVM by the proximal method of multipliers, with semismooth Newton steps.

Each round replaces β by clip(β + σ·(pull - b)) at the (w, b) that minimises a smoothed loss. That loss
is quadratic for the rows in a band round the margin and linear elsewhere, so Newton's method ends on it in
a few steps, whatever the scale of the columns. σ grows each round, which narrows the band. Rows far from
the margin sit a round out. For the squared loss, the smoothed loss is the true one once σ reaches 2C.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, dense
from marginserve.training.solvers.linear.cholesky import new_matrix
from marginserve.training.solvers.linear.layout import Layout, State, certify
from marginserve.training.solvers.linear.near_rows import LINES, LOWER, TRIAL, UPPER, NearRows
from marginserve.training.solvers.linear.newton_steps import descend, open_round
from marginserve.training.solvers.linear.newton_system import PANEL_ROWS, solve_by_conjugate_gradients, solve_by_rows
from marginserve.training.solvers.linear.work import Work
from marginserve.training.solvers.problem import KKT_TOLERANCE, Certificate, Problem, Solution, Watcher
from marginserve.training.solvers.rows import as_matrix

MAX_ROUNDS = 100
MAX_STEPS = 60  # Per round.
MAX_TOTAL_STEPS = 3000
MAX_POLISHES = 3  # Rounds spent on the multipliers alone, once w is optimal.
GROWTH = 5  # Of σ, per round.
MIN_ITERATIONS = 30  # Where factoring costs fewer conjugate gradient iterations than this, none is tried.
NO_MATRICES = (np.empty((0, 0)),) * 3


def solve(layout: Layout, problem: Problem, state: State, work: Work, watch: Watcher, max_dual: float) -> Solution:
    scales, sigma, max_sigma = _first_sigma(layout, problem)
    rounds = _Rounds(layout, problem, scales, state, work, watch)
    reach, best, polishes = np.inf, None, 0
    for _ in range(MAX_ROUNDS):
        taken = rounds.run(sigma, reach)
        certificate = certify(layout, problem, state, rebuild=False)
        polishes += best is not None
        if certificate.is_optimal:
            found = _verified(layout, problem, state, certificate)
            if best is None or found.certificate.violation < max(best.certificate.violation, KKT_TOLERANCE):
                best = found
        is_verified = best is not None and best.certificate.violation <= KKT_TOLERANCE
        # One round past the tolerance costs little, and usually lands on the exact optimum.
        if is_verified and (polishes or certificate.excess < 1e-3 or sigma == max_sigma):
            break
        if polishes == MAX_POLISHES or not certificate.dual < max_dual or rounds.steps > MAX_TOTAL_STEPS:
            break
        rounds.violation = certificate.violation
        if taken == MAX_STEPS:  # The loss has too many kinks: smooth it more, with every row in play.
            sigma, reach = sigma / 2, np.inf
        elif best and not is_verified:  # w is right, and its multipliers need more digits.
            sigma, rounds.tolerance = sigma / GROWTH**2, rounds.tolerance / 100
        else:
            # Rounding errors in the residuals reach the multipliers σ times as large.
            ceiling = 1e8 * float(np.abs(state.multipliers).max()) or sigma / 1e6
            sigma = min(sigma * GROWTH ** (2 if taken <= 2 or best else 1), ceiling, max_sigma)
            reach = certificate.violation if certificate.imbalance < 1e-9 else np.inf
    if best:
        return replace(best, iterations=rounds.steps)
    return Solution("Newton", False, rounds.steps, state.multipliers, certificate, state.residuals, state.plane)


def _first_sigma(layout: Layout, problem: Problem) -> tuple[Floats, float, float]:
    """Each row's share of σ, the σ to start with, and the largest that means anything."""
    costs = 0.5 / problem.softness if problem.is_squared else np.minimum(problem.upper - problem.lower, 1e100)
    cost = float(costs.sum()) / len(costs)
    # Half of C puts every row in the first band, where Newton's method is plain least squares.
    sigma = 2 * min(cost, 100.0) if problem.is_squared else min(cost, 100.0) / 2
    if layout.typical_norm:  # With few rows a column, most can be separated, and the multipliers stay near 1/‖x‖².
        sigma = min(sigma, 50 * max(1.0, len(costs) / layout.width) ** 3 / layout.typical_norm)
    return costs / cost, sigma, 2 * cost if problem.is_squared else np.inf


def _verified(layout: Layout, problem: Problem, state: State, certificate: Certificate) -> Solution:
    """A copy of an optimal state. Its violation is the worse of w's, and that of the w which its multipliers give."""
    multipliers, residuals, plane = state.multipliers.copy(), state.residuals.copy(), state.plane.copy()
    spare = State(multipliers.copy(), residuals.copy(), plane.copy(), plane.copy())
    violation = max(certificate.violation, certify(layout, problem, spare, rebuild=True).violation)
    return Solution("Newton", True, 0, multipliers, certificate._replace(violation=violation), residuals, plane)


class _Rounds:
    """Minimises each round's smoothed loss. It iterates for the directions until that costs more than factoring."""

    def __init__(
        self, layout: Layout, problem: Problem, scales: Floats, state: State, work: Work, watch: Watcher
    ) -> None:
        self._layout, self._problem, self._scales, self._state = layout, problem, scales, state
        self._work, self._watch = work, watch
        count = len(problem.ids)
        self._near = NearRows(np.empty(count, np.int64), np.empty(count, np.int64), np.empty((LINES, count)))
        self._vectors = np.zeros((3, layout.width + 1))
        self._iterates = work.conjugate_iterations(count) >= MIN_ITERATIONS
        # w - Σ βᵢ·xᵢ is the gradient. One this short changes no score by more than a hundredth of what is allowed.
        self.tolerance = KKT_TOLERANCE / 100 / math.sqrt(layout.largest_norm or 1.0)
        self.steps, self.violation = 0, 2.0

    def run(self, sigma: float, reach: float) -> int:
        """Returns the steps taken."""
        rows, links, near, state = self._layout.rows, self._layout.links, self._near, self._state
        count = open_round(rows, links, self._problem, self._scales, state, sigma, reach, near, self._vectors[0])
        taken, is_done, slope = 0, False, -np.inf
        while not is_done and taken < MAX_STEPS:
            if (self._iterates or self._work.prefers_rows(0)) and self._find_direction(count, sigma):
                matrices, max_steps = NO_MATRICES, 1
            else:  # Where the rows' matrix may be the better one at the next step, that step is chosen afresh.
                matrices, max_steps = self._column_matrices, 1 if self._work.prefers_rows(0) else MAX_STEPS - taken
            limits = self.tolerance, slope, max_steps
            steps, is_done, slope = descend(rows, links, near, count, sigma, matrices, self._vectors, state, *limits)
            taken += steps
            self._watch(self.steps + taken, self.violation)
        if not is_done:
            table = near.table[:, :count]
            state.multipliers[near.places[:count]] = np.clip(table[TRIAL], table[LOWER], table[UPPER])
        self.steps += taken
        return taken

    def _find_direction(self, count: int, sigma: float) -> bool:
        """Returns False if that is left to the columns' matrix."""
        layout, near, (gradient, direction, _) = self._layout, self._near, self._vectors
        table = near.table[:, :count]
        band = np.flatnonzero((table[LOWER] < table[TRIAL]) & (table[TRIAL] < table[UPPER]))
        if not len(band):
            return True
        if self._iterates:
            most = self._work.conjugate_iterations(len(band))
            is_solved = solve_by_conjugate_gradients(
                layout.rows, layout.links, near, band, sigma, most, gradient, direction
            )
            self._iterates = is_solved or not self._work.can_factor
        if not self._iterates and self._work.prefers_rows(len(band)):
            solve_by_rows(layout.rows, near, band, sigma, *self._row_matrices, gradient, direction)
            return True
        return self._iterates

    @cached_property
    def _column_matrices(self) -> tuple[Floats, Floats, Floats]:
        size = self._layout.width + 1
        return new_matrix(size, size), new_matrix(size, size), new_matrix(size, PANEL_ROWS)

    @cached_property
    def _row_matrices(self) -> tuple[Floats, Floats]:
        ids, layout = self._problem.ids, self._layout
        matrix: Any = as_matrix(layout.rows, layout.width)
        matrix = matrix if len(ids) == layout.count else matrix[ids]
        if 15 * matrix.size > len(ids) * layout.width:  # BLAS is that much quicker than a sparse product.
            matrix = dense(matrix)
        return np.ascontiguousarray(dense(matrix @ matrix.T)), new_matrix(len(ids), len(ids))
