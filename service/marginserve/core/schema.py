"""The inputs that a model takes, and how their values are written as numbers.

An encoded row has one number per feature: the value itself, or the category's position.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from marginserve.core.matrix import Matrix
from marginserve.errors import DataError, listing

GAP = float("nan")
UNSEEN = -1.0

# Compared after `fold`. "None" is left out: it is a real category too often.
GAP_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "\\n"})


def fold(text: str) -> str:
    """Text without the differences that people do not mean: case, padding and Unicode forms."""
    return unicodedata.normalize("NFKC", text).strip(" \t\r\n\0").lower()


def near_spelling(value: object) -> str:
    """The same for values that differ only in case or a closing full stop. Single letters are codes."""
    text = str(value)
    return text if len(text) == 1 else fold(text).removesuffix(".")


def category_text(value: object) -> str:
    """A value spelled as a file would spell it, so that 3.0, 3 and "3" are one category."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


@dataclass(frozen=True)
class Feature:
    name: str
    categories: tuple[str, ...] | None = None  # None for a number.
    has_gaps: bool = False
    gap_words: tuple[str, ...] = ()  # More than the usual, for a category.

    @property
    def kind(self) -> str:
        if self.categories is None:
            return "number"
        return "boolean" if self.categories == ("false", "true") else "category"

    def code(self, value: object) -> float:
        """Encode one value of a categorical feature."""
        text = "" if value is None else category_text(value)
        known = self._codes.get(text)
        return self._near_codes.get(fold(text).removesuffix("."), UNSEEN) if known is None else known

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {text: float(code) for code, text in enumerate(self.categories or ())}

    @cached_property
    def _near_codes(self) -> dict[str, float]:
        near = {fold(text).removesuffix("."): code for text, code in self._codes.items()}
        return near | dict.fromkeys([*GAP_WORDS, *map(fold, self.gap_words)], GAP)


@dataclass(frozen=True)
class NamedSchema:
    """Features with names, as in a table."""

    features: tuple[Feature, ...]
    ignored: tuple[str, ...] = ()  # Columns of the training file that callers may send along.

    @property
    def width(self) -> int:
        return len(self.features)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def categorical(self) -> list[int]:
        return [at for at, feature in enumerate(self.features) if feature.categories is not None]


@dataclass(frozen=True)
class SparseSchema:
    """Numbered features that are zero unless given."""

    width: int
    index_base: int = 0  # The number of the first feature.


Schema: TypeAlias = NamedSchema | SparseSchema


class Encoded(NamedTuple):
    """Rows that are already checked and encoded for a schema."""

    rows: Matrix


def find_columns(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted name is: spelled exactly, or else but for case and surrounding spaces."""
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for position, name in enumerate(present):
        exact.setdefault(name, []).append(position)
        folded.setdefault(fold(name), []).append(position)
    matches = [exact.get(name) or folded.get(fold(name), []) for name in wanted]
    if missing := [name for name, found in zip(wanted, matches, strict=True) if not found]:
        raise DataError(f"There is no column {listing(missing)}. The columns are {listing(present, 30)}.")
    for name, found in zip(wanted, matches, strict=True):
        if len(found) > 1:
            rivals = listing([present[position] for position in found])
            raise DataError(f"{listing([name])} could mean any of the columns {rivals}. Rename one of them.")
    positions = [found[0] for found in matches]
    if len(set(positions)) < len(set(wanted)):
        raise DataError(f"Two of {listing(wanted)} match the same column. Spell the names exactly.")
    return positions
