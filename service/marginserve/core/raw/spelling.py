"""Raw values as text: which spellings mean a gap, and which are slips for another."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from marginserve.errors import DataError, counted, listing, shorten

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
# Compared after `fold`. "None" is left out: it is a real category too often.
GAP_WORDS = frozenset({"", "?", "na", "n/a", "nan", "null", "\\n", *_SPREADSHEET_ERRORS})


def spell(value: object) -> str:
    """A value as a file would spell it, so that 3.0, 3 and "3" are one. None and NaN are empty."""
    if isinstance(value, str):
        return value.strip() if value.isascii() else unicodedata.normalize("NFC", value.strip())
    if isinstance(value, bytes):
        return spell(value.decode(errors="backslashreplace"))
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else str(value)


def fold(text: str) -> str:
    """Text without case, padding and Unicode forms."""
    return unicodedata.normalize("NFKC", text).strip(" \t\r\n\0").lower()


def loose(text: str) -> str:
    """The same for spellings that differ only in case or a closing full stop."""
    return fold(text).removesuffix(".")


@dataclass(frozen=True)
class Spellings:
    """What the user said about spellings, and what reading them has to tell the user."""

    missing: Collection[str] = ()
    literal: Collection[str] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def missing_words(self) -> frozenset[str]:
        """Folded. A whole number is there both as -999 and as -999.0."""
        words = frozenset(map(fold, self.missing))
        whole = {parts[1] for word in words if (parts := re.fullmatch(r"(-?[0-9]+)(\.0)?", word))}
        return words.union(whole, (f"{word}.0" for word in whole))

    @property
    def gap_words(self) -> frozenset[str]:
        return (GAP_WORDS | self.missing_words) - set(map(fold, self.literal))

    def correct_slips(self, counts: Mapping[str, int], key: Callable[[str], str] = loose) -> dict[str, str]:
        """Each rare spelling of a common one, such as "yes" among many "Yes", with the common one.

        Spellings are alike if their `key` is. Where two such are both common, the difference means something, and
        nothing is a slip.
        """
        usual: dict[str, str] = {}
        slips = {}
        for text in sorted(counts, key=lambda text: (-counts[text], text)):
            main = usual.setdefault(key(text), text)
            if main != text and text not in self.literal:
                if counts[main] < (4 if counts[text] <= 2 else 10) * counts[text]:
                    return {}
                slips[text] = main
        return slips

    def note_merges(self, column: str, counts: Mapping[str, int], meanings: Mapping[str, object]) -> None:
        """Say which spellings were made one value, and which were kept apart though they are nearly the same."""
        usual: dict[object, str] = {}
        nearest: dict[str, str] = {}
        merged, apart = [], []
        for text in sorted(meanings, key=lambda text: (-counts[text], text)):
            if (main := usual.setdefault(meanings[text], text)) != text:
                merged.append(f"{shorten(text)} as {shorten(main)} in {counted(counts[text], 'row')}")
            elif (near := nearest.setdefault(loose(text), text)) != text:
                apart += [near, text]
        if merged:
            more = f", and {len(merged) - 5:,} more spellings" * (len(merged) > 5)
            self.notes.append(f"In {column}, read {', '.join(merged[:5])}{more}. --literal keeps a spelling apart.")
        if apart:
            self.notes.append(f"In {column}, kept {listing(list(dict.fromkeys(apart)), 6)} apart, as the data does.")


def column_named(wanted: str, present: Sequence[str]) -> str:
    """What a user gives may also be a position from 1."""
    is_position = wanted not in present and wanted.isdecimal() and 1 <= int(wanted) <= len(present)
    return present[int(wanted) - 1] if is_position else wanted


def find_columns(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted name is: spelled exactly, or else but for case and surrounding spaces."""
    matches = match_columns(wanted, present)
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


def match_columns(wanted: Sequence[str], present: Sequence[str]) -> list[list[int]]:
    """For each wanted name, all the columns that it could mean."""
    exact = _positions(present)
    folded = {} if exact.keys() >= set(wanted) else _positions(map(fold, present))
    return [exact.get(name) or folded.get(fold(name), []) for name in wanted]


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        found.setdefault(name, []).append(position)
    return found
