"""Numbers moved and stretched to a common scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from marginserve.core.matrix import Floats, Matrix, stored_values
from marginserve.core.record import Record
from marginserve.errors import DataError

MAX_MAGNITUDE = 1e100  # Sums of squares of anything larger could overflow.


@dataclass(frozen=True, eq=False)
class Scaling(Record):
    """(value - offset) / scale, with an entry for each column. None leaves that step out."""

    offsets: Floats | None = None
    scales: Floats | None = None

    @classmethod
    def learn(cls, rows: Floats, scale: str) -> Self:
        if scale == "none":
            return cls()
        if scale == "minmax":
            least, most = rows.min(axis=0), rows.max(axis=0)
            offsets, scales = (least + most) / 2, (most - least) / 2
        else:
            offsets, scales = _mean_and_deviation(rows)
        # A column that varies only by rounding must not be blown up to unit size.
        scales[scales <= 2 * np.spacing(np.abs(offsets))] = 1
        return cls(offsets, None if scale == "center" else scales)

    def apply(self, rows: Floats) -> Floats:
        if self.offsets is not None:
            rows = rows - self.offsets
            if self.scales is not None:
                rows /= self.scales
        return rows

    def linear(self, weights: Floats) -> Callable[[Floats], Floats]:
        """`apply(rows) @ weights`, with no division."""
        offsets = None if self.offsets is None else self.offsets[None]
        folded = weights if self.scales is None else weights / self.scales[:, None]
        # Offsets are not folded in: the difference of two large products would lose a timestamp's digits.
        return lambda rows: (rows if offsets is None else rows - offsets).dot(folded)


def check_magnitude(rows: Matrix) -> None:
    values = stored_values(rows)
    if values.size and max(np.maximum.reduce(values, None), -np.minimum.reduce(values, None)) > MAX_MAGNITUDE:
        raise DataError(f"A value is larger than {MAX_MAGNITUDE:g}, the most that training can square.")


def _mean_and_deviation(rows: Floats) -> tuple[Floats, Floats]:
    """In one pass over memory, where NumPy's own functions need four slow ones."""
    sums, squares = np.zeros((2, rows.shape[1]))
    step = 2**15 // rows.shape[1] + 16
    for start in range(0, len(rows), step):
        block = rows[start : start + step] - rows[0]  # From a value of the column, so that no digits are lost.
        ones = np.ones(len(block))
        sums += ones @ block
        squares += ones @ np.square(block, out=block)
    mean = sums / len(rows)
    return rows[0] + mean, np.sqrt(np.abs(squares / len(rows) - mean**2))
