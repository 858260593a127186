"""Predictions as CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from marginserve.core.matrix import Ints
from marginserve.core.prediction import Label, Prediction
from marginserve.core.raw.columns import Column
from marginserve.data.readers.series import SeriesColumn

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def prediction_frame(prediction: Prediction, classes: Sequence[Label]) -> pl.DataFrame:
    """Turning a string for each row into Polars' own is slow, so each class and each warning is turned only once."""
    names, columns = _defused(pl.Series(np.array(classes))), []
    places = {"label": prediction.class_index, "runner_up": prediction.rival_index}
    for name, values in prediction.table().items():
        if name in places:
            columns.append(names.gather(places[name]).alias(name))
        elif name == "warnings":
            rows = sorted(prediction.warnings)
            texts = _defused(pl.Series(name, values[rows].tolist(), pl.String))
            columns.append(_spread(texts.to_frame(), np.array(rows, np.int64), len(values)).to_series())
        else:
            columns.append(pl.Series(name, values))
    by_class = () if prediction.probabilities is None else zip(classes, prediction.probabilities.T, strict=True)
    return pl.DataFrame([*columns, *(pl.Series(f"probability_{label}", chances) for label, chances in by_class)])


def predictions_csv(
    frame: pl.DataFrame,
    scored: Ints,
    count: int,
    ids: Mapping[str, Column],
    own_id: Column | None,
    with_header: bool,
) -> bytes:
    """A line for each of `count` rows. `frame` is of the `scored` ones, and the others' fields are empty.

    The columns in `ids` come first, and the model's `own_id` last.
    """
    if len(scored) < count:
        frame = _spread(frame, scored, count)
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


def _spread(frame: pl.DataFrame, rows: Ints, count: int) -> pl.DataFrame:
    """`count` rows, of which `rows` are the frame's and the others are empty."""
    places = np.full(count, np.nan)
    places[rows] = np.arange(len(rows))
    return frame.select(pl.all().gather(pl.Series(places, nan_to_null=True).cast(pl.Int64)))


def _defused(cells: pl.Series) -> pl.Series:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run. Numbers need none."""
    if cells.dtype != pl.String:
        return cells
    cell = pl.first()
    is_formula = cell.str.contains(_FORMULA) & ~cell.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    return cells.to_frame().select(pl.when(is_formula).then("'" + cell).otherwise(cell)).to_series().alias(cells.name)
