"""A pandas or Polars dataframe. A pandas index is not a column."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.core.raw.columns import Column
from marginserve.core.raw.python_values import frame_column, frame_names
from marginserve.data.readers.batch import TableBatch
from marginserve.data.readers.table import Table, numbered_name
from marginserve.errors import DataError


@dataclass(eq=False, kw_only=True)
class FrameTable(Table):
    frame: Any
    decimal: str

    @classmethod
    def of(cls, frame: Any, decimal: str | None = None) -> Self:
        if 0 in frame.shape:
            raise DataError(f"It must have rows and columns, but its shape is {frame.shape}.")
        names = [name or numbered_name(at) for at, name in enumerate(frame_names(frame))]
        return cls(names=names, frame=frame, decimal=decimal or ".")

    def whole(self, spelled: Collection[int], keep_blank: bool) -> TableBatch:
        rows = np.arange(self.frame.shape[0])
        return TableBatch(rows, "the row at position", self.names, _FrameCells(self.frame, self.decimal))


@dataclass(frozen=True, eq=False)
class _FrameCells:
    frame: Any
    decimal: str
    rows: Ints | None = None  # None for all.

    def columns(self, positions: Sequence[int]) -> Sequence[Column]:
        whole = [frame_column(self.frame, at, self.decimal) for at in positions]
        return whole if self.rows is None else [column.take(self.rows) for column in whole]

    def take(self, rows: Ints) -> Self:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])
