"""Kernel values for SMO: one row against a panel of other rows, fused into loops that vectorise.

A panel is a set of rows stored by column, so the dot products of a row x with all of them are
Σ xₖ·panel[k] over the non-zero xₖ alone. Common columns are dense lines of the panel. Rare ones,
such as most words of a text, list only the rows that fill them.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Floats, Ints, dense
from marginserve.training.solvers.jit import (
    allocating,
    by_type,
    compiled,
    inlined,
    inner,
    larger,
    unsigned,
    viewing,
    without_allocating,
)
from marginserve.training.solvers.rows import Rows, as_matrix, entries

LANES = 64  # Panels are padded to a multiple of this, which spares every loop a slow remainder.
DENSE_SHARE = 1 / 24  # A column filled in this share of the rows is quicker to handle as a dense one.
MIN_BLAS_WIDTH = 80
RARE, WIDE = -1, -2


class Points(NamedTuple):
    """Rows scaled so that K is 2^(x·z + baseₓ + base_z), or (x·z + baseₓ + base_z)^degree."""

    bounds: Ints  # Row i has its common entries from bounds[2i], and its rare ones from bounds[2i + 1].
    columns: Any  # A common column's line in the panel, or a rare column's own number.
    values: Any  # float32 or float64
    bases: Any
    wide: Floats  # The columns whose differences must be taken directly.
    full: Any  # The values as a matrix, if rows are so long and full that BLAS is quicker. Else empty.
    common_count: int
    width: int
    degree: int  # 0 for rbf.


def make_points(rows: Rows, count: int, origin: Floats, kernel: Kernel, dtype: type[np.floating[Any]]) -> Points:
    """Of the rows less the origin, which is 0 in the columns that a sparse row lacks. Zeros are left out."""
    width, is_rbf = len(origin), kernel.name == "rbf"
    filled, reach = np.zeros(width, np.int64), np.zeros(width)
    total = _survey(rows, count, origin, filled, reach)
    wide = kernel.wide_columns(reach).nonzero()[0]
    is_common = filled >= DENSE_SHARE * count
    is_common[wide] = False
    common, lines = is_common.nonzero()[0], np.empty(width, np.int64)
    lines[:], lines[common], lines[wide] = RARE, np.arange(len(common)), WIDE
    is_full = len(common) >= MIN_BLAS_WIDTH and 2 * total > count * width and np.count_nonzero(filled) == len(common)
    scale = math.sqrt(2 * kernel.gamma / math.log(2) if is_rbf else kernel.gamma)
    points = Points(
        bounds=np.zeros(2 * count + 1, dtype=np.int64),
        columns=np.empty(total + 1, dtype=np.uint32),
        values=np.empty(total + 1, dtype=dtype),
        bases=np.full(count, kernel.coef0 / 2, dtype=dtype),
        wide=np.ascontiguousarray((dense(as_matrix(rows, width)[:, wide]) - origin[wide]) * scale)
        if wide.size
        else np.empty((count, 0)),
        full=np.zeros((count, len(common)) if is_full else (0, 0), dtype),
        common_count=len(common),
        width=width,
        degree=0 if is_rbf else kernel.degree,
    )
    _fill_points(rows, origin, lines, scale, points)
    return points


def dot_products(points: Points, ids: Ints | slice) -> Any:
    """Of all pairs of `ids`, or nothing if they are better computed one row at a time."""
    if not points.full.size:
        return points.full
    rows = points.full[ids]
    return rows @ rows.T


@without_allocating
def _survey(rows: Rows, count: int, origin: Floats, filled: Ints, reach: Floats) -> int:
    """Count each column's values away from the origin, and find the furthest. Returns the count over all columns."""
    if rows.dense_width:  # This loop vectorises.
        for row in range(count):
            values = entries(rows, row)[1]
            for at in range(len(values)):
                filled[at] += values[at] != origin[at]
                reach[at] = larger(reach[at], abs(values[at] - origin[at]))
    else:
        for at in range(len(rows.values)):
            column = rows.columns[at]
            filled[column] += rows.values[at] != origin[column]
            reach[column] = larger(reach[column], abs(rows.values[at] - origin[column]))
    total = 0
    for at in range(len(filled)):
        total += filled[at]
    return total


@without_allocating
def _fill_points(rows: Rows, origin: Floats, lines: Ints, scale: float, points: Points) -> None:
    """Each entry is written before it is known to belong there, and the next overwrites one that does not."""
    end = unsigned(0)
    for row in range(len(points.bases)):
        columns, values = entries(rows, row)
        start, rare = unsigned(points.bounds[2 * row]), 0
        for at in range(len(values)):
            line, value = lines[columns[at]], values[at] - origin[columns[at]]
            points.columns[end], points.values[end] = line, scale * value
            end += unsigned((value != 0) & (line >= 0))
            rare += (value != 0) & (line == RARE)
        points.bounds[2 * row + 1] = end
        for at in range(len(values) if rare else 0):
            value = values[at] - origin[columns[at]]
            points.columns[end], points.values[end] = columns[at], scale * value
            end += unsigned((value != 0) & (lines[columns[at]] == RARE))
        points.bounds[2 * row + 2], norm = end, 0.0
        for place in range(start, end):
            norm += np.float64(points.values[place]) * points.values[place]
        if len(points.full):
            for place in range(start, end):
                points.full[row, points.columns[place]] = points.values[place]
        if not points.degree:
            points.bases[row] = -norm / 2


@viewing
def _part(points: Points, number: int) -> tuple[Any, Any]:
    start, stop = points.bounds[number], points.bounds[number + 1]
    return points.columns[start:stop], points.values[start:stop]


@inlined
def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@allocating
def aligned_lines(count: int, length: int, like: Any) -> Any:
    """An empty 2-D array whose lines start on cache lines, and not all in the same cache set."""
    stride = length + 16
    memory = np.empty(count * stride + 16, like.dtype)
    start = -np.int64(memory.ctypes.data) % 64 // memory.itemsize
    return memory[start : start + count * stride].reshape(count, stride)


@allocating
def new_panel(points: Points, ids: Ints, size: int) -> Any:
    """Room for any `size` consecutive rows of `ids`: (lines, spans, listed, places, values).

    A rare column's span says where its entries are in the last two. `listed` has the columns whose spans are in use.
    """
    most = 0
    for start in range(0, len(ids), size):
        rare = 0
        for row in ids[start : start + size]:
            rare += points.bounds[2 * row + 2] - points.bounds[2 * row + 1]
        most = max(most, rare)
    lines = aligned_lines(points.common_count + 1, padded(size), points.values)  # The last is for bases.
    spans, listed = np.zeros((points.width, 2), np.uint32), np.empty(most + 1, np.uint32)
    return lines, spans, listed, np.empty(most + 1, np.uint32), np.empty(most + 1, points.values.dtype)


@inner
def load_panel(points: Points, ids: Ints, panel: Any) -> int:
    """Returns how many rare columns it has listed, for `clear_panel`."""
    lines, spans, listed, places, rare_values = panel
    for line in range(len(lines)):
        for place in range(lines.shape[1]):
            lines[line, place] = 0
    used = 0
    for place in range(len(ids)):
        row = ids[place]
        lines[-1, place] = points.bases[row]
        columns, values = _part(points, 2 * row)
        for at in range(len(values)):
            lines[columns[at], place] = values[at]
        for column in _part(points, 2 * row + 1)[0]:  # Each span's end first counts its entries.
            listed[used] = column
            used += spans[column, 1] == 0
            spans[column, 1] += 1
    start = 0
    for column in listed[:used]:
        size = spans[column, 1]
        spans[column, 0] = spans[column, 1] = start
        start += size
    for place in range(len(ids)):
        columns, values = _part(points, 2 * ids[place] + 1)
        for at in range(len(values)):
            end = spans[columns[at], 1]
            places[end], rare_values[end], spans[columns[at], 1] = place, values[at], end + 1
    return used


@inner
def clear_panel(panel: Any, used: int) -> None:
    _, spans, listed, _, _ = panel
    for column in listed[:used]:
        spans[column, 0] = spans[column, 1] = 0


@inner
def kernel_row(points: Points, row: int, ids: Ints, panel: Any, out: Any) -> None:
    """out[j] = K(row, ids[j]), where the panel holds `ids`."""
    lines, spans, _, places, rare_values = panel
    size, base, bases = padded(len(ids)), points.bases[row], lines[-1]
    for j in range(size):
        out[j] = base + bases[j]
    columns, values = _part(points, 2 * row)
    whole = len(values) - len(values) % 4
    for at in range(0, whole, 4):  # Four lines at a time, to load and store `out` less often.
        a, b, c, d = lines[columns[at]], lines[columns[at + 1]], lines[columns[at + 2]], lines[columns[at + 3]]
        xa, xb, xc, xd = values[at], values[at + 1], values[at + 2], values[at + 3]
        for j in range(size):
            out[j] += xa * a[j] + xb * b[j] + xc * c[j] + xd * d[j]
    for at in range(whole, len(values)):
        a, xa = lines[columns[at]], values[at]
        for j in range(size):
            out[j] += xa * a[j]
    columns, values = _part(points, 2 * row + 1)
    for at in range(len(values)):
        value = values[at]
        for entry in range(unsigned(spans[columns[at], 0]), unsigned(spans[columns[at], 1])):
            out[places[entry]] += value * rare_values[entry]
    _apply_kernel(points, row, ids, out)


class LineSource(NamedTuple):
    """What the kernel matrix of a working set is computed from."""

    points: Points
    ids: Ints
    panel: Any
    products: Any  # Unless this is empty, the panel holds only the bases, and these are the rows' dot products.
    places: Ints  # Of the rows, in `products`.


@inner
def fill_line(source: LineSource, at: int, out: Any) -> None:
    """out[j] = K(ids[at], ids[j])."""
    points, ids, panel, products, places = source
    if len(products):
        known = products[places[at]]
        for j in range(len(ids)):
            out[j] = known[unsigned(places[j])]
        _from_products(points, ids[at], ids, panel[0][-1], out)
    else:
        kernel_row(points, ids[at], ids, panel, out)


@inner
def _from_products(points: Points, row: int, ids: Ints, bases: Any, out: Any) -> None:
    """Turn the row's dot products with `ids`, which have these bases, into kernel values."""
    base = points.bases[row]
    for j in range(len(ids)):
        out[j] += base + bases[j]
    for j in range(len(ids), padded(len(ids))):
        out[j] = 0
    _apply_kernel(points, row, ids, out)


@inner
def _apply_kernel(points: Points, row: int, ids: Ints, out: Any) -> None:
    size = padded(len(ids))
    for column in range(points.wide.shape[1]):
        for j in range(len(ids)):
            out[j] -= (points.wide[row, column] - points.wide[ids[j], column]) ** 2 / 2
    if not points.degree:
        for j in range(size):
            out[j] = _two_to_the(out[j])
    elif 2 <= points.degree <= 3:  # The usual ones, in a form that vectorises.
        for j in range(size):
            out[j] *= out[j] * out[j] if points.degree == 3 else out[j]
    else:
        for j in range(size):
            out[j] **= points.degree


@inlined
def self_kernel(points: Points, row: int) -> float:
    if not points.degree:
        return 1.0
    total = 2.0 * points.bases[row]
    for at in range(unsigned(points.bounds[2 * row]), unsigned(points.bounds[2 * row + 2])):
        total += np.float64(points.values[at]) * points.values[at]
    return float(total**points.degree)


@by_type
def _two_to_the(exponent: Any) -> Any:
    """2^x for x <= 0, to the precision of its type. The C library's version does not vectorise."""
    single = exponent == numba.float32
    layout: Any = (np.float32, np.int32, 23, 127) if single else (np.float64, np.int64, 52, 1023)
    real, whole, shift, one = layout
    series = np.polynomial.Chebyshev.interpolate(np.exp2, 6 if single else 11, domain=(-0.5, 0.5))
    terms = tuple(real(term) for term in series.convert(kind=np.polynomial.Polynomial).coef[::-1])
    floor = real(-60)  # Nothing beside 1, and it keeps products clear of the slow subnormal numbers.

    def two_to_the(exponent: Any) -> Any:
        exponent = larger(exponent, floor)
        nearest = np.rint(exponent)
        fraction, result = exponent - nearest, real(0)
        for term in terms:
            result = result * fraction + term
        return result * whole((whole(nearest) + one) << shift).view(real)

    return two_to_the


@compiled
def subtract_scores(points: Points, sources: Ints, weights: Floats, targets: Ints, residuals: Floats) -> None:
    """residuals[j] -= Σ weights[i]·K(sources[i], targets[j]), a panel of targets at a time."""
    size = 512 if points.common_count < 64 else 256 if points.common_count < 512 else 128
    panel = new_panel(points, targets, size)
    out = aligned_lines(1, size, points.values)[0]
    totals = aligned_lines(1, size, weights)[0]
    for start in range(0, len(targets), size):
        ids = targets[start : start + size]
        used = load_panel(points, ids, panel)
        for j in range(size):
            totals[j] = 0.0
        for at in range(len(sources)):
            kernel_row(points, sources[at], ids, panel, out)
            weight = weights[at]
            for j in range(padded(len(ids))):
                totals[j] += weight * out[j]
        clear_panel(panel, used)
        for j in range(len(ids)):
            residuals[start + j] -= totals[j]


def subtract_scores_by_blas(points: Points, sources: Ints, weights: Floats, targets: Ints, residuals: Floats) -> None:
    for first in range(0, len(sources), 2048):
        some, rows = slice(first, first + 2048), points.full[sources[first : first + 2048]]
        for start in range(0, len(targets), 1024):
            ids = targets[start : start + 1024]
            _subtract_block(points, sources[some], weights[some], ids, rows @ points.full[ids].T, residuals[start:])


@compiled
def _subtract_block(
    points: Points, sources: Ints, weights: Floats, ids: Ints, products: Any, residuals: Floats
) -> None:
    lines = aligned_lines(2, padded(len(ids)), points.values)
    out, bases = lines[0], lines[1]
    for j in range(len(ids)):
        bases[j] = points.bases[ids[j]]
    for at in range(len(sources)):
        for j in range(len(ids)):
            out[j] = products[at, j]
        _from_products(points, sources[at], ids, bases, out)
        weight = weights[at]
        for j in range(len(ids)):
            residuals[j] -= weight * out[j]
