"""Is a column a number, a category, free text, or something that a model should not see? Every source asks here."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from marginserve.core.features.categories import Categories
from marginserve.core.features.kind import Kind
from marginserve.core.features.numbers import Numbers
from marginserve.core.features.text import Texts
from marginserve.core.features.text_terms import UNSPACED, character_sorts
from marginserve.core.matrix import Floats, Ints
from marginserve.core.raw.columns import Column
from marginserve.core.raw.number_text import parse_number
from marginserve.core.raw.spelling import fold
from marginserve.data.identifiers import counts_up, is_id, is_id_name, is_repeating_id
from marginserve.errors import DataError, listing, shorten

MAX_CATEGORIES = 1000  # Unless the user asks for the column.
MAX_LONG_CATEGORIES = 100  # More values as long as sentences are free text, however often they recur.
SAMPLE_ROWS, FEW_ROWS = 10_000, 500

EMPTY, CONSTANT, ROW_ID = "empty", "the same in every row", "a row number or id"
DATES, NESTED, MANY_VALUES = "dates or times", "lists or objects", "an id or a code with too many values"
FREE_TEXT = "free text, which --text would use"

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-(0\d|1[0-2])$|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b|\d\d?:\d\d"
    rf"|\d\d?[- .]+{_MONTH}[- ,.]+\d{{2,4}}|([a-z]+, )?{_MONTH}\.? \d\d?,? \d{{4}}",
    re.IGNORECASE,
)
_NUMBER_WITH_UNIT = re.compile(r"[-+]?[\d.,]*\d\s*([^\d\s.,-][^\d]{0,9})")
_WORD = re.compile(r"(?<!\S)[^\w\s]*[^\W\d_][^\s\d]*(?!\S)")  # With a digit it is a code.


class Finding(NamedTuple):
    kind: type[Kind] | None  # What the column is if it is used. None if it cannot be.
    objection: str | None = None  # Why it is left out unless it is asked for.
    note: str | None = None  # For when it is used. It follows the column's name.
    is_prose: bool = False


def infer_kind(name: str, position: int, column: Column, gap_words: frozenset[str]) -> Finding:
    """A column of numbers with a few stray words is one of numbers. Reading it then names the words."""
    if column.declared == "nested":
        return Finding(None, NESTED)
    sample = column if len(column) <= SAMPLE_ROWS else column.take(_sample_rows(len(column)))
    if column.declared == "date":
        return _dates(sample, gap_words)
    if column.declared:
        return _categories(column, gap_words, is_declared=True)
    if text := _plainly_text(name, sample, gap_words):
        return text
    # A million different words are slow to spell out, and a sample tells as much.
    finding = _of_words(name, sample, gap_words) if sample is not column else None
    if finding and finding.objection in (DATES, MANY_VALUES, FREE_TEXT):
        return finding
    return _of_words(name, column, gap_words) or _of_numbers(name, position, column, sample, gap_words)


def with_lone_text(findings: dict[int, Finding]) -> dict[int, Finding]:
    """Where prose is all that there is to learn from, it is used as text."""
    if not all(finding.objection or finding.is_prose for finding in findings.values()):
        return findings
    text = Finding(Texts, note="is used as free text, since there is nothing else to learn from.")
    return {at: text if finding.is_prose else finding for at, finding in findings.items()}


def _plainly_text(name: str, sample: Column, gap_words: frozenset[str]) -> Finding | None:
    """Trying each of many texts as a number is slow. Where they hardly ever recur, a few tell as much."""
    if len(sample) < 2 * FEW_ROWS or not np.isnan(sample.plain_numbers[:20]).all():
        return None
    few = sample.take(np.arange(FEW_ROWS) * len(sample) // FEW_ROWS)
    finding = _of_words(name, few, gap_words) if len(few.distinct.spellings) > 0.95 * FEW_ROWS else None
    return finding if finding and finding.objection == FREE_TEXT else None


def _of_words(name: str, column: Column, gap_words: frozenset[str]) -> Finding | None:
    """None if the column holds no words."""
    values, word_rows, _ = column.as_numbers(gap_words)
    if not word_rows.size:
        return None
    codes, spellings = column.distinct
    numbers = values[~np.isnan(values)]
    present, distinct_numbers = len(word_rows) + len(numbers), len(np.unique(numbers))
    distinct_words = len({spellings[code] for code in np.flatnonzero(np.bincount(codes[word_rows])).tolist()})
    words = [spellings[code] for code in codes[word_rows[:1000]].tolist()]
    dates = sum(len(word) < 50 and bool(_DATE.match(word)) for word in words)  # A line of a log only starts with one.
    if dates > 0.9 * len(words) and 2 * len(word_rows) > present:
        return _dates(column, gap_words)
    is_code = distinct_words > max(10, present / 20)  # Such as ticket numbers, some with letters.
    is_scale = distinct_numbers <= 10 and len(word_rows) >= max(3, present / 20)  # Such as 0, 1, 2, 3+.
    if (distinct_numbers > distinct_words or 2 * len(word_rows) < present) and not (is_code or is_scale):
        return Finding(Numbers)
    units = {found and found[1] for found in map(_NUMBER_WITH_UNIT.fullmatch, words)}
    if distinct_words > 10 and None not in units and len(units) <= 3:
        raise DataError(
            f"Column {shorten(name)} holds numbers with a unit, such as {shorten(words[0])}. Remove the unit, or name "
            "the column in --ignore or --categorical."
        )
    finding = _categories(column, gap_words)
    if is_id_name(name):
        is_repeating = not finding.objection and is_repeating_id(name, list(column.distinct.counts().values()))
        return Finding(Categories, ROW_ID) if is_repeating else finding
    # The fewer the values, the longer they must be to count as sentences and not as the names of categories.
    least = 1.5 if finding.objection else 3 if 2 * distinct_words > present else 4
    is_varied = distinct_words > min(12, max(1, present / 2))
    if (
        not is_varied
        or _mean_words([spellings[code] for code in codes[word_rows[:: len(word_rows) // 300 + 1]]]) < least
    ):
        return finding
    is_free = finding.objection or distinct_words > MAX_LONG_CATEGORIES
    return Finding(Texts, FREE_TEXT, is_prose=True) if is_free else finding._replace(is_prose=True)


def _mean_words(texts: list[str]) -> float:
    """Where a script has no spaces, two characters count as a word."""
    joined = " ".join(text[:200] for text in texts)
    unspaced = np.count_nonzero(character_sorts(joined) == UNSPACED)
    return max(len(_WORD.findall(joined)), int(unspaced) / 2) / len(texts)


def _of_numbers(name: str, position: int, column: Column, sample: Column, gap_words: frozenset[str]) -> Finding:
    values = column.as_numbers(gap_words).values
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(least):
        return Finding(Numbers, EMPTY)
    is_whole = _are_whole(values[:1000]) and _are_whole(values)
    if is_whole and is_id(name, position, values):
        return Finding(Numbers, ROW_ID)
    if is_whole and least >= 0 and sample.has_leading_zeros():
        codes = "has leading zeros, so its values are codes. --numeric reads them as numbers."
        return _categories(column, gap_words)._replace(note=codes)
    if not is_whole and (versions := _version_note(sample)):
        return Finding(Numbers, note=versions)
    if least == most:  # A ticked box or nothing: filling the gaps with the median would make the two one.
        return Finding(Categories) if np.isnan(values).any() else Finding(Numbers, CONSTANT)
    note = "mostly counts up from row to row. If it only numbers the rows, name it in --ignore."
    return Finding(Numbers, note=note if counts_up(values) else None)


def _categories(column: Column, gap_words: frozenset[str], is_declared: bool = False) -> Finding:
    counts = column.distinct.counts()
    present = [count for text, count in counts.items() if fold(text) not in gap_words]
    if not present or len(counts) == 1:
        return Finding(Categories, CONSTANT if present else EMPTY)
    is_many = len(present) > MAX_CATEGORIES or (2 * len(present) > sum(present) and len(present) > 8)
    return Finding(Categories, MANY_VALUES if is_many and not is_declared else None)


def _dates(column: Column, gap_words: frozenset[str]) -> Finding:
    """A few that recur, such as months, can serve as categories."""
    return Finding(None if _categories(column, gap_words).objection else Categories, DATES)


def _version_note(sample: Column) -> str | None:
    """Where a few values recur, 1.1 and 1.10 may be two versions."""
    if len(np.unique(sample.plain_numbers[:200])) > min(30, len(sample) / 4):
        return None
    first_spelling: dict[float, str] = {}
    for text in sorted(set(sample.distinct.spellings)):
        value = parse_number(text, sample.decimal or ".")
        if value % 1 > 0 and (other := first_spelling.setdefault(value, text)) != text:
            return f"has {listing([other, text])}, which are one number. --categorical keeps them apart."
    return None


def _are_whole(values: Floats) -> bool:
    return not (np.abs(values - np.rint(values)) > 0).any()


@lru_cache(maxsize=1)
def _sample_rows(count: int) -> Ints:
    return np.sort(np.random.default_rng(0).choice(count, SAMPLE_ROWS, replace=False, shuffle=False))
