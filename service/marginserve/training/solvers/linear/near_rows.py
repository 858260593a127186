"""The rows that take part in a round of Newton's method, packed side by side so that loops over them vectorise."""

from typing import NamedTuple

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import inlined, inner


class NearRows(NamedTuple):
    """Each array has room for all the problem's rows. A round uses the first `count`."""

    places: Ints  # In the problem's arrays.
    ids: Ints
    band: Ints  # The places, among these, of the rows in the band, as of the last `list_band`.
    table: Floats  # Its lines are named below. As one array they are quicker to pass, and to compile.


TRIAL = 0  # The next multiplier, before it is clipped to its bounds.
LOWER = 1
UPPER = 2
SCALE = 3  # The row's own σ, over the round's.
CHANGE = 4  # Of the score, along the Newton direction.
IN_GRAM = 5  # 1 if the Gram matrix holds the row.
FALL = 6  # This and the next are room for `solve_by_rows`.
PER_BIAS = 7
LINES = 8


@inlined
def is_in_band(table: Floats, at: int) -> bool:
    """Is the row where the smoothed loss is quadratic?"""
    return bool((table[LOWER, at] < table[TRIAL, at]) & (table[TRIAL, at] < table[UPPER, at]))


@inner
def list_band(near: NearRows, count: int) -> None:
    end = 0
    for at in range(count):
        near.band[end] = at
        end += is_in_band(near.table, at)
