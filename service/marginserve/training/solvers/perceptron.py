"""The perceptron: on a mistake, w += lr·(y - ŷ)·x and b += lr·(y - ŷ), where ŷ is +1 if w·x + b >= 0.

The vector `plane` is w followed by b.
"""

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import RandomState, compiled, shuffle
from marginserve.training.solvers.rows import Rows, add_row, dot, inner_product, prefetch_row


class Perceptron:
    """One pair of classes. The seed decides the standard normal start and each epoch's order of rows."""

    def __init__(
        self, rows: Rows, width: int, ids: Ints, signs: Floats, averaged: bool, random: np.random.Generator
    ) -> None:
        self._rows = rows
        self._order = 2 * ids + (signs > 0)  # The class travels with the row, to be read in one access.
        self._plane = random.standard_normal(width + 1)
        self._random_state = random.bit_generator.random_raw(1)
        # Each update times the visits before it. This gives the average without a pass over w per row.
        self._lag = np.zeros(width + 1 if averaged else 0)
        self._visits = 0
        self.mistakes: int | None = None  # In the last epoch.

    def run_epoch(self, negative_rate: float, positive_rate: float) -> None:
        if self.mistakes != 0:
            rates = (negative_rate, positive_rate)
            self.mistakes = _epoch(
                self._rows, self._order, rates, self._plane, self._lag, self._visits, self._random_state
            )
            self._visits += len(self._order)

    @property
    def plane(self) -> Floats:
        """The mean over all visits, if averaged, until a plane is found that makes no mistake."""
        if self._lag.size and self.mistakes:
            return self._plane - self._lag / self._visits
        return self._plane

    def margin(self) -> float:
        """min y·z/‖w‖ over the training rows, or 0 if one is on the wrong side."""
        return _margin(self._rows, self._order, self.plane)


@compiled
def _epoch(
    rows: Rows, order: Ints, rates: tuple[float, float], plane: Floats, lag: Floats, visits: int, state: RandomState
) -> int:
    shuffle(order, len(order), state)
    mistakes = 0
    for at in range(len(order)):
        prefetch_row(rows, order[min(at + 8, len(order) - 1)] >> 1)
        row, is_positive = order[at] >> 1, order[at] & 1
        if (dot(rows, row, plane) + plane[-1] >= 0) != is_positive:
            mistakes += 1
            step = 2 * rates[1] if is_positive else -2 * rates[0]
            add_row(rows, row, step, plane)
            plane[-1] += step
            if len(lag):
                add_row(rows, row, step * (visits + at), lag)
                lag[-1] += step * (visits + at)
    return mistakes


@compiled
def _margin(rows: Rows, order: Ints, plane: Floats) -> float:
    least = np.inf
    for entry in order:
        score = dot(rows, entry >> 1, plane) + plane[-1]
        least = min(least, score if entry & 1 else -score)
        if least <= 0:
            return 0.0
    norm = np.sqrt(inner_product(plane[:-1], plane[:-1]))
    return float(least / norm)
