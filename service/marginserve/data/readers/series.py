"""A file's columns, held by Polars."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Ints
from marginserve.core.raw.columns import Column, Declared, Distinct
from marginserve.core.raw.spelling import spell


class SeriesColumns:
    """Polars turns them into numbers together, on every core."""

    def __init__(self, cells: pl.DataFrame, decimal: str | None) -> None:
        self._cells, self.decimal = cells, decimal

    def columns(self, positions: Sequence[int]) -> Sequence[Column]:
        some = SeriesColumns(pl.DataFrame([self._cells.to_series(at) for at in positions]), self.decimal)
        return [SeriesColumn(series, some) for series in some._cells]

    def take(self, rows: Ints) -> "SeriesColumns":
        is_taken = np.zeros(len(self._cells), dtype=bool)
        is_taken[rows] = True
        return SeriesColumns(self._cells.filter(pl.Series(is_taken)), self.decimal)

    @cached_property
    def plain_numbers(self) -> pl.DataFrame:
        text = pl.col(pl.String).str.strip_chars_start(" ")
        if self.decimal != ".":  # A cell with a point, or with a comma that nothing explains, is not plain.
            text = pl.when(~text.str.contains(".", literal=True)).then(
                text.str.replace(",", "." if self.decimal else "?")
            )
        types = self._cells.schema
        typed = {name for name, dtype in types.items() if dtype.is_numeric() or dtype == pl.Boolean}
        others = [name for name, dtype in types.items() if name not in typed and dtype != pl.String]
        return self._cells.with_columns(
            text.cast(pl.Float64, strict=False),
            pl.col(sorted(typed)).cast(pl.Float64),
            *(pl.lit(None, pl.Float64).alias(name) for name in others),
        )


class SeriesColumn(Column):
    def __init__(self, series: pl.Series, group: SeriesColumns) -> None:
        self.series, self._group, self.decimal = series, group, group.decimal

    def __len__(self) -> int:
        return len(self.series)

    def take(self, rows: Ints) -> Column:
        return lone_column(self.series.gather(rows), self.decimal)

    @cached_property
    def declared(self) -> Declared:
        dtype = self.series.dtype
        if dtype in (pl.Categorical, pl.Enum):
            return "category"
        if dtype.is_nested():
            return "nested"
        if dtype.is_temporal():
            return "date"
        return "boolean" if dtype == pl.Boolean else None

    @cached_property
    def plain_numbers(self) -> Floats:
        is_done = self.series.dtype == pl.Float64
        return (self.series if is_done else self._group.plain_numbers[self.series.name]).to_numpy()

    @cached_property
    def distinct(self) -> Distinct:
        text = self.text().fill_null("")
        spellings = text.unique().sort()
        codes = text.cast(pl.Enum(spellings)).to_physical().to_numpy().astype(np.int64)
        return Distinct(codes, [spell(each) for each in spellings.to_list()])

    def spellings(self) -> NDArray[np.object_]:
        return np.fromiter(map(spell, self.text().to_list()), object, len(self))

    def has_leading_zeros(self) -> bool:
        """Spelling out each of many columns of numbers is slow, so those with no such start are ruled out first."""
        if self.series.dtype != pl.String:
            return False
        return bool(self.series.str.contains(r"^\s*0[0-9]").any()) and super().has_leading_zeros()

    def text(self) -> pl.Series:
        """Typed cells as a CSV file would spell them."""
        dtype = self.series.dtype
        if (
            dtype == pl.String
            or dtype.is_integer()
            or dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Categorical, pl.Enum)
        ):
            return self.series.cast(pl.String)
        # Through text, a float32 keeps the digits that were meant.
        cells = self.series.cast(pl.String).cast(pl.Float64) if dtype == pl.Float32 else self.series
        if dtype.is_float():
            values, codes = np.unique(cells.to_numpy(), return_inverse=True)
            return _spelled(values.tolist()).gather(codes)
        return _spelled(cells.to_list())


def _spelled(cells: list[object]) -> pl.Series:
    return pl.Series([spell(cell) or None for cell in cells], dtype=pl.String)


def lone_column(series: pl.Series, decimal: str | None = ".") -> SeriesColumn:
    return SeriesColumn(series, SeriesColumns(series.to_frame(), decimal))
