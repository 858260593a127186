"""The linear SVM: choose the solver that suits the shape of the data."""

from dataclasses import replace

import numpy as np

from marginserve.core.matrix import Matrix, stored_values
from marginserve.training.solvers import coordinate_descent, newton
from marginserve.training.solvers.problem import Problem, Solution, Watcher
from marginserve.training.solvers.recentring import recentred_sparse, typical_row
from marginserve.training.solvers.rows import as_rows


class LinearSolver:
    """Prepares the rows once, for any number of problems on them."""

    def __init__(self, vectors: Matrix) -> None:
        self._width = vectors.shape[1]
        self._origin, filled = typical_row(vectors)
        if not isinstance(vectors, np.ndarray) or (filled < 0.3 and self._width > 32):
            vectors = recentred_sparse(vectors, self._origin)
        elif (np.abs(self._origin) > np.ptp(vectors[:: len(vectors) // 32 + 1], axis=0) / 4).any():
            vectors = vectors - self._origin
        else:  # Centred enough already, which saves a copy.
            self._origin = np.zeros(self._width)
        self._moved = np.flatnonzero(self._origin)
        self._vectors, self._rows = vectors, as_rows(vectors)

    def solve(self, problem: Problem, watch: Watcher, max_dual: float | None = None) -> Solution:
        """`max_dual` is the dual objective past which a hard margin counts as impossible."""
        width, count = self._width, len(problem.ids)
        if max_dual is None:
            max_dual = self._max_dual() if problem.is_hard else np.inf
        is_narrow = width <= 200 or width <= min(newton.MAX_CHOLESKY_WIDTH, count / 5)
        solution = None if is_narrow else coordinate_descent.solve(self._rows, width, problem, watch, max_dual)
        if solution is None or (not solution.converged and solution.certificate.dual < max_dual):
            solution = newton.solve(self._rows, width, problem, watch, max_dual)
        assert solution.weights is not None
        certificate, stretch = solution.certificate, solution.certificate.stretch
        bias = certificate.bias - float(solution.weights[self._moved] @ self._origin[self._moved])
        return replace(
            solution,
            weights=solution.weights * stretch,
            multipliers=solution.multipliers * stretch,
            certificate=certificate._replace(bias=bias * stretch, norm_squared=certificate.norm_squared * stretch**2),
        )

    def _max_dual(self) -> float:
        """Any dual objective D proves that the margin is at most 1/√(2D).

        One under 1e-7 of the narrowest column's reach is rounding, not a gap between the classes.
        """
        sizes = np.abs(stored_values(self._vectors))
        if isinstance(self._vectors, np.ndarray):
            reach = sizes.max(axis=0)
        else:
            reach = np.zeros(self._width)
            np.maximum.at(reach, self._vectors.indices, sizes)
        return float(0.5e14 / reach[reach > 0].min() ** 2) if reach.any() else 0.0
