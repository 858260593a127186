"""Predictions as CSV that is safe to open in a spreadsheet."""

import io

import polars as pl

from marginserve.core.model import Prediction

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def predictions_csv(prediction: Prediction, ids: pl.Series | None, with_header: bool) -> bytes:
    columns = prediction.table()
    series = [
        _defused(
            pl.Series(name, values.tolist(), pl.String).replace("", None)
            if values.dtype.kind in "UO"
            else pl.Series(name, values)
        )
        for name, values in columns.items()
    ]
    if ids is not None:
        name = f"input_{ids.name}" if ids.name in columns else ids.name
        series.insert(0, _defused(ids).alias(_defused(pl.Series([name]))[0]))
    output = io.BytesIO()
    pl.DataFrame(series).write_csv(output, include_header=with_header)
    return output.getvalue()


def _defused(cells: pl.Series) -> pl.Series:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run. Numbers need none."""
    if cells.dtype != pl.String:
        return cells
    cell = pl.first()
    is_formula = cell.str.contains(_FORMULA) & ~cell.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    return cells.to_frame().select(pl.when(is_formula).then("'" + cell).otherwise(cell)).to_series().alias(cells.name)
