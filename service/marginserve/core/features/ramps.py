"""Numbers cut at their quantiles, so that a model can bend where the data does and outliers lose their pull.

A ramp between two edges is clip((x - left) / (right - left), 0, 1). A linear model on a feature's ramps is a curve.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from marginserve.core.matrix import Floats, Ints, Sparse, sparse
from marginserve.core.record import Record

RAMPS = 16  # For a feature, at most.
SAMPLE_ROWS = 20_000
BLOCK_CELLS = 2**14  # What `_locate` works on stays in the cache.

_ZERO, _ONE = np.array(0.0), np.array(1.0)


@dataclass(frozen=True, eq=False)
class Ramps(Record):
    """A column for each ramp. The arrays have an entry for each, feature after feature."""

    owners: Ints
    lefts: Floats
    widths: Floats
    centre: Floats  # The training rows' mean.

    @classmethod
    def learn(cls, rows: Floats) -> Self:
        columns = np.sort(_sample(rows).T, axis=1)
        edges = [_edges(values) for values in columns]
        owners = np.repeat(np.arange(len(edges)), [len(each) - 1 for each in edges])
        lefts, widths = np.concatenate([each[:-1] for each in edges]), np.concatenate([np.diff(each) for each in edges])
        spread = columns[owners, :: len(columns[0]) // 500 + 1]  # Evenly through the sorted values.
        return cls(owners, lefts, widths, np.clip((spread - lefts[:, None]) / widths[:, None], 0, 1).mean(axis=1))

    def apply(self, rows: Floats) -> Floats:
        values = rows.take(self.owners, axis=1)
        lefts, widths = self._as_rows
        values -= lefts
        values /= widths
        return _clipped(values)

    def column_suffix(self, column: int) -> str:
        return f" from {self.lefts[column]:.4g} to {self.lefts[column] + self.widths[column]:.4g}"

    def linear(self, weights: Floats) -> Callable[[Floats], Floats]:
        """`apply(rows) @ weights`. For many rows and one boundary it is quicker to find each value's own ramp."""
        if weights.shape[1] > 1:
            return lambda rows: self.apply(rows) @ weights
        curves, ones = self.curves(weights[:, 0]), np.ones((len(self._firsts), 1))
        return lambda rows: self.apply(rows).dot(weights) if len(rows) < 16 else curves(rows) @ ones

    def curves(self, rises: Floats) -> Callable[[Floats], Floats]:
        """For each feature, the sum of its ramps times their `rises`."""
        levels = np.concatenate([np.cumsum(part) - part for part in np.split(rises, self._firsts[1:])])

        def heights(rows: Floats) -> Floats:
            found = np.empty(rows.shape)
            for span in self._blocks(len(rows)):
                ramps, shares = self._locate(rows[span])
                np.add(levels.take(ramps), shares * rises.take(ramps), out=found[span])
            return found

        return heights

    def differences(self, rows: Floats) -> tuple[Sparse, Floats]:
        """Each ramp less the feature's next, which leaves two values for a number and not sixteen.

        Also, for each column, 1 if it has such a next ramp.
        """
        values, columns = np.empty((*rows.shape, 2)), np.empty((*rows.shape, 2), np.int32)
        for span in self._blocks(len(rows)):
            ramps, shares = self._locate(rows[span])
            columns[span, :, 0], columns[span, :, 1] = np.maximum(ramps - 1, self._firsts), ramps
            values[span, :, 0], values[span, :, 1] = (1 - shares) * (ramps > self._firsts), shares
        from scipy.sparse import csr_array

        starts = np.arange(0, values.size + 1, 2 * rows.shape[1], dtype=np.int32 if values.size < 2**31 else np.int64)
        cells: Any = values.ravel(), columns.ravel(), starts
        found: Sparse = csr_array(cells, (len(rows), len(self.owners)))
        found.eliminate_zeros()
        return sparse(found), np.append(self.owners[1:] == self.owners[:-1], False).astype(np.float64)

    def _blocks(self, count: int) -> list[slice]:
        step = BLOCK_CELLS // len(self._firsts) + 1
        return [slice(start, start + step) for start in range(0, count, step)]

    def _locate(self, rows: Floats) -> tuple[Ints, Floats]:
        """For each cell: the ramp that it is on, and that ramp's value."""
        passed = (rows >= self._inner_edges).view(np.uint8)
        ramps = self._firsts + np.add.reduce(passed, axis=0, dtype=np.uint8)
        shares = (rows - self.lefts.take(ramps)) / self.widths.take(ramps)
        return ramps, _clipped(shares)

    @cached_property
    def _as_rows(self) -> tuple[Floats, Floats]:
        return self.lefts[None], self.widths[None]

    @cached_property
    def _firsts(self) -> Ints:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def _inner_edges(self) -> Floats:
        """With the shape (edges, 1, features), and infinite where a feature has fewer."""
        places = np.arange(len(self.owners)) - self._firsts[self.owners]
        edges = np.full((places.max() + 1, 1, len(self._firsts)), np.inf)
        edges[places, 0, self.owners] = self.lefts
        return edges[1:]


@dataclass(frozen=True, eq=False)
class Ranks(Record):
    """A column for each feature: the share of training rows below the value, standardised."""

    owners: Ints  # These three are of the ramps that make up the curve.
    lefts: Floats
    widths: Floats
    rises: Floats
    offsets: Floats  # For each feature.

    @classmethod
    def learn(cls, rows: Floats) -> Self:
        ramps, sample = Ramps.learn(rows), _sample(rows)
        rises = []
        for values in np.sort(sample.T, axis=1):
            edges = _edges(values)
            rises.append(np.diff(values.searchsorted(edges) + values.searchsorted(edges, "right")))
        heights = ramps.curves(np.concatenate(rises, dtype=np.float64))(sample)
        scales = np.where(heights.std(axis=0) > 0, heights.std(axis=0), np.inf)
        return cls(
            ramps.owners,
            ramps.lefts,
            ramps.widths,
            np.concatenate(rises) / scales[ramps.owners],
            heights.mean(axis=0) / scales,
        )

    def apply(self, rows: Floats) -> Floats:
        return self._heights(rows) - self.offsets

    def linear(self, weights: Floats) -> Callable[[Floats], Floats]:
        if weights.shape[1] > 1:
            return lambda rows: self.apply(rows) @ weights
        scores, offset = self._ramps.linear(self.rises[:, None] * weights[self.owners]), self.offsets @ weights
        return lambda rows: scores(rows) - offset

    @cached_property
    def _ramps(self) -> Ramps:
        return Ramps(self.owners, self.lefts, self.widths, np.empty(0))

    @cached_property
    def _heights(self) -> Callable[[Floats], Floats]:
        return self._ramps.curves(self.rises)


def _clipped(values: Floats) -> Floats:
    np.maximum(values, _ZERO, out=values)
    np.minimum(values, _ONE, out=values)
    return values


def _sample(rows: Floats) -> Floats:
    if len(rows) <= SAMPLE_ROWS:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), SAMPLE_ROWS, replace=False))]


def _edges(ordered: Floats) -> Floats:
    """Half are quantiles of the rows, and half of the distinct values, which a column of mostly zeros needs."""
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(distinct) <= RAMPS + 1:
        return np.asarray(distinct if len(distinct) > 1 else distinct[0] + np.array([0, 1 + abs(distinct[0])]))
    shares = np.linspace(0, 1, RAMPS + 1)
    picks = [
        values[np.rint(at * (len(values) - 1)).astype(np.int64)]
        for values, at in ((ordered, shares[::2]), (distinct, shares[1::2]))
    ]
    return np.unique(np.concatenate(picks))
