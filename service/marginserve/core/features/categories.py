"""Features that hold one of a few values. Each value has a column of the vectors that is 1 or 0, and so has a gap.

The part has a code for each cell. A feature's codes are, in order: an unseen value, a gap, and its categories. They
follow the previous feature's, so that one table, indexed by code, serves all the features at once.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import NoneType
from typing import Any, Self

import numpy as np

from marginserve.core.binning import ODD_BIN
from marginserve.core.features.kind import Kind, Summary, json_type
from marginserve.core.matrix import Floats, Ints, Mask, Matrix, dense, sparse
from marginserve.core.raw.cells import NUMBER_TYPES, Cells
from marginserve.core.raw.columns import Column
from marginserve.core.raw.spelling import GAP_WORDS, Spellings, fold, loose, spell
from marginserve.errors import Fault, listing, shorten
from marginserve.options import Options

# Counted from a feature's first category.
UNSEEN, GAP = -2, -1
NO_COLUMN = -1
MAX_DENSE_WIDTH = 256  # With more columns, the vectors are sparse.

_DECIMAL = re.compile(r"(?P<sign>[-+]?)0*(?P<whole>[0-9]+)(\.(?P<fraction>[0-9]*?)0*)?")


@dataclass(frozen=True, eq=False)
class Categories(Kind):
    key = "category"
    option = "categorical"
    tensor_type = "BYTES"
    json_types = frozenset({str, NoneType})
    needs_spelling = can_warn = True

    categories: tuple[tuple[str, ...], ...] = ()
    # For each feature: from a `loose` spelling to the position of the category that it can only mean.
    aliases: tuple[dict[str, int], ...] = ()
    # By code: its column of the vectors, or NO_COLUMN if the training rows did not have it.
    columns: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def discover(cls, names: Sequence[str], columns: Sequence[Column], spellings: Spellings) -> Self:
        found = [_discover(name, column, spellings) for name, column in zip(names, columns, strict=True)]
        categories, aliases = zip(*found, strict=True)
        return replace(super().discover(names, columns, spellings), categories=categories, aliases=aliases)

    def read(self, cells: Cells) -> tuple[Ints, list[Fault]]:
        codes = cells.looked_up(self._coders)
        return codes, self._gap_faults(self.gaps(codes)) if np.count_nonzero(self._is_refused.take(codes)) else []

    def type_fault(self, at: int, value: Any) -> str | None:
        coder = self._coders[at]
        if type(value) in coder.json_types or (type(value) in NUMBER_TYPES and coder[value] == self._firsts[at] + GAP):
            return None
        return f"must be {'true or false' if bool in coder.json_types else 'a string'}, not {json_type(value)}"

    def gaps(self, part: Ints) -> Mask:
        return np.asarray(part == self._firsts + GAP)

    def unseen(self, part: Ints) -> dict[str, Ints]:
        is_unseen = self._is_unseen.take(part)
        return self._rows_by_feature(is_unseen) if np.count_nonzero(is_unseen) else {}

    def blank(self) -> Ints:
        return self._firsts[None, :] + GAP

    def learn(self, part: Ints, options: Options) -> Self:
        is_seen = np.bincount(part.ravel(), minlength=len(self._code_owners)) > 0
        return replace(self, columns=np.where(is_seen, np.cumsum(is_seen) - 1, NO_COLUMN))

    def vectorise(self, part: Ints) -> Matrix:
        columns = self.columns.take(part)
        if self.width <= MAX_DENSE_WIDTH:
            vectors = np.zeros((len(part), self.width + 1))  # NO_COLUMN lands in the last.
            vectors[np.arange(len(part))[:, None], columns] = 1
            return vectors[:, :-1]
        is_known = columns != NO_COLUMN
        starts = np.append(0, np.cumsum(is_known.sum(axis=1)))
        return sparse((np.ones(starts[-1]), columns[is_known], starts), (len(part), self.width))

    @cached_property
    def owners(self) -> Ints:
        return self._code_owners[self._column_codes]

    def column_name(self, column: int) -> str:
        at = int(self.owners[column])
        position = int(self._column_codes[column] - self._firsts[at])
        return f"{self.names[at]} = {'(a gap)' if position == GAP else self.categories[at][position]}"

    def linear(self, weights: Matrix) -> Callable[[Ints], Floats]:
        by_code = np.vstack([dense(weights), np.zeros(weights.shape[1])])[self.columns]
        return lambda part: np.add.reduce(by_code.take(part, axis=0), axis=1)

    def describe(self, at: int) -> dict[str, Any]:
        first = self._firsts[at]
        known = [text for code, text in enumerate(self.categories[at], first) if not self._is_unseen[code]]
        return super().describe(at) | ({"type": "boolean"} if self._is_boolean(at) else {"categories": known})

    def hashable_values(self, part: Ints) -> Matrix:
        """An unseen value and a gap get numbers that no checksum can be."""
        by_code = [(-1, -2, *(zlib.crc32(text.encode()) for text in texts)) for texts in self.categories]
        return np.concatenate(by_code, dtype=np.float64).take(part)

    def summarise(self, part: Ints) -> Summary:
        """Bins go by code. The rarer categories share one."""
        counts = np.bincount(part.ravel(), minlength=len(self._code_owners))
        bins, commonest = np.full(len(counts), ODD_BIN), np.zeros(len(self.names), np.int64)
        for at, (first, texts) in enumerate(zip(self._firsts.tolist(), self.categories, strict=True)):
            by_count = np.argsort(-counts[first : first + len(texts)], kind="stable")
            bins[first + by_count] = np.minimum(np.arange(len(texts)), ODD_BIN - 1)
            commonest[at] = by_count[0] if texts else GAP
        return {"bins": np.where(self._is_unseen, ODD_BIN, bins), "commonest": commonest}

    def usual(self, summary: Summary, at: int) -> dict[str, Any]:
        position = summary["commonest"][at]
        text = "" if position == GAP else self.categories[at][position]
        return {"typical": text == "true" if self._is_boolean(at) else text}

    def drift_bins(self, summary: Summary, part: Ints, watched: Ints) -> Ints:
        return np.asarray(summary["bins"][part[:, watched]])

    def _is_boolean(self, at: int) -> bool:
        return self.categories[at] in (("false", "true"), ("false",), ("true",))

    @cached_property
    def _firsts(self) -> Ints:
        """The code of each feature's first category."""
        return np.array([-UNSEEN, *(len(texts) - UNSEEN for texts in self.categories[:-1])]).cumsum()

    @cached_property
    def _code_owners(self) -> Ints:
        return np.repeat(np.arange(len(self.names)), [len(texts) - UNSEEN for texts in self.categories])

    @cached_property
    def _column_codes(self) -> Ints:
        """The last code for each column, since a gap may share a category's."""
        columns, from_the_end = np.unique(self.columns[::-1], return_index=True)
        return np.asarray((len(self.columns) - 1 - from_the_end)[columns != NO_COLUMN])

    @cached_property
    def _is_unseen(self) -> Mask:
        is_unseen: Mask = self.columns == NO_COLUMN
        is_unseen[self._firsts + GAP] = False
        return is_unseen

    @cached_property
    def _is_refused(self) -> Mask:
        is_refused = np.zeros(len(self._code_owners), dtype=bool)
        is_refused[self._firsts + GAP] = ~np.array(self.nullable)
        return is_refused

    @cached_property
    def _coders(self) -> list["_Coder"]:
        features = zip(self._firsts.tolist(), self.categories, self.aliases, strict=True)
        return [_Coder(first, texts, aliases, self.gap_words) for first, texts, aliases in features]


class _Coder(dict[Any, int]):
    """One feature's codes by plain look-up. Other spellings and types take the slow way, and are not kept."""

    def __init__(self, first: int, texts: Sequence[str], aliases: dict[str, int], gap_words: frozenset[str]) -> None:
        super().__init__({text: code for code, text in enumerate(texts, first) if fold(text) not in gap_words})
        self._first, self._aliases, self._gap_words = first, aliases, gap_words
        self.json_types: set[type] = {str, NoneType}
        if {"true", "false"} & set(map(fold, texts)):
            self.json_types.add(bool)
        if any(map(_DECIMAL.fullmatch, texts)):
            self.json_types |= NUMBER_TYPES

    def __missing__(self, value: Any) -> int:
        text = spell(value)
        if text in self:
            return self[text]
        return self._first + (GAP if fold(text) in self._gap_words else self._aliases.get(loose(text), UNSEEN))


def _discover(name: str, column: Column, spellings: Spellings) -> tuple[tuple[str, ...], dict[str, int]]:
    """One feature's categories and aliases."""
    counts, gap_words = column.distinct.counts(), spellings.gap_words
    gaps = sorted(text for text in counts if fold(text) in gap_words)
    if len({fold(text) for text in gaps} & GAP_WORDS) > 1:
        spellings.notes.append(f"In {shorten(name)}, read {listing(gaps)} all as a gap. --literal keeps one apart.")
    present = counts.keys() - gaps
    # Where every number is whole, 3.0 is how a column with gaps was saved. Beside 3.1 it is a version.
    is_whole = not any(parts and parts["fraction"] for parts in map(_DECIMAL.fullmatch, present))
    meanings = {text: text if text in spellings.literal else _tidy(text, is_whole) for text in present}
    totals: Counter[str] = Counter()
    for text, meaning in meanings.items():
        totals[meaning] += counts[text]
    slips = spellings.correct_slips(totals, _slip_key)
    meanings = {text: slips.get(meaning, meaning) for text, meaning in meanings.items()}
    spellings.note_merges(shorten(name), counts, meanings)
    categories = tuple(sorted(set(meanings.values())))
    return categories, _aliases(meanings, categories)


def _aliases(meanings: dict[str, str], categories: Sequence[str]) -> dict[str, int]:
    """`meanings` has the category of each spelling. An alias that two categories could claim is left out."""
    positions = {category: at for at, category in enumerate(categories)}
    claims: dict[str, set[int]] = {}
    for text, meaning in meanings.items():
        typed = _as_typed(meaning)
        is_taken = typed and typed[0] != meaning and typed[0] in positions  # By a category of just that spelling.
        for alias in (loose(text), *(() if is_taken else typed)):
            claims.setdefault(alias, set()).add(positions[meaning])
    return {alias: found.pop() for alias, found in sorted(claims.items()) if len(found) == 1}


def _slip_key(text: str) -> str:
    """The same for 00501 and 501, and for Yes and yes."""
    typed = _as_typed(text)
    return typed[0] if typed else loose(text)


def _tidy(text: str, is_whole: bool) -> str:
    """As the typed value would be spelled, so that a file and its dataframe have the same categories."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.partition(".")[0] if is_whole and _DECIMAL.fullmatch(text) else text


def _as_typed(text: str) -> tuple[str, ...]:
    """How a code such as 00501 arrives from a caller that took it for a number."""
    if not (parts := _DECIMAL.fullmatch(text)):
        return ()
    whole = parts["sign"].strip("+") + parts["whole"]
    return (f"{whole}.{parts['fraction']}",) if parts["fraction"] else (whole, f"{whole}.0")
