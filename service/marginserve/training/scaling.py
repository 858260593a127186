"""Learn the preprocessing from the training rows."""

import numpy as np

from marginserve.core.matrix import MAX_DENSE_CELLS, Floats, Matrix, dense, stored_values
from marginserve.core.preprocessing import Preprocessor
from marginserve.core.schema import NamedSchema, Schema
from marginserve.errors import DataError
from marginserve.training.solvers.jit import compiled

MAX_MAGNITUDE = 1e100  # Sums of squares of anything larger could overflow.


def learn_preprocessing(schema: Schema, rows: Matrix, scale: str | None) -> tuple[Preprocessor, Matrix]:
    """The preprocessor, and the training rows after it."""
    is_sparse = not isinstance(rows, np.ndarray)
    scale = scale or ("none" if is_sparse else "standard")
    fills = _learn_fills(schema, dense(rows)) if isinstance(schema, NamedSchema) else None
    unscaled = Preprocessor(schema, fills)
    values = stored_values(rows)
    if not np.vdot(values, values) < MAX_MAGNITUDE**2:  # Also true of a gap or an infinity.
        rows = unscaled.fill_gaps(rows)
        if np.abs(stored_values(rows)).max() > MAX_MAGNITUDE:
            raise DataError(f"A value is larger than {MAX_MAGNITUDE:g}, the most that training can square.")
    if scale == "none":
        return unscaled, unscaled.vectorise(rows)
    if is_sparse and rows.shape[0] * rows.shape[1] > MAX_DENSE_CELLS:
        raise DataError(
            f"--scale {scale} would fill in all {rows.shape[0]:,} x {rows.shape[1]:,} cells of these sparse "
            f"rows, and the limit is {MAX_DENSE_CELLS:,}. Use --scale none."
        )
    rows = dense(rows)
    mean, deviation, least, most = _column_statistics(rows)
    offsets, scales = ((least + most) / 2, (most - least) / 2) if scale == "minmax" else (mean, deviation)
    # A column that varies only by rounding must not be blown up to unit size.
    scales[most - least <= 4 * np.spacing(np.abs(most))] = 1
    scales[scales == 0] = 1
    if isinstance(schema, NamedSchema):
        offsets[schema.categorical], scales[schema.categorical] = 0, 1
    preprocessor = Preprocessor(schema, fills, offsets, None if scale == "center" else scales)
    return preprocessor, preprocessor.vectorise(rows)


def _learn_fills(schema: NamedSchema, rows: Floats) -> Floats | None:
    """The median of a number, and the commonest of the categories."""
    gapped = [at for at, feature in enumerate(schema.features) if feature.has_gaps]
    fills = np.full(schema.width, np.nan)
    for at in gapped:
        present = rows[~np.isnan(rows[:, at]), at]
        if schema.features[at].categories is None:
            fills[at] = np.median(present) if present.size else 0.0
        else:
            fills[at] = np.bincount(present.astype(np.int64)).argmax() if present.size else -1
    return fills if gapped else None


@compiled
def _column_statistics(rows: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Mean, standard deviation, minimum and maximum in one pass, where NumPy needs five slow ones."""
    count, width = rows.shape
    table = np.zeros((4, width))
    sums, squares, least, most = table[0], table[1], table[2], table[3]
    for column in range(width):
        least[column] = most[column] = rows[0, column]
    for row in range(count):
        for column in range(width):
            value = rows[row, column]
            offset = value - rows[0, column]  # From a value of the column, so that no digits are lost.
            sums[column] += offset
            squares[column] += offset * offset
            least[column] = value if value < least[column] else least[column]
            most[column] = value if value > most[column] else most[column]
    for column in range(width):
        mean = sums[column] / count
        sums[column] = rows[0, column] + mean
        squares[column] = np.sqrt(abs(squares[column] / count - mean * mean))
    return sums, squares, least, most
