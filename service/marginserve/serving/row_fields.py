"""marshmallow fields that check and encode the rows of a request for one model.

Each first tries all the rows at once. Only if that fails does it go cell by cell, to say what is wrong.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from operator import itemgetter
from struct import pack
from typing import Any

import numpy as np
from marshmallow import ValidationError, fields

from marginserve.core.matrix import Floats, Matrix, all_finite, sparse
from marginserve.core.schema import GAP, Feature, NamedSchema, Schema, SparseSchema
from marginserve.serving.refusals import MAX_DETAILS, Fault, key_path

_NUMBERS = frozenset({int, float})
_KINDS = {
    np.ndarray: "a list",
    str: "a string",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
    int: "a number",
    float: "a number",
}
NO_GAPS = "may not be null or NaN: this feature had no gaps in training"

# Where a row is in the request, from its position.
Locate = Callable[[int], str]


class RowsField(fields.Field[Matrix]):
    """Takes a list of rows or an array, and the keyword `locate`."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Matrix:
        try:
            return self._encode(value)
        except (KeyError, TypeError, ValueError):
            rows = (row.tolist() for row in value) if isinstance(value, np.ndarray) else value
            faults = (self._faults(row, kwargs["locate"](at)) for at, row in enumerate(rows))
            raise ValidationError(list(islice(chain.from_iterable(faults), MAX_DETAILS + 1))) from None

    def _encode(self, rows: Any) -> Matrix:
        raise NotImplementedError

    def _faults(self, row: Any, path: str) -> Iterator[Fault]:
        raise NotImplementedError


def rows_field(schema: Schema) -> RowsField:
    return NamedRows(schema) if isinstance(schema, NamedSchema) else SparseRows(schema)


class NamedRows(RowsField):
    def __init__(self, schema: NamedSchema) -> None:
        super().__init__()
        self._schema, self._width = schema, schema.width
        self._allowed = {*schema.names, *schema.ignored}
        self._by_name = itemgetter(*schema.names) if schema.width > 1 else lambda row: (row[schema.names[0]],)
        self._coders = {at: _Coder(schema.features[at]) for at in schema.categorical}
        self._gapped_numbers = [
            at for at, each in enumerate(schema.features) if each.has_gaps and at not in self._coders
        ]
        self._gapless = np.array([not feature.has_gaps for feature in schema.features])

    def _encode(self, rows: Any) -> Floats:
        if isinstance(rows, np.ndarray) and not self._coders:
            table = _checked_shape(rows, self._width)
        else:
            table = self._encode_lists(rows.tolist() if isinstance(rows, np.ndarray) else rows)
        if not all_finite(table) and (np.isinf(table).any() or np.isnan(table[:, self._gapless]).any()):
            raise ValueError
        return table

    def _encode_lists(self, rows: list[Any]) -> Floats:
        width, kinds, lengths = self._width, set(map(type, rows)), set(map(len, rows))
        if dict in kinds:
            if lengths != {width} and not all(row.keys() <= self._allowed for row in rows if type(row) is dict):
                raise KeyError
            if len(kinds) == 1:
                rows, lengths = list(map(self._by_name, rows)), {width}
            else:
                rows = [self._by_name(row) if type(row) is dict else row for row in rows]
                lengths = set(map(len, rows))
        if lengths != {width} or not kinds <= {list, dict}:
            raise ValueError
        cells = list(chain.from_iterable(rows))
        for at, coder in self._coders.items():
            cells[at::width] = map(coder.__getitem__, cells[at::width])
        for at in self._gapped_numbers:
            cells[at::width] = [GAP if cell is None else cell for cell in cells[at::width]]
        kinds = set(map(type, cells))
        if not kinds <= _NUMBERS:
            raise TypeError
        return np.frombuffer(pack(f"{len(cells)}d", *cells)).reshape(-1, width)  # Twice as quick as np.array.

    def _faults(self, row: Any, path: str) -> Iterator[Fault]:
        names = self._schema.names
        if type(row) is dict:
            yield from (
                (key_path(path, key), "is not a feature of this model") for key in row if key not in self._allowed
            )
            yield from ((f"{path}.{name}", "is missing") for name in names if name not in row)
            cells = [(at, f".{name}", row[name]) for at, name in enumerate(names) if name in row]
        elif type(row) is list and len(row) == len(names):
            cells = [(at, f"[{at}]", cell) for at, cell in enumerate(row)]
        else:
            yield _shape_fault(row, path, len(names))
            return
        for at, step, cell in cells:
            feature = self._schema.features[at]
            message = self._coders[at].fault(cell) if at in self._coders else _number_fault(cell, feature.has_gaps)
            if message:
                yield path + step, message


class _Coder(dict[Any, float]):
    """A category's code by plain look-up. Other spellings and types take the slow way, and are not kept."""

    def __init__(self, feature: Feature) -> None:
        categories = feature.categories or ()
        super().__init__({text: float(code) for code, text in enumerate(categories)})
        self._feature = feature
        self._types: set[type] = {str}
        if {"true", "false"} & set(categories):
            self._types.add(bool)
        if any(text.lstrip("-").replace(".", "", 1).isdecimal() for text in categories):
            self._types |= _NUMBERS

    def __missing__(self, cell: Any) -> float:
        if self.fault(cell):
            raise ValueError
        return self._feature.code(cell)

    def fault(self, cell: Any) -> str | None:
        if cell is not None and cell == cell and type(cell) not in self._types:
            return f"must be {'true or false' if bool in self._types else 'a string'}, not {_KINDS[type(cell)]}"
        is_gap = self._feature.code(cell) is GAP
        return NO_GAPS.replace("null or NaN", "null or empty") if is_gap and not self._feature.has_gaps else None


class SparseRows(RowsField):
    def __init__(self, schema: SparseSchema) -> None:
        super().__init__()
        self._width, self._first = schema.width, schema.index_base

    def _encode(self, rows: Any) -> Matrix:
        if isinstance(rows, np.ndarray):
            if not all_finite(_checked_shape(rows, self._width)):
                raise ValueError
            return sparse(rows)
        rows = [row if type(row) is dict else self._as_object(row) for row in rows]
        keys, values = list(chain.from_iterable(rows)), list(chain.from_iterable(map(dict.values, rows)))
        column_of = {key: self._column(key) for key in set(keys)}
        if None in column_of.values() or not set(map(type, values)) <= _NUMBERS:
            raise ValueError
        columns = np.fromiter(map(column_of.__getitem__, keys), np.int32, len(keys))
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return sparse((np.array(values, dtype=np.float64), columns, starts), (len(rows), self._width))

    def _as_object(self, row: Any) -> dict[str, Any]:
        if type(row) is not list or len(row) != self._width:
            raise ValueError
        return {str(at): cell for at, cell in enumerate(row, self._first) if cell or type(cell) not in _NUMBERS}

    def _column(self, key: str) -> int | None:
        # One spelling for each index, so that none can be given twice.
        is_index = len(key) < 10 and key.isdecimal() and str(int(key)) == key
        return int(key) - self._first if is_index and 0 <= int(key) - self._first < self._width else None

    def _faults(self, row: Any, path: str) -> Iterator[Fault]:
        if type(row) is not dict and (type(row) is not list or len(row) != self._width):
            yield _shape_fault(row, path, self._width)
            return
        for key, cell in row.items() if type(row) is dict else enumerate(row):
            if type(key) is str and self._column(key) is None:
                yield key_path(path, key), f"is not an index from {self._first} to {self._first + self._width - 1}"
            elif message := _number_fault(cell, False):
                yield key_path(path, key), message


def _checked_shape(rows: Floats, width: int) -> Floats:
    if rows.shape[1:] != (width,):
        raise ValueError
    return rows


def _shape_fault(row: Any, path: str, width: int) -> Fault:
    if type(row) is list:
        return path, f"has {len(row)} values, but the model takes {width}"
    return path, f"must be a row: an object keyed by feature, or a list of {width} values"


def _number_fault(cell: Any, may_be_gap: bool) -> str | None:
    if cell is None or cell != cell:
        return None if may_be_gap else NO_GAPS
    if type(cell) not in _NUMBERS:
        return f"must be a number, not {_KINDS[type(cell)]}"
    return "must be finite" if abs(cell) == np.inf else None
