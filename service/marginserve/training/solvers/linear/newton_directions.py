"""Newton steps on a large problem, where each direction is found in the way that should cost least."""

from functools import cached_property
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.linear.cholesky import new_matrix
from marginserve.training.solvers.linear.layout import Layout, State
from marginserve.training.solvers.linear.near_rows import LOWER, TRIAL, UPPER, NearRows
from marginserve.training.solvers.linear.newton_steps import descend
from marginserve.training.solvers.linear.newton_system import (
    column_matrices,
    dense_products,
    solve_by_conjugate_gradients,
    solve_by_rows,
)
from marginserve.training.solvers.linear.work import Work
from marginserve.training.solvers.problem import Problem, Watcher
from marginserve.training.solvers.rows import as_matrix

NO_MATRICES = (np.empty((0, 0)),) * 3


class Directions:
    """Iterates for the directions until one costs more than factoring would, and factors from then on."""

    def __init__(self, layout: Layout, problem: Problem, state: State, work: Work, watch: Watcher) -> None:
        self._layout, self._ids, self._state, self._work, self._watch = layout, problem.ids, state, work, watch
        self._iterates, self._steps = work.should_iterate, 0

    def descend(
        self, near: NearRows, count: int, sigma: float, vectors: Floats, tolerance: float, violation: float
    ) -> int:
        """Minimise one round's loss. Returns the steps taken."""
        rows, links = self._layout.rows, self._layout.links
        taken, is_done, slope = 0, False, -np.inf
        while not is_done:
            matrices = NO_MATRICES if self._find(near, count, sigma, vectors[0], vectors[1]) else self._column_matrices
            arguments = matrices, vectors, self._state, tolerance, slope, taken + 1
            taken, is_done, slope = descend(rows, links, near, count, sigma, *arguments)
            self._steps += 1
            self._watch(self._steps, violation)
        return taken

    def _find(self, near: NearRows, count: int, sigma: float, gradient: Floats, direction: Floats) -> bool:
        """Returns False if it leaves the direction to the columns' matrix."""
        layout, work = self._layout, self._work
        if not self._iterates and not work.prefers_rows(0):
            return False
        table = near.table[:, :count]
        band = ((table[LOWER] < table[TRIAL]) & (table[TRIAL] < table[UPPER])).nonzero()[0]
        if not len(band):  # No system needs solving.
            return True
        if self._iterates:
            most = work.conjugate_iterations(len(band))
            is_solved = solve_by_conjugate_gradients(
                layout.rows, layout.links, near, band, sigma, most, gradient, direction
            )
            self._iterates = is_solved or not work.can_factor
        if not self._iterates and work.prefers_rows(len(band)):
            solve_by_rows(layout.rows, near, band, sigma, *self._row_matrices, gradient, direction)
            return True
        return self._iterates

    @cached_property
    def _column_matrices(self) -> tuple[Floats, Floats, Floats]:
        return column_matrices(self._layout.width + 1)

    @cached_property
    def _row_matrices(self) -> tuple[Floats, Floats]:
        layout, count = self._layout, len(self._ids)
        if self._work.has_full_rows:
            products = new_matrix(count, count)
            dense_products(layout.rows, self._ids, new_matrix(count, layout.width), products)
        else:
            matrix: Any = as_matrix(layout.rows, layout.width)
            products = (matrix @ matrix.T).toarray(order="C")
        return products, new_matrix(count, count)
