"""The rows of a request, in whichever layout they came, handed out a slice at a time and in order."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from marginserve.core.features.features import Features
from marginserve.serving.http.reading.long_json import LongList

# What a JSON list may have been read as.
LIST_TYPES = (list, np.ndarray, LongList)


def is_array(items: Any) -> bool:
    return type(items) is np.ndarray or (type(items) is LongList and items.has_only_numbers())


class RowSource(ABC):
    count: int
    is_array: bool  # Its cells come as an array of numbers, and so cost far less to read.

    @abstractmethod
    def cut(self, start: int, stop: int) -> Any:
        """An unchecked list of rows, or an array of numbers."""

    @abstractmethod
    def unparsed_bytes(self, start: int, stop: int) -> int:
        """How much JSON must be parsed to cut these."""


class Listed(RowSource):
    """An item for each row. As a column of `Columns`, an item for each cell."""

    def __init__(self, items: Any) -> None:
        self._items, self.count, self.is_array = items, len(items), is_array(items)

    def cut(self, start: int, stop: int) -> Any:
        return self._items[start:stop]

    def unparsed_bytes(self, start: int, stop: int) -> int:
        return self._items.text_bytes(start, stop) if type(self._items) is LongList else 0


class Columns(RowSource):
    """A source of one length for each feature. A cell may be bare, or a list of one."""

    def __init__(self, features: Features, columns: dict[str, RowSource]) -> None:
        self._names, self._columns = features.names, columns
        self.count = next(iter(columns.values())).count
        self.is_array = columns.keys() == set(self._names) and all(each.is_array for each in columns.values())

    def cut(self, start: int, stop: int) -> Any:
        columns = {name: _bare(column.cut(start, stop)) for name, column in self._columns.items()}
        all_numbers = all(isinstance(cells, np.ndarray) and cells.ndim == 1 for cells in columns.values())
        if all_numbers and columns.keys() == set(self._names):
            return np.column_stack([columns[name] for name in self._names])
        lists = [cells.tolist() if isinstance(cells, np.ndarray) else cells for cells in columns.values()]
        return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]

    def unparsed_bytes(self, start: int, stop: int) -> int:
        return sum(column.unparsed_bytes(start, stop) for column in self._columns.values())


def _bare(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        return cells[:, 0] if cells.shape[1:] == (1,) else cells
    return [cell[0] if type(cell) is list and len(cell) == 1 else cell for cell in cells]
