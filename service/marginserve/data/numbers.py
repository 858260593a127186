"""Numbers as people write them: padded, with either decimal mark, grouped thousands, money or per cent."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from marginserve.core.schema import GAP_WORDS, fold

# A lone 1,234 or 1.234 could be either convention, so it is evidence of neither.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_POINT = re.compile(r"[-+]?([\d, ]*\.\d+(e[-+]?\d+)?|\d{1,3}(,\d{3}){2,})", re.IGNORECASE)
_COMMA = re.compile(r"[-+]?([\d.\s]*,\d+(e[-+]?\d+)?|\d{1,3}(\.\d{3}){2,})", re.IGNORECASE)


class Numbers(NamedTuple):
    values: pl.Series  # Null for a gap or a word.
    is_word: pl.Series | None = None  # None if no cell is one.
    is_ambiguous: pl.Series | None = None  # The cells whose value depends on an unknown decimal mark.


def find_decimal_mark(records: Sequence[Sequence[str]], separator: str) -> str | None:
    rows = records[: max(20, 20_000 // len(records[0]))] if records else []
    cells = {cell.strip(" $€£%") for record in rows for cell in record if "." in cell or "," in cell}
    clear = [cell for cell in cells if not _AMBIGUOUS.fullmatch(cell)]
    points, commas = (sum(bool(form.fullmatch(cell)) for cell in clear) for form in (_POINT, _COMMA))
    if points or commas:
        return "." if points >= commas else ","
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    return "." if separator == "," or (separator != ";" and not any("," in cell for cell in cells)) else None


def as_text(cells: pl.Series) -> pl.Series:
    """Typed cells as a CSV would spell them."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    return cells.cast(pl.String)


def gap_words(missing: Collection[str]) -> frozenset[str]:
    return GAP_WORDS | {fold(word) for word in missing}


def parse_plain(cells: pl.DataFrame, decimal: str | None) -> pl.DataFrame:
    """All columns at once, for the usual case. A column with a null here needs `parse_numbers`."""
    text = pl.col(pl.String).str.strip_chars_start(" ")
    if decimal != ".":
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", "." if decimal else "?"))
    typed = [name for name, dtype in cells.schema.items() if dtype.is_numeric()]
    others = [name for name, dtype in cells.schema.items() if not (dtype.is_numeric() or dtype == pl.String)]
    values = cells.with_columns(
        text.cast(pl.Float64, strict=False),
        pl.col(typed).cast(pl.Float64),
        *(pl.lit(None, pl.Float64).alias(name) for name in others),
    )
    return values.select(pl.when(pl.all().is_finite()).then(pl.all()))


def parse_numbers(cells: pl.Series, decimal: str | None, missing: Collection[str]) -> Numbers:
    """The file's decimal mark is used unless the other one makes more of this column into numbers."""
    if cells.dtype.is_numeric() and not missing and not cells.cast(pl.Float64).is_infinite().any():
        return Numbers(cells.cast(pl.Float64).fill_nan(None))
    text = as_text(cells).str.strip_chars(" \t\n\0\u00a0\u202f\u3000")
    is_gap = text.str.to_lowercase().is_in(list(gap_words(missing))).fill_null(True)
    text = text.set(is_gap, None)
    # Each distinct spelling is worked out once, which is what makes columns of words cheap.
    spellings = text.unique().drop_nulls()
    usual = _parse(spellings, decimal or ".")
    ambiguous = None
    if usual.has_nulls() or decimal is None:
        other = _parse(spellings, "." if decimal == "," else ",")
        if other.null_count() < usual.null_count():
            usual = other
        elif decimal is None and other.null_count() == usual.null_count() and (other != usual).any():
            ambiguous = text.is_in(spellings.filter(other != usual).implode()).fill_null(False)
    values = text.replace_strict(spellings, usual, default=None, return_dtype=pl.Float64)
    return Numbers(values, values.is_null() & ~is_gap if usual.has_nulls() else None, ambiguous)


def _parse(text: pl.Series, decimal: str) -> pl.Series:
    group, mark = ("[, '’]", r"\.") if decimal == "." else ("[. '’]", ",")
    cell = pl.first().str.normalize("NFKC").str.replace("−", "-").str.replace(r"^([-+]?)[$€£¥] ?", "$1")
    bare = cell.str.replace(r" ?[$€£¥%]$", "")
    is_number = bare.str.contains(rf"^[-+]?([0-9]*|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+)({mark}[0-9]*)?([eE].+)?$")
    value = bare.str.replace_all(group, "").str.replace(mark, ".").cast(pl.Float64, strict=False)
    value = pl.when(cell.str.ends_with("%")).then(value / 100).otherwise(value)
    return text.to_frame().select(pl.when(is_number & value.is_finite()).then(value)).to_series()
