"""CSV, TSV and their relatives.

Polars reads each chunk in which every line is plainly one full record. It is many times quicker than `records`.
"""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from marginserve.data.readers.decimal_mark import find_decimal_mark
from marginserve.data.readers.file_table import Chunk, FileTable
from marginserve.data.readers.layout import find_layout, usual_width
from marginserve.data.readers.records import (
    Record,
    find_swallowed_rows,
    has_bare_quotes,
    is_quoted_column,
    line_records,
    quoted_records,
)
from marginserve.data.readers.table import Hints, Table
from marginserve.data.readers.text import TextFile, read_lines
from marginserve.errors import DataError
from marginserve.options import Reading

SEPARATORS = "\t;|,"  # Ties go to the earlier, since commas also turn up inside numbers and text.
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+(e[-+]?[0-9]+)?|-?[0-9]e-[0-9]+")


def open_delimited(file: TextFile, lines: list[str], reading: Reading, hints: Hints) -> Table:
    """`lines` are the first lines of the file."""
    declared = re.fullmatch(r"sep=(.)", lines[0], re.IGNORECASE)  # Excel's hint.
    separator = declared[1] if declared else _find_separator(lines, hints)
    records = _sample(lines, separator)[bool(declared) :]
    if not records:
        raise DataError("It has no rows of data.")
    sample = [record.cells for record in records]
    layout = find_layout(sample, [f"line {record.first_line}" for record in records], reading.header, hints)
    rows = sample[layout.first_row :]
    decimal = reading.decimal or find_decimal_mark(rows, separator)
    columns = zip(*rows[:50], strict=False) if decimal == "." else ()
    body = _Body(
        file,
        separator,
        width=len(layout.names),
        skipped_lines=records[layout.first_row - 1].last_line if layout.first_row else int(bool(declared)),
        decimal_columns={at for at, cells in enumerate(columns) if _are_decimals(cells)},
    )
    return FileTable(
        names=layout.names,
        has_header=layout.has_header,
        ends_blank=layout.ends_blank,
        notes=layout.notes,
        chunks=body.chunks,
        unit="line",
        decimal=decimal,
        is_laid_out=True,
    )


def _sample(lines: list[str], separator: str) -> list[Record]:
    """The records that are not blank."""
    if has_bare_quotes("\n".join(lines), separator):
        records = [record for record in line_records(lines, 1) if not record.is_blank]
        if usual_width([record.cells for record in records])[1] > 0.9 * len(records):
            return records
    return [record for record in quoted_records(lines, separator, 1) if not record.is_blank]


def _find_separator(lines: list[str], hints: Hints) -> str:
    sample = lines[: max(60, 200_000 // (len(lines[len(lines) // 2]) + 1))]

    def agreement(separator: str) -> float:
        records = [record.cells for record in _sample(sample, separator)]
        width, count = usual_width(records) if records else (0, 0)
        return count / len(records) if width > 1 else 0

    best = max(SEPARATORS, key=agreement)
    is_one_name = [lines[0].strip()] in hints.headers  # A lone column of phrases is not parted by spaces.
    return " " if not agreement(best) and not is_one_name and agreement(" ") > 0.9 and len(sample) > 2 else best


def _are_decimals(cells: Collection[str]) -> bool:
    """Not if two spellings have one value, as the versions 1.1 and 1.10 do."""
    return all(map(_DECIMAL.fullmatch, cells)) and len(set(map(float, cells))) == len(set(cells))


@dataclass(frozen=True)
class _Body:
    file: TextFile
    separator: str
    width: int
    skipped_lines: int
    decimal_columns: set[int]  # Polars may read these as numbers at once, which is quicker.

    def chunks(self, spelled: Collection[int]) -> Iterator[Chunk]:
        decimals = self.decimal_columns - set(spelled)
        with self.file.open() as stream:
            line = 1 + sum(1 for _ in islice(stream, self.skipped_lines))
            while text := read_lines(stream):
                while text.endswith("\n\n") and (more := read_lines(stream, 1)):  # So that only the last ends blank.
                    text += more
                found = self._read_by_line(text, line) or self._read_plain(text, line, decimals)
                if decimals and not found:  # Perhaps a word such as NA. More are likely to follow.
                    found = self._read_plain(text, line, decimals := set())
                chunk, used = found or self._read_any(text, stream, line)
                line += used
                yield chunk

    def _read_by_line(self, text: str, line: int) -> tuple[Chunk, int] | None:
        if not has_bare_quotes(text, self.separator) or (self.width == 1 and is_quoted_column(text)):
            return None
        records = line_records(text.removesuffix("\n").split("\n"), line)
        if not all(len(record.cells) == self.width or record.is_blank for record in records):
            return None  # Then some quote does span lines.
        return self._chunk(records), len(records)

    def _read_plain(self, text: str, line: int, decimals: set[int]) -> tuple[Chunk, int] | None:
        separator, width = self.separator, self.width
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
        if len(cells) != count or spare:
            return None
        return Chunk(cells, np.arange(line, line + count)), count + blank_ending

    def _read_any(self, text: str, stream: IO[str], line: int) -> tuple[Chunk, int]:
        """Reads on into `stream` if the chunk ends inside a record."""
        records: list[Record] = []
        last = line + text.count("\n") - text.endswith("\n")
        for record in quoted_records(chain(io.StringIO(text), stream), self.separator, line):
            records.append(record)
            if record.last_line >= last:
                break
        used = records[-1].last_line - line + 1
        while records and not records[-1].cells:
            records.pop()
        return self._chunk(records), used

    def _chunk(self, records: Iterable[Record]) -> Chunk:
        rows, lines, spanning, width = [], [], [], self.width
        for record in records:
            start, end, cells = record
            if width == 1 and not cells:  # With one column, an empty line is how a gap is written.
                cells = [""]
            if len(cells) < width or "".join(cells[width:]).strip():
                if record.is_blank:
                    continue
                hint = " Is a quote left open?" if end > start else ""
                raise DataError(f"Line {start} has {len(cells)} cells, but the table has {width} columns.{hint}")
            if end > start:
                spanning.append(record)
            rows.append(cells[:width])
            lines.append(start)
        if spanning and (swallowed := find_swallowed_rows(spanning, rows, self.separator)):
            start, end, _ = swallowed
            raise DataError(f"Lines {start} to {end} are read as one row. Is a quote left open on line {start}?")
        return Chunk.of_records(rows, lines, width)
