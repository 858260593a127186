"""A table in a file, which its format's reader supplies as chunks of Polars columns."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from marginserve.core.matrix import Ints, Mask
from marginserve.data.readers.batch import TableBatch
from marginserve.data.readers.joining import JoinedFrames
from marginserve.data.readers.read_ahead import read_ahead
from marginserve.data.readers.series import SeriesColumns
from marginserve.data.readers.table import Table
from marginserve.errors import DataError, counted

CHUNK_CELLS = 1_000_000

_TOTAL_WORDS = ("total", "totals", "total:", "grand total", "sum")


class Chunk(NamedTuple):
    cells: pl.DataFrame  # Columns go by position; their names here mean nothing.
    lines: Ints  # Where each row is in the file, from 1.

    @classmethod
    def of_records(cls, records: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> Self:
        columns = zip(*records, strict=True) if records else [()] * width
        cells = pl.DataFrame([pl.Series(str(at), column, pl.String) for at, column in enumerate(columns)])
        return cls(cells, np.array(lines, dtype=np.int64))


@dataclass(eq=False, kw_only=True)
class FileTable(Table):
    chunks: Callable[[Collection[int]], Iterator[Chunk]]  # Is given the columns whose spelling matters.
    unit: str = "row"
    decimal: str | None = "."  # None if nothing in the file tells.
    is_laid_out: bool = False  # By a person, perhaps with blank rows and a closing row of totals.

    def batches(self, spelled: Collection[int], keep_blank: bool) -> Iterator[TableBatch]:
        return map(self._batch, read_ahead(self._data_chunks(spelled, keep_blank)))

    def whole(self, spelled: Collection[int], keep_blank: bool) -> TableBatch:
        cells, lines = JoinedFrames(), []
        for chunk in read_ahead(self._data_chunks(spelled, keep_blank)):
            cells.add(chunk.cells)
            lines.append(chunk.lines)
        with polars_errors():
            return self._batch(Chunk(cells.whole(), np.concatenate(lines)))

    def _batch(self, chunk: Chunk) -> TableBatch:
        return TableBatch(chunk.lines, self.unit, self.names, SeriesColumns(chunk.cells, self.decimal))

    def _data_chunks(self, spelled: Collection[int], keep_blank: bool) -> Iterator[Chunk]:
        held, blank_lines = None, []
        with polars_errors():
            for cells, lines in self.chunks(spelled):
                if self.is_laid_out and not keep_blank and (is_blank := _blank_rows(cells)) is not None:
                    blank_lines += lines[is_blank].tolist()
                    cells, lines = cells.filter(pl.Series(~is_blank)), lines[~is_blank]
                if len(lines):
                    if held is not None:
                        yield held
                    held = Chunk(cells, lines)
        if held is None:
            raise DataError("It has no rows of data.")
        if blank_lines:
            self.notes.append(
                f"Skipped {counted(len(blank_lines), 'row')} of empty cells, from {self.unit} {blank_lines[0]}."
            )
        if self.is_laid_out and _ends_in_totals(held.cells):
            self.notes.append(f"Skipped {self.unit} {held.lines[-1]}, a row of totals.")
            held = Chunk(held.cells[:-1], held.lines[:-1])
        yield held


def numbered_chunks(frames: Iterator[pl.DataFrame]) -> Iterator[Chunk]:
    row = 1
    for frame in frames:
        frame.columns = [str(at) for at in range(frame.width)]
        yield Chunk(frame, np.arange(row, row + len(frame)))
        row += len(frame)


@contextmanager
def polars_errors() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0][:200]
        raise DataError(f"It cannot be read: {reason}.") from None


def _blank_rows(cells: pl.DataFrame) -> Mask | None:
    is_blank = np.ones(len(cells), dtype=bool)
    for column in cells:  # The first is usually enough to rule them out.
        is_blank &= (
            column.is_null() if column.dtype.is_float() else column.fill_null("").str.strip_chars() == ""
        ).to_numpy()
        if not is_blank.any():
            return None
    return is_blank


def _ends_in_totals(cells: pl.DataFrame) -> bool:
    first_cell = next((str(cell).strip() for cell in cells.row(-1) if cell not in (None, "")), "")
    if first_cell.lower() not in _TOTAL_WORDS or len(cells) == 1:
        return False
    return not any((column[:-1].str.strip_chars() == first_cell).any() for column in cells.select(pl.col(pl.String)))
