"""One column of raw values, whatever supplied it."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Ints
from marginserve.core.raw.number_text import gap_numbers, parse_number
from marginserve.core.raw.spelling import fold, spell

# What a typed source says that a column holds, where that is neither numbers nor text.
Declared: TypeAlias = Literal["category", "boolean", "date", "nested"] | None

_NO_ROWS = np.empty(0, np.int64)


class Distinct(NamedTuple):
    """Row i is spelled spellings[codes[i]]. Working on each spelling once is what makes long columns cheap."""

    codes: Ints
    spellings: list[str]  # Not always unique: 3 and "3" are two cells with one spelling.

    def counts(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for text, count in zip(self.spellings, np.bincount(self.codes).tolist(), strict=True):
            totals[text] += count
        return totals


class AsNumbers(NamedTuple):
    values: Floats  # NaN for a gap or a word.
    words: Ints = _NO_ROWS  # The rows that hold neither a finite number nor a gap.
    ambiguous: Ints = _NO_ROWS  # The rows whose value depends on a decimal mark that nothing gives away.


class Column(ABC):
    decimal: str | None = "."  # None if nothing in the file tells.
    _as_numbers: tuple[frozenset[str], AsNumbers] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Ints) -> "Column": ...

    @cached_property
    @abstractmethod
    def declared(self) -> Declared: ...

    @cached_property
    @abstractmethod
    def plain_numbers(self) -> Floats:
        """The cells that the source can turn into numbers in bulk, and NaN for all others."""

    @cached_property
    @abstractmethod
    def distinct(self) -> Distinct: ...

    @abstractmethod
    def spellings(self) -> NDArray[np.object_]:
        """Of each row, for a column in which few recur."""

    def has_leading_zeros(self) -> bool:
        """Is any cell a whole number that is written as 007 is?"""
        return any(len(text) > 1 and text[0] == "0" and text.isdecimal() for text in self.distinct.spellings)

    def spelling(self, row: int) -> str:
        return self.take(np.array([row])).distinct.spellings[0]

    def as_numbers(self, gap_words: frozenset[str]) -> AsNumbers:
        """Inferring a column's kind and reading it both ask for this, so the last answer is kept."""
        if self._as_numbers is None or self._as_numbers[0] != gap_words:
            found = self._parse_numbers(gap_words)
            if codes := gap_numbers(gap_words):
                found = found._replace(values=np.where(np.isin(found.values, codes), np.nan, found.values))
            self._as_numbers = gap_words, found
        return self._as_numbers[1]

    def _parse_numbers(self, gap_words: frozenset[str]) -> AsNumbers:
        """The file's decimal mark is used unless the other one makes more of this column into numbers."""
        odd = np.flatnonzero(~np.isfinite(self.plain_numbers))
        if not odd.size:
            return AsNumbers(self.plain_numbers)
        mark, other_mark = (",", ".") if self.decimal == "," else (".", ",")
        spelled, values = (self if len(odd) == len(self) else self.take(odd)).distinct, self.plain_numbers.copy()
        values[odd] = _parse(spelled, mark, gap_words)
        words, ambiguous = np.flatnonzero(np.isinf(values)), _NO_ROWS
        if (words.size or self.decimal is None) and np.isfinite(_parse(spelled, other_mark, gap_words)).any():
            others = _parse(self.distinct, other_mark, gap_words)
            other_words = np.flatnonzero(np.isinf(others))
            if len(other_words) < len(words):
                values, words = others, other_words
            elif self.decimal is None and len(other_words) == len(words):
                ambiguous = np.flatnonzero(np.isfinite(values) & np.isfinite(others) & (values != others))
        values[words] = np.nan
        return AsNumbers(values, words, ambiguous)


def _parse(cells: Distinct, mark: str, gap_words: frozenset[str]) -> Floats:
    """NaN for a gap, and infinity for a word."""
    values = np.array([parse_number(text, mark) for text in cells.spellings])
    for at in np.flatnonzero(np.isnan(values)).tolist():
        values[at] = math.nan if fold(cells.spellings[at]) in gap_words else math.inf
    return values[cells.codes]


class ArrayColumn(Column):
    """Python's own values: a column of a dataframe, of an array or of a request."""

    def __init__(self, values: NDArray[Any], decimal: str | None = ".", is_category: bool = False) -> None:
        self._values, self.decimal, self._is_category = values, decimal, is_category

    @classmethod
    def of_list(cls, cells: list[Any]) -> "ArrayColumn":
        return cls(np.fromiter(cells, object, len(cells)))

    def __len__(self) -> int:
        return len(self._values)

    def take(self, rows: Ints) -> Column:
        return ArrayColumn(self._values[rows], self.decimal, self._is_category)

    @cached_property
    def declared(self) -> Declared:
        if self._is_category:
            return "category"
        kinds = self._types - {NoneType}
        if any(issubclass(kind, list | tuple | dict | set | np.ndarray) for kind in kinds):
            return "nested"
        has_times = any(hasattr(kind, "isoformat") or hasattr(kind, "days") for kind in kinds)
        if has_times or self._values.dtype.kind in "mM":
            return "date"
        return "boolean" if kinds and kinds <= {bool, np.bool_} else None

    @cached_property
    def plain_numbers(self) -> Floats:
        if self._values.dtype.kind in "biuf" or self._types <= {int, float, NoneType} or self.declared == "boolean":
            return self._values.astype(np.float64, copy=False)
        if self._types <= {str, NoneType}:
            return np.full(len(self), np.nan)
        return np.array([cell if type(cell) in (int, float) else np.nan for cell in self._cells], dtype=np.float64)

    @cached_property
    def distinct(self) -> Distinct:
        if self._values.dtype.kind in "biuf":
            values, codes = np.unique(self._values, return_inverse=True)
            return Distinct(codes, [spell(value) for value in values.tolist()])
        # Other types are spelled first, since a dictionary takes True for 1 and cannot hold a list.
        cells = self._cells if self._types <= {str, int, float, NoneType} else [spell(cell) for cell in self._cells]
        places = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))
        return Distinct(codes, [spell(cell) for cell in places])

    def spellings(self) -> NDArray[np.object_]:
        return np.fromiter(map(spell, self._cells), object, len(self))

    def has_leading_zeros(self) -> bool:
        return self._values.dtype.kind not in "biuf" and super().has_leading_zeros()

    @cached_property
    def _cells(self) -> list[Any]:
        cells: list[Any] = self._values.tolist()
        if self._values.dtype.kind in "mM":
            return [None if cell is None else str(value) for cell, value in zip(cells, self._values, strict=True)]
        if any(issubclass(kind, np.generic) for kind in self._types) and self._values.dtype == object:
            return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
        return cells

    @cached_property
    def _types(self) -> set[type]:
        return set(map(type, self._values)) if self._values.dtype == object else {self._values.dtype.type}
