"""A perceptron for each pair of classes.

The planes of all pairs are kept as sparse rows, with a weight for each column that the pair's rows fill.
A pair spreads its plane out in a scratch vector for as long as it trains.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Ints, Mask, Matrix, sparse
from marginserve.training.solvers.jit import (
    RandomState,
    inlined,
    inner,
    prefetch,
    shuffle,
    unsigned,
    without_allocating,
)
from marginserve.training.solvers.perceptron import Lesson, Perceptrons, check_weight_count, correct, margins_from
from marginserve.training.solvers.rows import (
    Rows,
    add_row,
    as_rows,
    dot,
    inner_product,
    prefetch_row,
    prefetch_weights,
    sparse_dot,
)


class Layout(NamedTuple):
    """Where each pair's rows and weights are."""

    classes: Ints  # (pairs, 2)
    visit_starts: Ints
    visits: Ints  # 2·row + 1 for a row of the pair's first class, else 2·row: one access reads both.
    weight_starts: Ints
    columns: NDArray[np.uint32]  # Each pair's last is that of the bias.


class State(NamedTuple):
    weights: Floats
    lags: Floats
    finals: Floats  # What the model gets. Without averaging, this is `weights` itself.
    random_states: RandomState  # This and the following have an entry for each pair.
    epochs: Ints
    mistakes: Ints
    least_scores: Floats  # min y·z in the last epoch, if it made no mistake.


class PairPerceptrons(Perceptrons):
    def __init__(self, lesson: Lesson, random: np.random.Generator, thread_count: int) -> None:
        class_count, self._plane_size = lesson.filled.shape
        count = class_count * (class_count - 1) // 2
        super().__init__(count)
        self._lesson, self._thread_count = lesson, thread_count
        self._layout = _lay_out(lesson, count)
        weights = random.standard_normal(len(self._layout.columns))
        lags, finals = (np.zeros_like(weights), weights.copy()) if lesson.averaged else (np.zeros(0), weights)
        random_states = random.bit_generator.random_raw(count)
        self._state = State(weights, lags, finals, random_states, self.epochs, self.mistakes, np.zeros(count))

    def jobs(self, epochs: int) -> list[Callable[[], None]]:
        learning, step = self.mistakes.nonzero()[0], self._thread_count
        return [partial(self._train, learning[at::step].copy(), epochs) for at in range(min(step, len(learning)))]

    def planes(self) -> tuple[Matrix, Floats]:
        finals, count = self._state.finals, len(self.mistakes)
        bias = finals[self._layout.weight_starts[1:] - 1]
        if count * self._plane_size <= 4 * len(finals):
            return self._dense_planes(np.arange(count))[:, :-1].T, bias
        columns, starts = self._layout.columns.view(np.int32), self._layout.weight_starts.astype(np.int32)
        return cast("Matrix", sparse((finals, columns, starts), (count, self._plane_size))[:, :-1].T), bias

    def scores(self, pairs: Ints, columns: Matrix) -> Floats:
        """z, with the shape (pairs, rows). `columns` is the rows transposed, with a line of ones for the bias."""
        if isinstance(columns, np.ndarray):
            return self._dense_planes(pairs) @ columns
        scores = np.zeros((len(pairs), columns.shape[1]))
        _score_columns(as_rows(columns), self._layout, self._state.finals, pairs, scores)
        return scores

    def norms_and_margins(self) -> tuple[Floats, Floats]:
        norms, least = np.empty(len(self.mistakes)), self._state.least_scores.copy()
        _measure(self._lesson.rows, self._layout, self._state, np.zeros(self._plane_size), norms, least)
        return norms, margins_from(least, norms)

    def _train(self, pairs: Ints, epochs: int) -> None:
        plane, lag = np.zeros(self._plane_size), np.zeros(self._plane_size * self._lesson.averaged)
        _train(self._lesson, self._layout, self._state, plane, lag, pairs, epochs)

    def _dense_planes(self, pairs: Ints) -> Floats:
        table = np.zeros((len(pairs), self._plane_size))
        _spread_all(self._layout, self._state.finals, pairs, table)
        return table


def _lay_out(lesson: Lesson, count: int) -> Layout:
    classes, starts = np.empty((count, 2), np.int64), np.zeros((2, count + 1), np.int64)
    _count_by_pair(lesson.labels, lesson.filled, np.zeros(len(lesson.filled), np.int64), classes, starts)
    check_weight_count(int(starts[1, -1]), "Use --multiclass rest.")
    layout = Layout(
        classes, starts[0], np.empty(starts[0, -1], np.int64), starts[1], np.empty(starts[1, -1], np.uint32)
    )
    _list_by_pair(lesson, layout, np.empty((len(lesson.filled),) * 2, np.int64))
    return layout


@without_allocating
def _count_by_pair(labels: Ints, filled: Mask, sizes: Ints, classes: Ints, starts: Ints) -> None:
    """Name each pair's classes, and add up its rows in starts[0] and its columns in starts[1]."""
    for row in range(len(labels)):
        sizes[labels[row]] += 1
    pair = 0
    for first in range(len(sizes)):
        for second in range(first + 1, len(sizes)):
            width = 0
            for column in range(filled.shape[1]):
                width += filled[first, column] | filled[second, column]
            classes[pair, 0], classes[pair, 1] = first, second
            starts[0, pair + 1] = starts[0, pair] + sizes[first] + sizes[second]
            starts[1, pair + 1] = starts[1, pair] + width
            pair += 1


@without_allocating
def _list_by_pair(lesson: Lesson, layout: Layout, places: Ints) -> None:
    """List in ascending order the columns that either class fills, and the rows of both."""
    end = unsigned(0)
    for pair in range(len(layout.classes)):
        first, second = layout.classes[pair, 0], layout.classes[pair, 1]
        places[first, second] = layout.visit_starts[pair]  # Where the pair's next row goes.
        for column in range(lesson.filled.shape[1]):
            layout.columns[end] = column  # The next one overwrites it, unless it is filled. The last always is.
            end += unsigned(lesson.filled[first, column] | lesson.filled[second, column])
    if len(layout.classes) == 1:  # Every row is the one pair's, and this loop vectorises.
        for row in range(len(lesson.labels)):
            layout.visits[row] = 2 * row + (lesson.labels[row] == 0)
        return
    for row in range(len(lesson.labels)):
        own = lesson.labels[row]
        for place in range(len(places) - 1):
            other = place + (place >= own)
            first, second = min(own, other), max(own, other)
            layout.visits[places[first, second]] = 2 * row + (own == first)
            places[first, second] += 1


@without_allocating
def _train(lesson: Lesson, layout: Layout, state: State, plane: Floats, lag: Floats, pairs: Ints, epochs: int) -> None:
    # A pair runs all its epochs at once, while its rows are in the cache.
    for pair in pairs:
        visits = layout.visits[layout.visit_starts[pair] : layout.visit_starts[pair + 1]]
        steps = -2 * lesson.rates[layout.classes[pair, 1]], 2 * lesson.rates[layout.classes[pair, 0]]
        _spread(layout, pair, state.weights, plane)
        if len(lag):
            _spread(layout, pair, state.lags, lag)
        for _ in range(epochs):
            shuffle(visits, len(visits), state.random_states[pair : pair + 1])
            done = state.epochs[pair] * len(visits)
            state.mistakes[pair], state.least_scores[pair] = _epoch(lesson, steps, visits, plane, lag, done)
            state.epochs[pair] += 1
            if not state.mistakes[pair]:
                break
        share = 1 / (state.epochs[pair] * len(visits)) if state.mistakes[pair] else 0.0
        for at in _weight_places(layout, pair):
            state.weights[at] = plane[layout.columns[at]]
            if len(lag):
                state.lags[at] = lag[layout.columns[at]]
                state.finals[at] = state.weights[at] - share * state.lags[at]


@inner
def _epoch(
    lesson: Lesson, steps: tuple[float, float], visits: Ints, plane: Floats, lag: Floats, done: int
) -> tuple[int, float]:
    """Returns the mistakes, and the least |z| of the other rows. `steps` are for a negative and a positive row."""
    # Each call is compiled to a loop of its own, with no branch on the kind of rows.
    if lesson.rows.dense_width:
        return _visit_rows(lesson, steps, visits, plane, lag, done, False)
    if lesson.only_ones:
        return _visit_rows(lesson, steps, visits, plane, lag, done, True)
    return _visit_rows(lesson, steps, visits, plane, lag, done, False)


@inlined
def _visit_rows(
    lesson: Lesson, steps: tuple[float, float], visits: Ints, plane: Floats, lag: Floats, done: int, only_ones: bool
) -> tuple[int, float]:
    rows, mistakes, least = lesson.rows, 0, np.inf
    for at in range(len(visits)):
        if not rows.dense_width:
            prefetch(rows.starts, visits[min(at + 16, len(visits) - 1)] >> 1)
        prefetch_row(rows, visits[min(at + 8, len(visits) - 1)] >> 1, not only_ones)
        prefetch_weights(rows, visits[min(at + 2, len(visits) - 1)] >> 1, plane)
        row, is_positive = visits[at] >> 1, visits[at] & 1
        score = (sparse_dot(rows, row, plane, True) if only_ones else dot(rows, row, plane)) + plane[-1]
        if (score >= 0) != is_positive:
            mistakes += 1
            correct(lesson, row, steps[1] if is_positive else steps[0], done + at, plane, lag)
        else:
            least = abs(score) if abs(score) < least else least
    return mistakes, least


@without_allocating
def _measure(rows: Rows, layout: Layout, state: State, plane: Floats, norms: Floats, least: Floats) -> None:
    for pair in range(len(norms)):
        own = state.finals[layout.weight_starts[pair] : layout.weight_starts[pair + 1] - 1]
        norms[pair] = np.sqrt(inner_product(own, own))
        if state.mistakes[pair]:  # Otherwise its last epoch has scored every row with the final plane.
            _spread(layout, pair, state.finals, plane)
            least[pair] = np.inf
            for visit in layout.visits[layout.visit_starts[pair] : layout.visit_starts[pair + 1]]:
                least[pair] = min(least[pair], (2 * (visit & 1) - 1) * (dot(rows, visit >> 1, plane) + plane[-1]))
                if least[pair] <= 0:
                    break


@without_allocating
def _score_columns(columns: Rows, layout: Layout, weights: Floats, pairs: Ints, scores: Floats) -> None:
    for line in range(len(pairs)):
        own = scores[line]
        for at in _weight_places(layout, pairs[line]):
            add_row(columns, layout.columns[at], weights[at], own)


@without_allocating
def _spread_all(layout: Layout, weights: Floats, pairs: Ints, planes: Floats) -> None:
    for at in range(len(pairs)):
        _spread(layout, pairs[at], weights, planes[at])


@inlined
def _spread(layout: Layout, pair: int, weights: Floats, plane: Floats) -> None:
    for at in _weight_places(layout, pair):
        plane[layout.columns[at]] = weights[at]


@inlined
def _weight_places(layout: Layout, pair: int) -> range:
    return range(np.uint64(layout.weight_starts[pair]), np.uint64(layout.weight_starts[pair + 1]))
