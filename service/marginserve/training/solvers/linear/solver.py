"""The linear SVM: lay the rows out once, for any number of problems on them."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Matrix, dense
from marginserve.training.solvers.batch import Batch
from marginserve.training.solvers.compacting import without_empty_columns
from marginserve.training.solvers.linear.layout import Layout
from marginserve.training.solvers.linear.links import find_links
from marginserve.training.solvers.linear.methods import Weights, solve_batch
from marginserve.training.solvers.recentring import differences, medians_and_ranges, sample_rows, sparse_origin
from marginserve.training.solvers.rows import Rows, as_matrix, as_rows

DENSE_FROM = 0.3  # The share of the cells with a value, from which dense rows are the quicker.


class LinearSolver:
    def __init__(self, vectors: Matrix, memory: int, status: Any, links: Floats | None = None) -> None:
        """Each problem may use `memory` bytes for its matrices. With `links`, the columns are differences already."""
        self._memory, self._status = memory, status
        count, width = vectors.shape
        if links is not None:
            rows, self._origin, self._columns = as_rows(vectors), np.zeros(width), np.arange(width)
        elif isinstance(vectors, np.ndarray):
            (rows, self._origin, links), self._columns = _simplest_form(vectors), np.arange(width)
        else:
            rows, self._columns = without_empty_columns(vectors)
            rows, self._origin, links = _simplest_sparse_form(rows, count, len(self._columns))
        self._layout = Layout.of(rows, count, links)

    def solve(self, batch: Batch, max_dual: float | None = None) -> Weights:
        """Past the dual objective `max_dual`, a hard margin is impossible."""
        layout, ids, count = self._layout, batch.problems.ids, len(batch.results)
        if max_dual is None:
            max_dual = self._max_dual() if batch.problems.is_hard else np.inf
        # A pair's sparse rows leave most columns empty.
        should_narrow = len(ids) < count * len(layout.norms) and not layout.rows.dense_width and not layout.is_linked
        room = count * len(layout.links)
        if should_narrow:
            room = min(room, count + int((layout.rows.starts[1:].take(ids) - layout.rows.starts.take(ids)).sum()))
        weights = Weights(np.zeros(count, np.int64), np.empty(room, np.int64), np.empty(room))
        end = solve_batch(layout, self._origin, batch, should_narrow, self._memory, max_dual, self._status, weights)
        return Weights(weights.sizes, self._columns.take(weights.columns[:end]), weights.values[:end].copy())

    def _max_dual(self) -> float:
        """Any dual objective D proves that the margin is at most 1/√(2D).

        One under 1e-7 of the narrowest column's reach is rounding, not a gap between the classes.
        """
        rows = self._layout.rows
        if rows.dense_width:
            reach = np.abs(rows.values).reshape(-1, rows.dense_width).max(axis=0)
        else:
            reach = np.zeros(len(self._layout.links))
            np.maximum.at(reach, rows.columns, np.abs(rows.values))
        return float(0.5e14 / reach[reach > 0].min() ** 2) if reach.any() else 0.0


def _simplest_form(vectors: Floats) -> tuple[Rows, Floats, Floats]:
    """The rows with as few values as a new origin or links can leave; that origin; and those links."""
    (count, width), (origin, ranges) = vectors.shape, medians_and_ranges(vectors)
    zeros = np.zeros(width)
    if width > 32:
        sample = sample_rows(vectors)
        filled = np.count_nonzero(sample != origin) / sample.size
        if count > width and filled < 0.9 and (links := find_links(sample, origin)).any():
            return differences(as_rows(vectors), count, zeros, links), zeros, links
        if filled < DENSE_FROM:
            return differences(as_rows(vectors), count, origin), origin, zeros
    if np.count_nonzero(np.abs(origin) > ranges / 4):
        return as_rows(vectors - origin), origin, zeros
    return as_rows(vectors), zeros, zeros  # Centred enough already, which saves a copy.


def _simplest_sparse_form(rows: Rows, count: int, width: int) -> tuple[Rows, Floats, Floats]:
    if len(rows.values) > DENSE_FROM * count * width:
        return _simplest_form(dense(as_matrix(rows, width)))
    origin = sparse_origin(rows, width)
    return differences(rows, count, origin) if np.count_nonzero(origin) else rows, origin, np.zeros(width)
