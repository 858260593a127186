"""From encoded rows to the vectors that the solvers see: fill gaps, scale numbers, spread categories."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints, Mask, Matrix, all_finite, dense, entry_rows, sparse
from marginserve.core.schema import NamedSchema, Schema
from marginserve.errors import RowError, shorten

# With more one-hot columns than this, the vectors are sparse.
MAX_DENSE_CATEGORIES = 256


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Each array has one entry per feature. A number becomes (value - offset) / scale.

    A vector holds the numbers first, then one column per category.
    """

    schema: Schema
    fills: Floats | None = None  # NaN for a feature that may not have gaps.
    offsets: Floats | None = None
    scales: Floats | None = None

    def transform(self, rows: Matrix) -> Matrix:
        return self.vectorise(self.fill_gaps(rows))

    def vectorise(self, rows: Matrix) -> Matrix:
        """`transform` for rows that are known to be finite."""
        if self.offsets is not None:
            rows = dense(rows) - self.offsets
            if self.scales is not None:
                rows /= self.scales
        if isinstance(self.schema, NamedSchema) and self.schema.categorical:
            return self._spread_categories(dense(rows), self.schema.categorical)
        return rows

    def fill_gaps(self, rows: Matrix) -> Matrix:
        """Rows of finite numbers, or a RowError."""
        if not isinstance(rows, np.ndarray):
            if not all_finite(rows.data):
                raise RowError(int(entry_rows(rows)[~np.isfinite(rows.data)][0]), "a value is not finite.")
            return rows
        if self.fills is not None:
            rows = np.where(np.isnan(rows), self.fills, rows)
        if not all_finite(rows):
            row, column = np.argwhere(~np.isfinite(rows))[0].tolist()
            name = self.schema.names[column] if isinstance(self.schema, NamedSchema) else column
            gap = "has no value, and training had no gaps there to learn a substitute from"
            raise RowError(row, f"{shorten(name)} {gap if np.isnan(rows[row, column]) else 'is infinite'}.")
        return rows

    def fold_into(self, weights: Floats) -> Callable[[Matrix], Floats]:
        """`vectorise(rows) @ weights` for named features, with no division and no one-hot columns."""
        numeric, first_columns, _ = self._layout
        offsets, categorical = self.offsets, self.categorical
        folded = np.zeros((len(numeric), weights.shape[1]))
        folded[numeric] = weights[: numeric.sum()]
        if self.scales is not None:
            folded /= self.scales[:, None]
        # A line of zeros before each feature's categories is where the unseen code, -1, lands.
        table = np.insert(weights, first_columns, 0, axis=0)
        starts = first_columns + np.arange(1, len(first_columns) + 1)

        def scores(rows: Any) -> Floats:
            # Offsets are not folded: the difference of two large products would lose a timestamp's digits.
            result: Floats = (rows if offsets is None else rows - offsets) @ folded
            if len(categorical):
                places = rows.take(categorical, axis=1).astype(np.int64) + starts
                result += np.add.reduce(table.take(places, axis=0), axis=1)
            return result

        return scores

    @cached_property
    def categorical(self) -> Ints:
        return np.flatnonzero(~self._layout[0])

    @cached_property
    def column_features(self) -> Ints:
        """For each column of a vector, the feature that it comes from."""
        if not isinstance(self.schema, NamedSchema):
            return np.arange(self.schema.width)
        numeric, first_columns, width = self._layout
        sizes = np.diff(first_columns, append=width)
        return np.concatenate([np.flatnonzero(numeric), np.repeat(np.flatnonzero(~numeric), sizes)])

    @cached_property
    def _layout(self) -> tuple[Mask, Ints, int]:
        """Which features are numbers, each other feature's first column, and the width of a vector."""
        assert isinstance(self.schema, NamedSchema)
        numeric = np.array([feature.categories is None for feature in self.schema.features])
        sizes = [len(feature.categories) for feature in self.schema.features if feature.categories is not None]
        edges = np.cumsum([numeric.sum(), *sizes])
        return numeric, edges[:-1], int(edges[-1])

    def _spread_categories(self, rows: Floats, categorical: list[int]) -> Matrix:
        numeric, first_columns, width = self._layout
        count, numbers = len(rows), int(first_columns[0])
        codes = rows[:, categorical].astype(np.int64)
        known = codes >= 0  # An unseen category sets none of its feature's columns.
        columns = np.maximum(codes, 0) + first_columns
        if width - numbers <= MAX_DENSE_CATEGORIES:
            vectors = np.zeros((count, width))
            vectors[:, :numbers] = rows[:, numeric]
            vectors[np.arange(count)[:, None], columns] = known
            return vectors
        values = np.hstack([rows[:, numeric], known])
        columns = np.hstack([np.broadcast_to(np.arange(numbers), (count, numbers)), columns])
        starts = np.arange(count + 1) * rows.shape[1]
        return sparse((values.ravel(), columns.ravel(), starts), (count, width))
