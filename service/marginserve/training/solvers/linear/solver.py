"""The linear SVM: lay the rows out once, and give each problem to the solver that should cost least."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix
from marginserve.training.solvers.compacting import without_empty_columns
from marginserve.training.solvers.linear import coordinate_descent, newton
from marginserve.training.solvers.linear.layout import Layout, State
from marginserve.training.solvers.linear.links import find_links, plain_weights
from marginserve.training.solvers.linear.work import Work
from marginserve.training.solvers.problem import Problem, Solution, Watcher
from marginserve.training.solvers.recentring import recentred_sparse, sample_rows, typical_row
from marginserve.training.solvers.rows import as_rows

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
        self._memory, self._origin = memory, np.zeros(0)
        columns = np.arange(0 if links is None and not isinstance(vectors, np.ndarray) else vectors.shape[1])
        if links is None:
            if not isinstance(vectors, np.ndarray):
                vectors, columns = without_empty_columns(vectors)
                if vectors.size > DENSE_FROM * vectors.shape[0] * vectors.shape[1]:
                    vectors = vectors.toarray()
            vectors, origin, links = _simplest_form(vectors)
            self._moved, self._origin = columns[origin != 0], origin[origin != 0]
        self._layout = Layout(as_rows(vectors), vectors.shape[0], links, columns)
        self._layout.norms  # noqa: B018 - Before the threads share it.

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
        return self._in_given_columns(layout, solution)

    def _in_given_columns(self, layout: Layout, solution: Solution) -> tuple[Solution, Weights]:
        assert solution.plane is not None
        certificate, stretch = solution.certificate, solution.certificate.stretch
        weights, bias = solution.plane[:-1], certificate.bias
        if layout.is_linked:
            weights = plain_weights(layout.links, weights)
        if self._origin.size:
            places = np.minimum(layout.columns.searchsorted(self._moved), layout.width - 1)
            bias -= float(weights[places] @ (self._origin * (layout.columns[places] == self._moved)))
        certificate = certificate._replace(
            bias=bias * stretch,
            norm_squared=certificate.norm_squared * stretch**2,
            violation=certificate.stretched_violation,
        )
        solution = replace(solution, multipliers=solution.multipliers * stretch, certificate=certificate)
        used = np.flatnonzero(weights)
        return solution, Weights(layout.columns[used], weights[used] * stretch)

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


def _simplest_form(vectors: Matrix) -> tuple[Matrix, Floats, Floats]:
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
        return vectors - origin, origin, zeros
    return vectors, zeros, zeros  # Centred enough already, which saves a copy.
