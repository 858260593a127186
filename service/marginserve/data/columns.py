"""The columns of one batch, as numbers, categories or labels. Faults are reported with their line."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from marginserve.core.matrix import Floats, Ints
from marginserve.core.schema import Feature, fold
from marginserve.data.numbers import Numbers, as_text, gap_words, parse_numbers, parse_plain
from marginserve.data.table import Batch, Table
from marginserve.errors import DataError, shorten


class Column:
    def __init__(self, table: Table, batch: Batch, position: int, missing: Sequence[str], plain: pl.Series) -> None:
        self.name, self.position = table.names[position], position
        self.cells = batch.cells.to_series(position)
        self._table, self._lines, self.missing, self._plain = table, batch.lines, missing, plain

    @cached_property
    def numbers(self) -> Numbers:
        if self._plain.has_nulls() or self.missing:
            return parse_numbers(self.cells, self._table.decimal, self.missing)
        return Numbers(self._plain)

    @cached_property
    def spellings(self) -> tuple[Ints, list[str | None]]:
        return distinct_spellings(self.cells, self.missing)

    def checked_numbers(self, remedy: str = "") -> pl.Series:
        values, is_word, is_ambiguous = self.numbers
        if is_word is not None:
            count = int(is_word.sum())
            others = f", and {count - 1:,} more of its cells are not numbers" if count > 1 else ""
            raise DataError(
                f"Column {shorten(self.name)} holds numbers, but {self.quote(is_word)}{others}. Correct it, "
                f"or pass it to --missing if it means a gap.{remedy}"
            )
        if is_ambiguous is not None:
            raise DataError(
                f"In column {shorten(self.name)}, {self.quote(is_ambiguous)}, whose mark could be decimal or "
                "between thousands. Pass --decimal . or --decimal , to say which."
            )
        return values

    def encode(self, feature: Feature) -> pl.Series:
        if feature.categories is None:
            return self.checked_numbers()
        codes, spellings = self.spellings
        return pl.Series(np.array([feature.code(text) for text in spellings])[codes])

    def quote(self, where: pl.Series) -> str:
        row = int(where.arg_true()[0])
        return f"{self._table.unit} {self._lines[row]} has {shorten(self.cells[row])}"


def columns_of(table: Table, batch: Batch, positions: Sequence[int], missing: Sequence[str]) -> list[Column]:
    plain = parse_plain(batch.cells[:, list(positions)], table.decimal).get_columns()
    return [Column(table, batch, at, missing, values) for at, values in zip(positions, plain, strict=True)]


def encode_rows(columns: Sequence[Column], features: Sequence[Feature]) -> Floats:
    encoded = [
        column.encode(feature).alias(str(column.position)) for column, feature in zip(columns, features, strict=True)
    ]
    frame, step = pl.DataFrame(encoded), 2**16 // len(encoded) + 64
    rows = np.empty(frame.shape)
    for start in range(0, len(rows), step):  # Turning columns into rows is twice as quick within the cache.
        rows[start : start + step] = frame[start : start + step].to_numpy()
    return rows


def distinct_spellings(cells: pl.Series, missing: Sequence[str]) -> tuple[Ints, list[str | None]]:
    """Each cell's position in a list of the distinct texts, where a gap is None."""
    text = as_text(cells).fill_null("")
    distinct, gaps = text.unique().sort(), gap_words(missing)
    codes = text.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    return codes, [None if fold(each) in gaps else each for each in distinct.to_list()]
