"""What every tabular format is read into: named columns of raw cells, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from marginserve.core.matrix import Ints, Mask
from marginserve.errors import DataError, listing

_TOTAL_WORDS = ("total", "totals", "total:", "grand total", "sum")


@dataclass(frozen=True, eq=False)
class Batch:
    cells: pl.DataFrame  # Columns go by position; their names here mean nothing.
    lines: Ints  # Where each row is in the file, from 1.

    @classmethod
    def of_records(cls, records: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> Self:
        columns = zip(*records, strict=True) if records else [()] * width
        cells = pl.DataFrame([pl.Series(str(at), column, pl.String) for at, column in enumerate(columns)])
        return cls(cells, np.array(lines, dtype=np.int64))

    def filter(self, keep: Mask) -> Self:
        return self if keep.all() else type(self)(self.cells.filter(pl.Series(keep)), self.lines[keep])


@dataclass(eq=False)
class Table:
    names: list[str]
    has_header: bool
    source: Iterator[Batch]
    unit: str = "line"  # What the user's editor calls a row.
    decimal: str | None = "."  # None if nothing in the file tells.
    notes: list[str] = field(default_factory=list)
    # Columns of decimals that a text reader will turn into numbers at once, which is quicker.
    # Take a column out, before reading, if its spelling matters.
    decimal_columns: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(f"More than one column is called {listing(repeated)}. Rename or remove one.")

    def batches(self) -> Iterator[Batch]:
        """Can be gone through once. A closing row of totals is not data."""
        held = None
        for batch in self.source:
            if len(batch.lines):
                if held is not None:
                    yield held
                held = batch
        if held is None:
            raise DataError("It has no rows of data.")
        first_cell = next((str(cell).strip() for cell in held.cells.row(-1) if cell not in (None, "")), "")
        is_usual = any((column[:-1] == first_cell).any() for column in held.cells.select(pl.col(pl.String))[:, :3])
        if first_cell.lower() in _TOTAL_WORDS and not is_usual and len(held.lines) > 1:
            self.notes.append(f"Skipped {self.unit} {held.lines[-1]}, a row of totals.")
            held = Batch(held.cells[:-1], held.lines[:-1])
        yield held

    def whole(self) -> Batch:
        batches = list(self.batches())
        cells = pl.concat([batch.cells for batch in batches], how="vertical_relaxed", rechunk=False)
        return Batch(cells, np.concatenate([batch.lines for batch in batches]))


def numbered_name(position: int) -> str:
    return f"column_{position + 1}"
