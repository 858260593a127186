"""Tell the format of a file from its contents, and open it."""

import io
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from marginserve.core.schema import category_text
from marginserve.data.delimited import open_delimited
from marginserve.data.layout import find_layout
from marginserve.data.libsvm import LibsvmFile, looks_like_libsvm
from marginserve.data.numbers import find_decimal_mark
from marginserve.data.settings import Reading
from marginserve.data.table import Batch, Table
from marginserve.data.text import SAMPLE_LINES, TextFile, read_lines
from marginserve.errors import DataError, listing, shorten

BATCH_CELLS = 1_000_000
_PYTHON_NAN = re.compile(r'": ?NaN(?=[,}])')  # Not JSON, but what Python's json module writes for a gap.


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name on whatever goes wrong while it is read."""
    try:
        yield
    except BrokenPipeError:
        raise
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise DataError(f"{path}: It cannot be read: {reason}.") from None


def open_file(path: Path, reading: Reading, expected: Collection[str]) -> Table | LibsvmFile:
    """`expected` are column names that a header would have."""
    if path.exists() and not path.is_file():
        raise DataError("It is a folder or a pipe. Name a file.")
    with path.open("rb") as binary:
        magic = binary.read(4)
    if magic == b"PAR1":
        return _open_parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return _open_workbook(path, reading, expected)
    file = TextFile(path, reading.encoding)
    lines = file.first_lines()
    start = "".join(lines[:50]).lstrip()
    if not start:
        raise DataError("It is empty.")
    if start.removeprefix("[").lstrip().startswith("{"):
        return _open_json_lines(file, start)
    if looks_like_libsvm(lines):
        return LibsvmFile(file)
    table = open_delimited(file, lines, reading, expected)
    if not file.encoding.lower().startswith("utf"):
        table.notes.append(f"Read as {file.encoding}. If letters look wrong, name its --encoding.")
    return table


def _open_parquet(path: Path) -> Table:
    scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    names = scan.collect_schema().names()
    return Table(names, True, _numbered(scan.collect_batches(chunk_size=BATCH_CELLS // len(names) + 1)), "row")


def _open_json_lines(file: TextFile, start: str) -> Table:
    if start.startswith("["):
        raise DataError("It is one JSON array. Save it as JSON Lines, with one object on each line.")

    def frames() -> Iterator[pl.DataFrame]:
        with file.open() as stream:
            while text := read_lines(stream):
                try:
                    if text.strip():
                        content = _PYTHON_NAN.sub('": null', text).encode()
                        yield pl.read_ndjson(io.BytesIO(content), infer_schema_length=None)
                except pl.exceptions.PolarsError as error:
                    reason = str(error).partition("\n")[0][:200]
                    raise DataError(f"It is not JSON Lines, with one object on each line: {reason}.") from None

    # A key may first appear on any line, so the names take a pass of their own.
    names = list(dict.fromkeys(name for frame in frames() for name in frame.columns))
    filled = (
        frame.with_columns(pl.Series(name, [None] * len(frame)) for name in names if name not in frame)[names]
        for frame in frames()
    )
    return Table(names, True, _numbered(filled), "row")


def _numbered(frames: Iterator[pl.DataFrame]) -> Iterator[Batch]:
    row = 1
    for frame in frames:
        frame.columns = [str(at) for at in range(frame.width)]
        yield Batch(frame, np.arange(row, row + len(frame)))
        row += len(frame)


def _open_workbook(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if reading.sheet is not None and reading.sheet not in names:
                raise DataError(f"There is no sheet {shorten(reading.sheet)}. The sheets are {listing(names)}.")
            sheets = (
                book.get_sheet_by_name(name, load_merged_cells=False)
                for name in ([reading.sheet] if reading.sheet else names)
            )
            filled = [sheet for sheet in sheets if sheet.height]
            # A cover sheet holds a title or two, and no table.
            sheet = min(filled, key=lambda sheet: min(sheet.height, sheet.width) < 2, default=None)
    except CalamineError as error:
        raise DataError(f"It cannot be read as a workbook ({error}). If it is a zip archive, unpack it.") from None
    if sheet is None or sheet.start is None:
        raise DataError("It is empty.")
    grid = ([_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=True))
    records = ((line, row) for line, row in enumerate(grid, sheet.start[0] + 1) if "".join(row).strip())
    sample = list(islice(records, SAMPLE_LINES))
    if not sample:
        raise DataError("It is empty.")
    layout = find_layout([row for _, row in sample], reading.header, expected)
    if len(names) > 1 and not reading.sheet:
        layout.notes.append(f"Read the sheet {shorten(sheet.name)}. --sheet names another.")

    def batches() -> Iterator[Batch]:
        rest, width = chain(sample[layout.first_row :], records), len(layout.names)
        while part := list(islice(rest, BATCH_CELLS // width + 1)):
            yield Batch.of_records([row[:width] for _, row in part], [line for line, _ in part], width)

    decimal = reading.decimal or find_decimal_mark([row for _, row in sample], ",")
    return Table(layout.names, layout.has_header, batches(), "row", decimal, layout.notes)


def _cell_text(cell: object) -> str:
    return cell.isoformat(" ") if isinstance(cell, datetime) else category_text(cell)
