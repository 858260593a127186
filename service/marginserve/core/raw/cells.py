"""The raw values of several features, in whichever shape they came. A kind of feature reads them in bulk."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import cycle
from struct import pack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Ints, Matrix, dense
from marginserve.core.raw.columns import ArrayColumn, Column
from marginserve.core.raw.spelling import spell

NUMBER_TYPES = frozenset({int, float})


class Cells(ABC):
    @abstractmethod
    def column(self, at: int) -> Column: ...

    @abstractmethod
    def plain_numbers(self) -> Matrix:
        """A row for each row, with NaN where a cell is not plainly a number. It may be the caller's own array."""

    def looked_up(self, tables: Sequence[dict[Any, int]]) -> Ints:
        """Each cell's entry in its column's table, which must have one for any value."""
        found = []
        for at, table in enumerate(tables):
            codes, spellings = self.column(at).distinct
            found.append(np.array([table[text] for text in spellings], dtype=np.int64)[codes])
        return np.column_stack(found)

    def spellings(self, width: int) -> NDArray[np.object_]:
        """A new array with a string for each cell of the `width` columns."""
        return np.column_stack([self.column(at).spellings() for at in range(width)])


class ColumnCells(Cells):
    """From a file or a dataframe."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns

    def column(self, at: int) -> Column:
        return self._columns[at]

    def plain_numbers(self) -> Floats:
        columns = [column.plain_numbers for column in self._columns]
        rows = np.empty((len(columns[0]), len(columns)))
        step = 2**16 // len(columns) + 512  # Turning columns into rows is twice as quick within the cache.
        for start in range(0, len(rows), step):
            rows[start : start + step] = np.array([column[start : start + step] for column in columns]).T
        return rows


class MatrixCells(Cells):
    """Numbers only, dense or sparse."""

    def __init__(self, rows: Matrix) -> None:
        self._rows = rows

    def column(self, at: int) -> Column:
        return ArrayColumn(dense(self._rows[:, at : at + 1])[:, 0])

    def plain_numbers(self) -> Matrix:
        return self._rows


class RowCells(Cells):
    """JSON values, one row after another."""

    def __init__(self, values: list[Any], width: int) -> None:
        self.values, self.width, self.types = values, width, _types_of(values)

    def column(self, at: int) -> Column:
        return ArrayColumn.of_list(self.values[at :: self.width])

    def plain_numbers(self) -> Floats:
        values = self.values
        if not self.types <= NUMBER_TYPES:
            values = [value if type(value) in NUMBER_TYPES else np.nan for value in values]
        return self._packed(values, "d")

    def looked_up(self, tables: Sequence[dict[Any, int]]) -> Ints:
        return self._packed(map(dict.__getitem__, cycle(tables), self.values), "q")

    def spellings(self, width: int) -> NDArray[np.object_]:
        return np.fromiter(map(spell, self.values), object, len(self.values)).reshape(-1, width)

    def _packed(self, values: Iterable[Any], code: str) -> NDArray[Any]:
        """Twice as quick as np.array."""
        count = len(self.values)
        return np.ndarray((count // self.width, self.width), code, pack(f"{count}{code}", *values))


def _types_of(values: list[Any]) -> set[type]:
    if values and type(values[0]) is str:
        with suppress(TypeError):
            "".join(values)  # Three times as quick as asking each for its type.
            return {str}
    return set(map(type, values))
