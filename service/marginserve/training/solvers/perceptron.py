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
from marginserve.training.solvers.jit import inlined, unsigned, without_allocating
from marginserve.training.solvers.rows import Rows, add_row, span


class Lesson(NamedTuple):
    """What a perceptron learns from."""

    rows: Rows
    labels: Ints
    rates: Floats  # Each class's learning rate.
    row_weights: Floats  # They multiply the rates. Empty if all are 1, which spares each mistake a fetch from memory.
    filled: Mask  # (classes, columns + 1): where a class has a value (in dense rows, not 0). The last is the bias.
    averaged: bool
    only_ones: bool  # The rows are sparse, and store no other value.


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


def find_filled(rows: Rows, labels: Ints, class_count: int, width: int) -> Mask:
    """A lesson's `filled`. Two classes share one plane, so the first may stand for both, which is quicker to find."""
    filled = np.zeros((class_count, width + 1), dtype=bool)
    if class_count == 2 and not rows.dense_width:
        _mark_columns(rows, filled[0])
    else:
        _mark_filled(rows, labels, filled)
    filled[:, -1] = True
    return filled


@without_allocating
def _mark_columns(rows: Rows, marks: Mask) -> None:
    for at in range(rows.starts[-1]):
        marks[rows.columns[at]] = True


@without_allocating
def _mark_filled(rows: Rows, labels: Ints, filled: Mask) -> None:
    """A class's last mark is set once all its others are, so that its later dense rows need not be read."""
    for row in range(len(labels)):
        marks = filled[labels[row]]
        start, stop = span(rows, row)
        if not rows.dense_width:
            for at in range(start, stop):
                marks[rows.columns[at]] = True
        elif not marks[-1]:
            is_full = True
            for column in range(unsigned(rows.dense_width)):
                marks[column] |= rows.values[start + column] != 0
                is_full &= marks[column]
            marks[-1] = is_full


@inlined
def correct(lesson: Lesson, row: int, step: float, visits: int, plane: Floats, lag: Floats) -> None:
    """`step` is before the row's weight. `lag` is empty unless the perceptron is averaged."""
    if len(lesson.row_weights):
        step *= lesson.row_weights[row]
    add_row(lesson.rows, row, step, plane)
    plane[-1] += step
    if len(lag):
        add_row(lesson.rows, row, step * visits, lag)
        lag[-1] += step * visits
