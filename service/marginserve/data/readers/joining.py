"""A table's chunks, joined into one frame as they arrive.

Polars would keep each column in pieces, which NumPy must then copy, and it holds freed memory for a second or more.
So floats are moved into NumPy's memory at once, and the next chunk is parsed into the space that they leave.
"""

from collections import defaultdict

import numpy as np
import polars as pl


class JoinedFrames:
    """They have the same columns. One whose type differs between them gets a type that holds all its cells."""

    def __init__(self) -> None:
        self._columns: defaultdict[str, _GrowingColumn] = defaultdict(_GrowingColumn)

    def add(self, frame: pl.DataFrame) -> None:
        for piece in frame.get_columns():
            self._columns[piece.name].add(piece)

    def whole(self) -> pl.DataFrame:
        return pl.DataFrame([column.whole(name) for name, column in self._columns.items()])


class _GrowingColumn:
    def __init__(self) -> None:
        self._floats, self._count = np.empty(0), 0  # The cells up to the first piece with anything else.
        self._later: list[pl.Series] = []

    def add(self, piece: pl.Series) -> None:
        if self._later or piece.dtype != pl.Float64 or piece.has_nulls():
            self._later.append(piece)
            return
        start, self._count = self._count, self._count + len(piece)
        if self._count > len(self._floats):
            earlier, self._floats = self._floats[:start], np.empty(max(self._count, 4 * start))
            self._floats[:start] = earlier
        self._floats[start : self._count] = piece.to_numpy()

    def whole(self, name: str) -> pl.Series:
        pieces = [pl.Series(name, self._floats[: self._count])] * (self._count > 0) + self._later
        if len({piece.dtype for piece in pieces}) == 1:  # Far quicker, for a table with thousands of columns.
            return pl.concat(pieces, rechunk=False)
        return pl.concat([piece.to_frame() for piece in pieces], how="vertical_relaxed", rechunk=False).to_series()
