"""marshmallow fields that check the rows of a request for one model, and hand their cells to its features.

Each first tries all the rows at once. Only if that fails does it go cell by cell, to say what is wrong.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import chain, islice
from operator import iadd, itemgetter
from typing import Any

import msgspec
import numpy as np
from marshmallow import ValidationError, fields

from marginserve.core.features.features import Encoded, Features
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.matrix import sparse
from marginserve.core.model import Model
from marginserve.core.raw.cells import NUMBER_TYPES, Cells, MatrixCells, RowCells
from marginserve.errors import Fault
from marginserve.serving.http.reading.row_ids import read_ids
from marginserve.serving.http.refusals import MAX_DETAILS, Detail, InvalidRows, key_path
from marginserve.serving.models.served import RowId, Served

# Where a row is in the request, from its position.
Locate = Callable[[int], str]


class RequestRows(msgspec.Struct, gc=False):
    rows: Any  # An unchecked list, or an array of numbers.
    locate: Locate
    row_bytes: float

    def __len__(self) -> int:
        return len(self.rows)

    def first(self, count: int) -> "RequestRows":
        return RequestRows(self.rows[:count].copy(), self.locate, self.row_bytes)

    def take(self, positions: list[int]) -> "RequestRows":
        return RequestRows([self.rows[at] for at in positions], lambda at: self.locate(positions[at]), self.row_bytes)

    def ids(self, column: str) -> list[RowId]:
        return read_ids(self.rows, column, self.locate)

    def feature_values(self, served: Served) -> list[Any]:
        field, names = served.derived(rows_field), served.model.features.names
        rows = self.rows.tolist() if isinstance(self.rows, np.ndarray) else self.rows
        objects = [row if type(row) is dict else field.as_object(row) for row in rows]
        return [{name: row[name] for name in names} for row in objects] if names else objects

    def read(self, served: Served) -> Encoded:
        try:
            encoded: Encoded = served.derived(rows_field).deserialize(self.rows, locate=self.locate)
        except ValidationError as error:
            raise InvalidRows(error.messages) from None
        return encoded


class RowsField(fields.Field[Encoded]):
    """Takes a list of rows or an array, and the keyword `locate`."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self._features = features

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Encoded:
        locate = kwargs["locate"]
        try:
            cells = self._array_cells(value) if isinstance(value, np.ndarray) else self._list_cells(value)
        except (KeyError, TypeError, ValueError):
            rows = (row.tolist() for row in value) if isinstance(value, np.ndarray) else value
            details = chain.from_iterable(self._row_details(row, locate(at)) for at, row in enumerate(rows))
        else:
            encoded, faults = self._features.read(cells)
            if not faults:
                return encoded
            details = chain.from_iterable(self._value_details(fault, value, locate) for fault in faults)
        raise ValidationError(list(islice(details, MAX_DETAILS + 1)))

    def _array_cells(self, rows: Any) -> list[Cells]:
        return self._list_cells(rows.tolist()) if self._features.spelled else self._features.positional_cells(rows)

    def _list_cells(self, rows: list[Any]) -> list[Cells]:
        """Raises if any row has the wrong shape, or any cell the wrong type."""
        raise NotImplementedError

    def as_object(self, row: Any) -> dict[str, Any]:
        """A row by position, keyed by feature."""
        raise NotImplementedError

    def _row_details(self, row: Any, path: str) -> Iterator[Detail]:
        """What is wrong with its shape and its types."""
        raise NotImplementedError

    def _value_details(self, fault: Fault, rows: Any, locate: Locate) -> Iterator[Detail]:
        return ((locate(row), fault.problem) for row in fault.rows.tolist())

    def _shape_detail(self, row: Any, path: str) -> Detail:
        if type(row) is list:
            return path, f"has {len(row)} values, but the model takes {self._features.count}"
        return path, f"must be a row: an object keyed by feature, or a list of {self._features.count} values"


def rows_field(model: Model) -> RowsField:
    numbered = model.features.sparse
    return SparseRows(model.features, numbered) if numbered else NamedRows(model.features)


class NamedRows(RowsField):
    def __init__(self, features: Features) -> None:
        super().__init__(features)
        self._kinds, self._allowed = features.kinds, {*features.names, *features.ignored}
        # For each kind, what takes its cells from a row: by name, and for each length by position.
        self._by_name = [_picker(kind.names) for kind in features.kinds]
        self._by_position = {length: list(map(_picker, places)) for length, places in features.layouts.items()}
        if len(features.kinds) == 1:
            self._by_position[features.count] = [iter]
        self._orders = {len(order): order for order in (features.with_constants, features.names) if order}

    def _list_cells(self, rows: list[Any]) -> list[Cells]:
        forms, lengths = set(map(type, rows)), set(map(len, rows))
        if forms == {dict}:
            if lengths != {self._features.count} and not all(row.keys() <= self._allowed for row in rows):
                raise KeyError
            pickers = self._by_name
        elif forms == {list} and len(lengths) == 1:
            pickers = self._by_position[lengths.pop()]
        else:
            return self._list_cells([self.as_object(row) for row in rows])
        found: list[Cells] = []
        for at, kind in enumerate(self._kinds):
            values: list[Any] = reduce(iadd, map(pickers[at], rows), [])
            cells = RowCells(values, len(kind.names))
            if not kind.takes_types(cells):
                raise TypeError
            found.append(cells)
        return found

    def as_object(self, row: Any) -> dict[str, Any]:
        if type(row) not in (list, dict):
            raise TypeError
        return row if type(row) is dict else dict(zip(self._orders[len(row)], row, strict=True))

    def _row_details(self, row: Any, path: str) -> Iterator[Detail]:
        if type(row) is dict:
            yield from (
                (key_path(path, key), "is not a feature of this model") for key in row if key not in self._allowed
            )
            yield from ((f"{path}.{name}", "is missing") for name in self._features.names if name not in row)
        elif type(row) is not list or len(row) not in self._orders:
            yield self._shape_detail(row, path)
            return
        cells = self.as_object(row)
        for kind, at in self._features:
            name = kind.names[at]
            if type(cell := cells.get(name)) not in kind.json_types and (message := kind.type_fault(at, cell)):
                yield self._cell_path(row, path, name), message

    def _value_details(self, fault: Fault, rows: Any, locate: Locate) -> Iterator[Detail]:
        assert fault.feature is not None
        return ((self._cell_path(rows[row], locate(row), fault.feature), fault.problem) for row in fault.rows.tolist())

    def _cell_path(self, row: Any, path: str, name: str) -> str:
        return f"{path}.{name}" if type(row) is dict else f"{path}[{self._orders[len(row)].index(name)}]"


class SparseRows(RowsField):
    def __init__(self, features: Features, kind: SparseNumbers) -> None:
        super().__init__(features)
        self._kind = kind

    def _list_cells(self, rows: list[Any]) -> list[Cells]:
        rows = [row if type(row) is dict else self.as_object(row) for row in rows]
        keys, values = list(chain.from_iterable(rows)), list(chain.from_iterable(map(dict.values, rows)))
        column_of = {key: self._column(key) for key in set(keys)}
        if None in column_of.values() or not set(map(type, values)) <= NUMBER_TYPES:
            raise ValueError
        columns = np.fromiter(map(column_of.__getitem__, keys), np.int32, len(keys))
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return [
            MatrixCells(sparse((np.array(values, dtype=np.float64), columns, starts), (len(rows), self._kind.count)))
        ]

    def as_object(self, row: Any) -> dict[str, Any]:
        if type(row) is not list or len(row) != self._kind.count:
            raise ValueError
        cells = enumerate(row, self._kind.first_index)
        return {str(at): cell for at, cell in cells if cell or type(cell) not in NUMBER_TYPES}

    def _column(self, key: str) -> int | None:
        # One spelling for each index, so that none can be given twice.
        is_index = len(key) < 10 and key.isdecimal() and str(int(key)) == key
        first, last = self._kind.first_index, self._kind.last_index
        return int(key) - first if is_index and first <= int(key) <= last else None

    def _row_details(self, row: Any, path: str) -> Iterator[Detail]:
        if type(row) is not dict and (type(row) is not list or len(row) != self._kind.count):
            yield self._shape_detail(row, path)
            return
        for key, cell in row.items() if type(row) is dict else enumerate(row):
            if type(key) is str and self._column(key) is None:
                yield key_path(path, key), f"is not an index from {self._kind.first_index} to {self._kind.last_index}"
            elif message := self._kind.type_fault(0, cell):
                yield key_path(path, key), message


def _picker(keys: Any) -> Callable[[Any], Any]:
    """itemgetter gives a lone item bare."""
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)
