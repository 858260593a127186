"""Is a column a number, a category, or something that a model should not see?"""

import re
from collections import Counter

import numpy as np
import polars as pl

from marginserve.core.schema import Feature, category_text, near_spelling
from marginserve.data.columns import Column
from marginserve.data.numbers import as_text
from marginserve.data.table import numbered_name
from marginserve.errors import DataError, shorten

MAX_CATEGORIES = 1000  # Unless the user asks for the column.

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid)$|^(index|row|row[ _]?(number|num|id|names?)|#)$|unnamed: 0|__index_)|[a-z]I[dD]$"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-(0\d|1[0-2])\s*$|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b|\d\d?:\d\d"
    rf"|\d\d?[- .]+{_MONTH}[- ,.]+\d{{2,4}}|([a-z]+, )?{_MONTH}\.? \d\d?,? \d{{4}})"
)
_NUMBER_WITH_UNIT = r"^\s*[-+]?[\d.,]*\d\s*([^\d\s.,-][^\d]{0,9})$"


def describe(column: Column, is_wanted: bool, is_categorical: bool) -> Feature | str:
    """The feature, or why the column is left out. A wanted column is used if at all possible."""
    if is_categorical:
        return _categories(column)
    values, is_word, _ = column.numbers
    if is_word is None:
        if not values.count():
            return "empty"
        if not is_wanted and _is_id(column, values):
            return "a row number or id"
        return Feature(column.name, None, values.has_nulls())
    words = as_text(column.cells).filter(is_word).str.strip_chars()
    present, distinct_words, distinct_numbers = (
        len(words) + values.count(),
        words.n_unique(),
        values.drop_nulls().n_unique(),
    )
    if column.cells.dtype.is_nested():
        return "lists or objects"
    if words.head(1000).str.contains(_DATE).mean() > 0.9 and 2 * len(words) > present:  # type: ignore[operator]
        return "dates or times"
    is_code = distinct_words > max(10, present / 20)  # Such as ticket numbers, some with letters.
    is_scale = distinct_numbers <= 10 and len(words) >= max(3, present / 20)  # Such as 0, 1, 2, 3+.
    if (distinct_numbers > distinct_words or 2 * len(words) < present) and not (is_code or is_scale):
        column.checked_numbers(" If the column is one of categories, name it in --categorical.")
    units = words.head(1000).str.extract(_NUMBER_WITH_UNIT)
    if distinct_words > 10 and not units.has_nulls() and units.n_unique() <= 3:
        raise DataError(
            f"Column {shorten(column.name)} holds numbers with a unit: {column.quote(is_word)}. Remove the "
            "unit, or name the column in --ignore or --categorical."
        )
    distinct = distinct_words + distinct_numbers
    if not is_wanted and (distinct > MAX_CATEGORIES or (2 * distinct > present and distinct > 8)):
        return f"an id or free text, with {distinct:,} different values"
    return _categories(column)


def _categories(column: Column) -> Feature:
    """Near spellings are one category, under the commonest."""
    codes, spellings = column.spellings
    groups: dict[str, Counter[str]] = {}
    for spelling, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
        if spelling is not None:
            text = category_text(spelling)
            groups.setdefault(near_spelling(text), Counter())[text] += count
    categories = sorted(group.most_common(1)[0][0] for group in groups.values())
    return Feature(column.name, tuple(categories), None in spellings, tuple(column.missing))


def _is_id(column: Column, values: pl.Series) -> bool:
    count, head = len(values), values.head(100)
    if values.has_nulls() or not (head == head.round()).all():
        return False
    is_named = bool(_ID_NAME.search(column.name))
    is_nameless_first = column.position == 0 and column.name == numbered_name(0)
    if not is_named and head.n_unique() < 0.9 * len(head):
        return False
    distinct, span = values.n_unique(), float(np.ptp(values.to_numpy())) + 1
    if is_named:
        return 2 * distinct > count or distinct > 100
    if is_nameless_first and count >= 20 and distinct >= 0.9 * count:
        # Ids are long or mostly in order. An income in the first column is neither.
        numbers = values.to_numpy()
        return bool(np.median(numbers) >= 1e5 or np.mean(np.diff(numbers) > 0) > 0.75 or span == count)
    if distinct < count or not (values == values.round()).all():
        return False
    counts_rows = span == count and count >= (10 if column.position == 0 else 30)
    # What is left of row numbers after some rows were filtered out.
    return counts_rows or (column.position == 0 and count >= 50 and span < 10 * count and values.is_sorted())
