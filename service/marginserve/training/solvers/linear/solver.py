"""The linear SVM: lay the rows out once, for any number of problems on them."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Matrix
from marginserve.training.solvers.batch import Batch
from marginserve.training.solvers.compacting import without_empty_columns
from marginserve.training.solvers.linear.layout import Layout
from marginserve.training.solvers.linear.links import find_links
from marginserve.training.solvers.linear.methods import Weights, solve_batch
from marginserve.training.solvers.recentring import recentred_sparse, sample_rows, typical_row
from marginserve.training.solvers.rows import Rows, as_rows

DENSE_FROM = 0.3  # The share of the cells with a value, from which dense rows are the quicker.


class LinearSolver:
    def __init__(self, vectors: Matrix, memory: int, status: Any, links: Floats | None = None) -> None:
        """Each problem may use `memory` bytes for its matrices. With `links`, the columns are differences already."""
        self._memory, self._status = memory, status
        if links is None and not isinstance(vectors, np.ndarray):
            vectors, self._columns = without_empty_columns(vectors)
            if vectors.size > DENSE_FROM * vectors.shape[0] * vectors.shape[1]:
                vectors = vectors.toarray()
        else:
            self._columns = np.arange(vectors.shape[1])
        if links is None:
            rows, self._origin, links = _simplest_form(vectors)
        else:
            rows, self._origin = as_rows(vectors), np.zeros(len(links))
        self._layout = Layout.of(rows, vectors.shape[0], links)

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
