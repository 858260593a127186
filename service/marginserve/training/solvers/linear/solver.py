"""The linear SVM: lay the rows out once, and give each problem to the solver that should cost least."""

from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix
from marginserve.training.solvers.compacting import without_empty_columns
from marginserve.training.solvers.linear import coordinate_descent, newton
from marginserve.training.solvers.linear.layout import Layout, State
from marginserve.training.solvers.linear.links import find_links, plain_weights
from marginserve.training.solvers.linear.rounding import summing_error
from marginserve.training.solvers.linear.work import Work
from marginserve.training.solvers.problem import Certificate, Problem, Solution, Watcher, stretched_violation
from marginserve.training.solvers.recentring import recentred_sparse, sample_rows, typical_row
from marginserve.training.solvers.rows import Rows, as_rows

DENSE_FROM = 0.3  # The share of the cells with a value, from which dense rows are the quicker.
# Coordinate descent is tried only if Newton's method would cost more passes than it needs on easy rows.
EASY_PASSES = {"hinge": 100, "squared": 40}


class Weights(NamedTuple):
    """w, over some of the columns. It is 0 on the others."""

    columns: Ints
    values: Floats


class LinearSolver:
    """Prepares the rows once, for any number of problems on them."""

    def __init__(self, vectors: Matrix, memory: int, links: Floats | None = None) -> None:
        """Each problem may use `memory` bytes for its matrices. With `links`, the columns are differences already."""
        self._memory, self._origin = memory, None
        if links is None and not isinstance(vectors, np.ndarray):
            vectors, self._columns = without_empty_columns(vectors)
            if vectors.size > DENSE_FROM * vectors.shape[0] * vectors.shape[1]:
                vectors = vectors.toarray()
        else:
            self._columns = np.arange(vectors.shape[1])
        if links is None:
            rows, origin, links = _simplest_form(vectors)
            self._origin = origin if np.count_nonzero(origin) else None
        else:
            rows = as_rows(vectors)
        self._layout = Layout(rows, vectors.shape[0], links, np.arange(vectors.shape[1]))

    def solve(
        self, problem: Problem, watch: Watcher, start: Solution | None = None, max_dual: float | None = None
    ) -> tuple[Solution, Weights]:
        """`start` solves it with a smaller C. Past the dual objective `max_dual`, a hard margin is impossible."""
        layout = self._layout
        if max_dual is None:
            max_dual = self._max_dual() if problem.is_hard else np.inf
        if len(problem.ids) < layout.count and not layout.rows.dense_width and not layout.is_linked:
            layout, problem = layout.part(problem.ids), problem._replace(ids=np.arange(len(problem.ids)))
        work, state = Work(layout, problem, self._memory), State.starting(layout, problem, start)
        solution = None
        if not layout.is_linked and work.descent_passes > EASY_PASSES["squared" if problem.is_squared else "hinge"]:
            solution = coordinate_descent.solve(layout, problem, state, work.descent_passes, watch, max_dual)
        if solution is None or (not solution.converged and solution.certificate.dual < max_dual):
            solution = newton.solve(layout, problem, state, work, watch, max_dual)
        return self._in_given_columns(layout, solution, summing_error(layout, problem, solution))

    def _in_given_columns(self, layout: Layout, solution: Solution, rounding: float) -> tuple[Solution, Weights]:
        assert solution.plane is not None
        certificate, weights, shift = solution.certificate, solution.plane[:-1], 0.0
        if layout.is_linked:
            weights = plain_weights(layout.links, weights)
        if self._origin is not None:
            shift = float(np.einsum("i,i", weights, self._origin[layout.columns]))  # Not BLAS, which has threads.
        bias, _, primal, dual, norm_squared, imbalance, stretch = certificate
        violation, multipliers = max(stretched_violation(certificate), rounding), solution.multipliers
        if stretch != 1:
            weights, multipliers, norm_squared = weights * stretch, multipliers * stretch, norm_squared * stretch**2
        certificate = Certificate((bias - shift) * stretch, violation, primal, dual, norm_squared, imbalance, stretch)
        used = (weights != 0).nonzero()[0]
        solution = solution._replace(multipliers=multipliers, certificate=certificate)
        return solution, Weights(self._columns[layout.columns[used]], weights[used])

    def _max_dual(self) -> float:
        """Any dual objective D proves that the margin is at most 1/√(2D).

        One under 1e-7 of the narrowest column's reach is rounding, not a gap between the classes.
        """
        rows = self._layout.rows
        if rows.dense_width:
            reach = np.abs(rows.values).reshape(-1, rows.dense_width).max(axis=0)
        else:
            reach = np.zeros(self._layout.width)
            np.maximum.at(reach, rows.columns, np.abs(rows.values))
        return float(0.5e14 / reach[reach > 0].min() ** 2) if reach.any() else 0.0


def _simplest_form(vectors: Matrix) -> tuple[Rows, Floats, Floats]:
    """The rows with as few values as a new origin or links can leave; that origin; and those links."""
    origin, filled = typical_row(vectors)
    width = vectors.shape[1]
    zeros = np.zeros(width)
    if not isinstance(vectors, np.ndarray):
        return recentred_sparse(vectors, origin), origin, zeros
    sample = sample_rows(vectors)
    if width > 32 and len(vectors) > width and filled < 0.9 and (links := find_links(sample, origin)).any():
        return recentred_sparse(vectors, zeros, links), zeros, links
    if width > 32 and filled < DENSE_FROM:
        return recentred_sparse(vectors, origin), origin, zeros
    if (np.abs(origin) > np.ptp(sample, axis=0) / 4).any():
        return as_rows(vectors - origin), origin, zeros
    return as_rows(vectors), zeros, zeros  # Centred enough already, which saves a copy.
