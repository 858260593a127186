"""CSV, TSV and their relatives.

The csv module defines what a file means. Polars, many times quicker, reads each chunk in which every line
is plainly one full record.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from marginserve.data.layout import find_layout, usual_width
from marginserve.data.numbers import find_decimal_mark
from marginserve.data.settings import Reading
from marginserve.data.table import Batch, Table
from marginserve.data.text import TextFile, read_lines
from marginserve.errors import DataError

SEPARATORS = "\t;|,"  # Ties go to the earlier, since commas also turn up inside numbers and text.
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+(e[-+]?[0-9]+)?|-?[0-9]e-[0-9]+")
csv.field_size_limit(2**24)


def open_delimited(file: TextFile, lines: list[str], reading: Reading, expected: Collection[str]) -> Table:
    """`lines` are the first lines of the file."""
    declared = re.fullmatch(r"sep=(.)", lines[0], re.IGNORECASE)  # Excel's hint.
    separator = declared[1] if declared else _find_separator(lines)
    numbered = list(_records(lines, separator, 1))[bool(declared) :]
    if not numbered:
        raise DataError("It has no rows of data.")
    sample = [record for _, _, record in numbered]
    layout = find_layout(sample, reading.header, expected)
    skipped = numbered[layout.first_row - 1][1] if layout.first_row else int(bool(declared))
    decimal = reading.decimal or find_decimal_mark(sample[layout.first_row :], separator)
    columns = zip(*sample[layout.first_row :][:50], strict=False) if decimal == "." else ()
    decimals = {at for at, cells in enumerate(columns) if all(_DECIMAL.fullmatch(cell) for cell in cells)}
    source = _batches(file, separator, skipped, len(layout.names), decimals)
    return Table(layout.names, layout.has_header, source, "line", decimal, layout.notes, decimals)


def _find_separator(lines: list[str]) -> str:
    sample = lines[: max(60, 200_000 // (len(lines[len(lines) // 2]) + 1))]

    def agreement(separator: str) -> float:
        records = [record for _, _, record in _records(sample, separator, 1)]
        width, count = usual_width(records) if records else (0, 0)
        return count / len(records) if width > 1 else 0

    best = max(SEPARATORS, key=agreement)
    return " " if not agreement(best) and agreement(" ") > 0.9 and len(sample) > 2 else best


def _records(lines: Iterable[str], separator: str, first_line: int) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, last line and cells of each record that is not blank."""
    padding = " \n" if separator == " " else "\n"
    reader = csv.reader((line.strip(padding) + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    start = first_line
    try:
        for record in reader:
            if "".join(record).strip():
                yield start, first_line + reader.line_num - 1, record
            start = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(f"Line {start} cannot be read ({error}). Is a quote left open?") from None


def _batches(file: TextFile, separator: str, skipped: int, width: int, decimals: set[int]) -> Iterator[Batch]:
    with file.open() as stream:
        line = 1 + sum(1 for _ in islice(stream, skipped))
        while text := read_lines(stream):
            found = _read_plain(text, separator, width, line, decimals)
            if decimals and not found:  # Perhaps a word such as NA. More are likely to follow.
                found = _read_plain(text, separator, width, line, decimals := set())
            batch, used = found or _read_any(text, stream, separator, width, line)
            line += used
            yield batch


def _read_plain(text: str, separator: str, width: int, line: int, decimals: set[int]) -> tuple[Batch, int] | None:
    blank_ending = len(text) - len(text.rstrip("\n")) - 1 if text.endswith("\n\n") else 0
    lead = "\n" if text.startswith("x") else ""  # Polars could take an x for the start of a zlib stream.
    body = (lead + text[: len(text) - blank_ending]).encode()
    codes = np.frombuffer(body, np.uint8)
    count = int(np.count_nonzero(codes[len(lead) : -1] == ord("\n"))) + 1
    quotes = body.count(b'"') if '"' in text else 0
    is_padded = separator == " " or (quotes and f'{separator} "' in text)
    if is_padded or not separator.isascii() or quotes % 2 or text.isspace():
        return None
    schema = {str(at): pl.Float64 if at in decimals else pl.String for at in range(width)}
    try:
        cells = pl.read_csv(body, has_header=False, separator=separator, schema=schema, skip_lines=len(lead))
    except pl.exceptions.PolarsError:
        return None
    # Polars pads a short line with gaps, so every separator must be accounted for.
    spare = np.count_nonzero(codes == ord(separator)) - count * (width - 1)
    if quotes and (spare or cells[:, -1].has_nulls()):
        inside = pl.col(pl.String).str.count_matches(separator, literal=True).sum()
        spare -= sum(cells.select(inside, pl.lit(0)).row(0))
    if len(cells) != count or spare or _has_blank_row(cells):
        return None
    return Batch(cells, np.arange(line, line + count)), count + blank_ending


def _has_blank_row(cells: pl.DataFrame) -> bool:
    for column in cells:  # One column is usually enough to rule it out.
        is_blank = column.is_null() if column.dtype.is_float() else column.fill_null("").str.strip_chars() == ""
        if not is_blank.any():
            return False
    texts = pl.all().cast(pl.String).fill_null("").str.strip_chars()
    return cells.select(pl.all_horizontal(texts == "")).to_series().any()


def _read_any(text: str, stream: IO[str], separator: str, width: int, line: int) -> tuple[Batch, int]:
    """Reads on into `stream` if the chunk ends inside a record."""
    records, lines = [], []
    last = end = line + text.count("\n") - text.endswith("\n")
    for start, end, record in _records(chain(io.StringIO(text), stream), separator, line):
        if len(record) < width or "".join(record[width:]).strip():
            hint = " Is a quote left open?" if end > start else ""
            raise DataError(f"Line {start} has {len(record)} cells, but the table has {width} columns.{hint}")
        if end > start and sum(cell.count(separator) for cell in record) >= (end - start) * (width - 1) > 1:
            raise DataError(f"Lines {start} to {end} are read as one row. Is a quote left open on line {start}?")
        records.append(record[:width])
        lines.append(start)
        if end >= last:
            break
    return Batch.of_records(records, lines, width), max(end, last) - line + 1
