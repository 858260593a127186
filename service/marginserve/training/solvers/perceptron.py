"""The perceptron: on a mistake, w += lr·(y - ŷ)·x and b += lr·(y - ŷ), where ŷ is +1 if w·x + b >= 0.

A `plane` is w followed by b. It starts from a standard normal draw, except in the columns that none of its rows
fills: training could never change those weights, so they are 0 and take no room.
A `lag` adds up each update times the visits before it. It gives the mean plane without a pass over w for each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import MAX_DENSE_CELLS, Floats, Ints, Mask, Matrix
from marginserve.errors import FitError
from marginserve.training.solvers.jit import compiled, inlined
from marginserve.training.solvers.rows import Rows, add_row, entries


class Lesson(NamedTuple):
    """What a perceptron learns from."""

    rows: Rows
    labels: Ints
    rates: Floats  # Each row's learning rate.
    filled: Mask  # (classes, columns + 1): where a class has a value (in dense rows, not 0). The last is the bias.
    averaged: bool


class Perceptrons(ABC):
    """All boundaries of one model. The seed decides their start and each epoch's order of rows."""

    def __init__(self, boundary_count: int) -> None:
        self.mistakes = np.full(boundary_count, -1)  # In each one's last epoch. One that made none has stopped.
        self.epochs = np.zeros(boundary_count, dtype=np.int64)

    @abstractmethod
    def jobs(self, epochs: int) -> list[Callable[[], None]]:
        """Work for one thread each, which together runs this many more epochs."""

    @abstractmethod
    def planes(self) -> tuple[Matrix, Floats]:
        """The weights, with the shape (columns, boundaries), and the biases.

        If averaged, a plane is the mean over all visits until one is found that makes no mistake.
        """

    @abstractmethod
    def norms_and_margins(self) -> tuple[Floats, Floats]:
        """For each pair of classes: ‖w‖, and min y·z/‖w‖ over its rows, or 0 if one is on the wrong side."""


def check_weight_count(count: int, remedy: str) -> None:
    if count > MAX_DENSE_CELLS:
        raise FitError(
            f"A perceptron for these classes and columns would need {count:,} weights, and the limit is "
            f"{MAX_DENSE_CELLS:,}. {remedy}"
        )


def margins_from(least_scores: Floats, norms: Floats) -> Floats:
    has_margin = (least_scores > 0) & (norms > 0)
    return np.divide(least_scores, norms, out=np.zeros(len(norms)), where=has_margin)


@compiled
def mark_filled(rows: Rows, labels: Ints, filled: Mask, is_full: Mask) -> None:
    """`is_full` starts as False for each class, and spares the reading of dense rows that can add nothing."""
    for row in range(len(labels)):
        marks = filled[labels[row]]
        columns, values = entries(rows, row)
        if not rows.dense_width:
            for column in columns:
                marks[column] = True
        elif not is_full[labels[row]]:
            count = 0
            for column in range(len(values)):
                marks[column] |= values[column] != 0
                count += marks[column]
            is_full[labels[row]] = count == len(values)


@inlined
def correct(rows: Rows, row: int, step: float, visits: int, plane: Floats, lag: Floats) -> None:
    """`lag` is empty unless the perceptron is averaged."""
    add_row(rows, row, step, plane)
    plane[-1] += step
    if len(lag):
        add_row(rows, row, step * visits, lag)
        lag[-1] += step * visits
