"""Predictions as CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from marginserve.core.matrix import Ints
from marginserve.core.raw.columns import Column
from marginserve.data.readers.series import SeriesColumn

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def predictions_csv(
    columns: Mapping[str, Any],
    scored: Ints,
    count: int,
    ids: Mapping[str, Column],
    own_id: Column | None,
    with_header: bool,
) -> bytes:
    """A line for each of `count` rows. `columns` are of the `scored` ones, and the others' fields are empty.

    The columns in `ids` come first, and the model's `own_id` last.
    """
    frame = pl.DataFrame([_defused(_series(values)).alias(name) for name, values in columns.items()])
    if len(scored) < count:
        places = np.full(count, np.nan)
        places[scored] = np.arange(len(scored))
        frame = frame.select(pl.all().gather(pl.Series(places, nan_to_null=True).cast(pl.Int64)))
    if own_id is not None:
        frame = frame.with_columns(id=_copied(own_id))
    taken = frame.columns
    for at, (name, column) in enumerate(ids.items()):
        heading = _defused(pl.Series([f"input_{name}" if name in taken else name]))[0]
        frame.insert_column(at, _copied(column).alias(heading))
    output = io.BytesIO()
    frame.write_csv(output, include_header=with_header)
    return output.getvalue()


def _copied(column: Column) -> pl.Series:
    assert isinstance(column, SeriesColumn)
    return _defused(column.text())


def _series(values: np.ndarray) -> pl.Series:
    return (
        pl.Series(values.tolist(), dtype=pl.String).replace("", None)
        if values.dtype.kind in "UO"
        else pl.Series(values)
    )


def _defused(cells: pl.Series) -> pl.Series:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run. Numbers need none."""
    if cells.dtype != pl.String:
        return cells
    cell = pl.first()
    is_formula = cell.str.contains(_FORMULA) & ~cell.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    return cells.to_frame().select(pl.when(is_formula).then("'" + cell).otherwise(cell)).to_series().alias(cells.name)
