"""A pandas or Polars dataframe. A pandas index is not a column."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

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
        column = cache(lambda at: frame_column(self.frame, at, self.decimal))

        def columns(positions: Sequence[int]) -> list[Column]:
            return [column(at) for at in positions]

        return TableBatch(np.arange(self.frame.shape[0]), "the row at position", self.names, columns)
