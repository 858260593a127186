"""What each way of solving a linear problem should cost, in rough nanoseconds.

The choices between them rest on these counts and never on a clock, so the same rows always give the same model.
"""

import math

from marginserve.training.solvers.linear.layout import Layout
from marginserve.training.solvers.problem import Problem

MAX_ITERATIONS = 2000  # Of conjugate gradients, for one direction.
MIN_ITERATIONS = 30  # Where factoring costs fewer than this, iterating is not tried.
CALL = 20_000  # The Python round a step that is not all compiled.


class Work:
    def __init__(self, layout: Layout, problem: Problem, memory: int) -> None:
        count, width, is_dense = len(problem.ids), layout.width, bool(layout.rows.dense_width)
        values = len(layout.rows.values) / layout.count
        self._count, self._width, self._steps = count, width, 8 if problem.is_squared else 25
        self._usual_band = count if problem.is_squared else min(count, width) * 2 // 3
        self._per_row = 5 + values * (0.16 if is_dense else 0.5)  # One dot product, or one addition.
        # The matrices are made once and then kept up to date, so each step bears a share of that.
        of_columns = 1.5 * count * min(width * width / 30 + width, values * values / 2 + values)
        full_product, sparse_product = width / 30, 3 + 2 * values * values / width
        self.has_full_rows = is_dense or (full_product < sparse_product and 8 * count * width <= memory)
        of_rows = count * count * (full_product if self.has_full_rows else sparse_product)
        self._by_columns = of_columns / self._steps + _factoring(width) if 16 * width**2 <= memory else math.inf
        self._rows_share = (
            of_rows / self._steps + CALL if 16 * count**2 <= memory and not layout.is_linked else math.inf
        )
        self.can_factor = min(self._by_columns, self._rows_share) < math.inf

    @property
    def should_iterate(self) -> bool:
        return self.conjugate_iterations(self._count) >= MIN_ITERATIONS

    @property
    def is_small(self) -> bool:
        """Is the columns' matrix the best way at every step, and the whole fit too short to report on?"""
        step = self._by_columns + 3 * self._count * self._per_row
        return step < 2e6 and not self.prefers_rows(self._usual_band) and not self.should_iterate

    def prefers_rows(self, band: int) -> bool:
        """Is the band's own matrix cheaper to factor than the columns'?"""
        return self._rows_share + _factoring(band) < self._by_columns

    def conjugate_iterations(self, band: int) -> int:
        """How many cost as much as factoring does."""
        return int(min(self._direct(band) / (2 * band * self._per_row + 3 * self._width + CALL / 30), MAX_ITERATIONS))

    @property
    def descent_passes(self) -> float:
        """How many passes of coordinate descent cost as much as Newton's method would."""
        one_pass = CALL / 10 + self._count * (10 + 1.5 * self._per_row)
        return self._steps * (1 + min(self._direct(self._usual_band) / one_pass, 300))

    def _direct(self, band: int) -> float:
        return min(self._by_columns, self._rows_share + _factoring(band))


def _factoring(side: int) -> float:
    return side**3 / 100 + 2 * side * side
