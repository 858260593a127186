"""All of a model's features: the one road from raw values to vectors."""

import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from marginserve.core.features.kind import Kind, Part
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.features.text import MAX_WEIGHTS, Texts
from marginserve.core.matrix import Floats, Ints, Matrix, dense, stack_columns, stack_rows
from marginserve.core.prediction import Oddities
from marginserve.core.raw.cells import Cells, ColumnCells, MatrixCells, RowCells
from marginserve.core.raw.columns import ArrayColumn, Column
from marginserve.core.raw.python_values import (
    as_records,
    column_values,
    frame_column,
    frame_names,
    frame_series,
    is_frame,
    is_sparse,
    real_numbers,
    record_keys,
    record_values,
)
from marginserve.core.raw.sparse_input import checked_rows
from marginserve.core.raw.spelling import find_columns, match_columns
from marginserve.core.record import Record
from marginserve.errors import DataError, Fault, RowError
from marginserve.options import Options


class Encoded:
    """Rows that the features have read: a part for each kind."""

    __slots__ = ("parts",)

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts

    @classmethod
    def joined(cls, batches: Sequence["Encoded"]) -> Self:
        by_kind = zip(*(batch.parts for batch in batches), strict=True)
        return cls([getattr(parts[0], "joined", stack_rows)(parts) for parts in by_kind])

    def __len__(self) -> int:
        count: int = self.parts[0].shape[0]
        return count

    def __getitem__(self, rows: slice | Ints) -> "Encoded":
        if isinstance(rows, slice):
            return Encoded([part[rows] for part in self.parts])
        return Encoded([part.take(rows, axis=0) if isinstance(part, np.ndarray) else part[rows] for part in self.parts])


@dataclass(frozen=True, eq=False)
class Features(Record):
    kinds: tuple[Kind, ...]
    names: tuple[str, ...] = ()  # In the model's order. Empty for sparse rows.
    ignored: tuple[str, ...] = ()  # Columns of the training data that callers may send along.
    # The names with the constant columns still among them. A row by position, such as an image, may have those too.
    with_constants: tuple[str, ...] = ()
    id_column: str | None = None  # Its value names a row, and comes back with the row's answer.

    @cached_property
    def sparse(self) -> SparseNumbers | None:
        return self.kinds[0] if isinstance(self.kinds[0], SparseNumbers) else None

    @cached_property
    def text(self) -> Texts | None:
        """It is the last kind, so its part and its columns come last too."""
        return self.kinds[-1] if isinstance(self.kinds[-1], Texts) else None

    @cached_property
    def count(self) -> int:
        return self.sparse.count if self.sparse else len(self.names)

    @cached_property
    def can_warn(self) -> bool:
        return any(kind.can_warn for kind in self.kinds)

    @cached_property
    def spelled(self) -> list[str]:
        """The features to which 1, "01" and 1.10 are not mere numbers."""
        return [name for kind in self.kinds if kind.needs_spelling for name in kind.names]

    def __iter__(self) -> Iterator[tuple[Kind, int]]:
        """Each named feature in the model's order, as its kind and its position there."""
        places = {name: (kind, at) for kind in self.kinds for at, name in enumerate(kind.names)}
        return (places[name] for name in self.names)

    @cached_property
    def layouts(self) -> dict[int, list[list[int]]]:
        """For each length that a row by position may have: where each kind's features are in it."""
        layouts = {}
        for order in filter(None, (self.with_constants, self.names)):
            places = {name: at for at, name in enumerate(order)}
            layouts[len(order)] = [[places[name] for name in kind.names] for kind in self.kinds]
        return layouts

    # From raw values to encoded rows.

    def read(self, cells: Sequence[Cells]) -> tuple[Encoded, list[Fault]]:
        """`cells` has an entry for each kind. What is encoded for a row with a fault means nothing."""
        parts, faults = [], []
        for at, kind in enumerate(self.kinds):
            part, found = kind.read(cells[at])
            parts.append(part)
            faults += found
        return Encoded(parts), faults

    def named_cells(self, present: Sequence[str], columns: Callable[[Sequence[int]], Sequence[Column]]) -> list[Cells]:
        """Of a table whose columns are called `present`, and which gives them by position."""
        places = dict(zip(self.names, find_columns(self.names, present), strict=True))
        return [ColumnCells(columns([places[name] for name in kind.names])) for kind in self.kinds]

    def positional_cells(self, rows: Any) -> list[Cells]:
        """Of an array, which may hold any objects unless the features are sparse."""
        if len(rows.shape) != 2 or (rows.shape[1] != self.count and rows.shape[1] not in self.layouts):
            raise DataError(f"The model takes rows of {self.count} features, but X has the shape {rows.shape}.")
        if rows.dtype == object:
            return [ColumnCells([ArrayColumn(rows[:, at]) for at in own]) for own in self.layouts[rows.shape[1]]]
        if len(self.kinds) == 1 and rows.shape[1] == self.count:
            return [MatrixCells(rows)]
        return [MatrixCells(rows[:, own]) for own in self.layouts[rows.shape[1]]]

    def encode(self, source: Any) -> Encoded:
        """What a Python caller passes. A dataframe or dictionaries bind by name, and anything else by position."""
        if self.names and is_frame(source):
            cells = self.named_cells(frame_names(source), lambda places: [frame_column(source, at) for at in places])
        elif self.names and (records := as_records(source)):
            cells = self._record_cells(records)
        else:
            cells = self.positional_cells(checked_rows(source) if is_sparse(source) else self._as_array(source))
        try:
            rows, faults = self.read(cells)
        except (OverflowError, struct.error):
            raise DataError("X has a whole number that is too large to be a float.") from None
        if faults:
            raise RowError(faults)
        return rows

    def ids(self, source: Any) -> NDArray[Any] | None:
        """The id column of what a Python caller passes, if its columns have names and that is one."""
        if not self.id_column:
            return None
        keys = record_keys(records) if (records := as_records(source)) else []
        (places,) = match_columns([self.id_column], frame_names(source) if is_frame(source) else list(map(str, keys)))
        if len(places) != 1:
            return None
        if records:
            return np.fromiter(record_values(records, [keys[places[0]]]), object, len(records))
        return column_values(frame_series(source, places[0])).copy()

    def _record_cells(self, records: Sequence[dict[Any, Any]]) -> list[Cells]:
        """Values that a request could hold are read in bulk, as a request's are."""
        keys, found = record_keys(records), list[Cells]()
        places = dict(zip(self.names, find_columns(self.names, list(map(str, keys))), strict=True))
        for kind in self.kinds:
            cells = RowCells(record_values(records, [keys[places[name]] for name in kind.names]), len(kind.names))
            columns = (_single_values(cells.column(at)) for at in range(cells.width))
            found.append(cells if kind.takes_types(cells) else ColumnCells(list(columns)))
        return found

    def _as_array(self, source: Any) -> Any:
        if self.sparse or (isinstance(source, np.ndarray) and source.dtype.kind in "iufc"):
            return np.atleast_2d(real_numbers(source, "X"))
        if not self.spelled:
            with suppress(DataError):  # Then the cells are read one by one, and a fault is named.
                return np.atleast_2d(real_numbers(source, "X"))
        cells = np.asarray(column_values(source) if hasattr(source, "to_list") else source, dtype=object)
        if cells.ndim == 0 and not (source is None or np.isscalar(source)):
            raise DataError(f"X must be a dataframe, an array or a list of rows, not a {type(source).__name__}.")
        # A list of values is one row, unless a row has just one.
        return cells.reshape(-1, 1) if cells.ndim == self.count == 1 else np.atleast_2d(cells)

    def with_gap_words(self, words: frozenset[str]) -> Self:
        return replace(self, kinds=tuple(replace(kind, gap_words=kind.gap_words | words) for kind in self.kinds))

    def with_nullable(self, names: Collection[str]) -> Self:
        """Only these features may have gaps."""
        wanted = set(names)
        kinds = (replace(kind, nullable=tuple(name in wanted for name in kind.names)) for kind in self.kinds)
        return replace(self, kinds=tuple(kinds))

    @property
    def nullable(self) -> list[str]:
        return [kind.names[at] for kind, at in self if kind.nullable[at]]

    def gapped(self, rows: Encoded) -> list[str]:
        """The features that have a gap in these rows."""
        found = [(kind, kind.gaps(part)) for kind, part in zip(self.kinds, rows.parts, strict=True)]
        return [kind.names[at] for kind, gaps in found if gaps.any() for at in np.flatnonzero(gaps.any(axis=0))]

    def oddities(self, rows: Encoded) -> Oddities:
        unseen: dict[str, Ints] = {}
        outliers: dict[str, Ints] = {}
        for at, kind in enumerate(self.kinds):
            unseen |= kind.unseen(rows.parts[at])
            outliers |= kind.outliers(rows.parts[at])
        return Oddities(unseen, outliers)

    def blank(self) -> Encoded:
        return Encoded([kind.blank() for kind in self.kinds])

    def mixed(self, rows: Encoded, others: Encoded, names: Collection[str]) -> Encoded:
        """A copy of `rows` in which these features are those of `others`, which has as many."""
        if self.sparse:
            columns = [int(name) - self.sparse.first_index for name in names]
            own, other = rows.parts[0].copy(), others.parts[0].copy()
            own.data[np.isin(own.indices, columns)], other.data[~np.isin(other.indices, columns)] = 0, 0
            return Encoded([own + other])
        parts = []
        for kind, own, other in zip(self.kinds, rows.parts, others.parts, strict=True):
            is_other = np.array([name in names for name in kind.names])
            parts.append(kind.mixed(own, other, is_other) if is_other.any() else own)
        return Encoded(parts)

    # From encoded rows to vectors.

    def for_classes(self, count: int) -> Self:
        """Ready to learn no more columns than a model of so many classes has room for."""
        if not self.text:
            return self
        return replace(self, kinds=(*self.kinds[:-1], replace(self.text, max_columns=MAX_WEIGHTS // count)))

    def learn(self, rows: Encoded, options: Options) -> Self:
        kinds = tuple(kind.learn(part, options) for kind, part in zip(self.kinds, rows.parts, strict=True))
        return self if kinds == self.kinds else replace(self, kinds=kinds)

    def vectorise(self, rows: Encoded) -> Matrix:
        return stack_columns([kind.vectorise(part) for kind, part in zip(self.kinds, rows.parts, strict=True)])

    @cached_property
    def spans(self) -> list[slice]:
        """Each kind's columns of the vectors."""
        return [slice(*ends) for ends in pairwise(accumulate((kind.width for kind in self.kinds), initial=0))]

    def column_name(self, column: int) -> str:
        kind, span = next((kind, span) for kind, span in zip(self.kinds, self.spans, strict=True) if column < span.stop)
        return kind.column_name(column - span.start)

    def linear(self, weights: Matrix) -> Callable[[Encoded], Floats]:
        """`vectorise(rows) @ weights`, without making the vectors."""
        if weights.shape[0] != self.spans[-1].stop:
            raise ValueError("the weights do not match the features")
        if len(self.kinds) == 1:
            only = self.kinds[0].linear(weights)
            return lambda rows: only(rows.parts[0])
        first, *others = [kind.linear(weights[span]) for kind, span in zip(self.kinds, self.spans, strict=True)]

        def scores(rows: Encoded) -> Floats:
            total = first(rows.parts[0])
            for score, part in zip(others, rows.parts[1:], strict=True):
                total += score(part)
            return total

        return scores

    def contributions(self, rows: Encoded, weights: Floats) -> list[dict[str, float]]:
        """For each row, what each feature adds to `vectorise(rows) @ weights`. A text's is left at 0."""
        kinds = zip(self.kinds, rows.parts, self.spans, strict=True)
        by_kind = [kind.contributions(part, weights[span]) for kind, part, span in kinds if kind is not self.text]
        merged = [dict.fromkeys(self.names, 0.0) for _ in range(len(rows))]  # In the model's order.
        for found in by_kind:
            for row, terms in zip(merged, found, strict=True):
                row |= terms
        return merged

    def hashable_values(self, rows: Encoded) -> Matrix:
        """A number for each feature, in the model's order, that is the same in every file with the same value."""
        return self._in_order([kind.hashable_values(part) for kind, part in zip(self.kinds, rows.parts, strict=True)])

    def copy_keys(self, rows: Encoded) -> Matrix:
        """Likewise, but the same for a value and a slightly altered copy of it."""
        return self._in_order([kind.copy_keys(part) for kind, part in zip(self.kinds, rows.parts, strict=True)])

    def _in_order(self, found: list[Matrix]) -> Matrix:
        if len(found) == 1:
            return found[0]
        values = np.empty((found[0].shape[0], self.count))
        for own, part in zip(self.layouts[self.count], found, strict=True):
            values[:, own] = dense(part)
        return values


def _single_values(column: Column) -> Column:
    if column.declared == "nested":
        raise DataError("A dictionary is one row, with one value for each feature. For more rows, give a list of them.")
    return column
