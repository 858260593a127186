"""How far each column of the new rows has moved from the profile that the live version kept of its own."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from marginserve.core.binning import ODD_BIN
from marginserve.core.matrix import Floats, Ints, dense
from marginserve.core.profile import Profile
from marginserve.data.dataset import Dataset

LEAST_ROWS = 30
SAME_SPREAD, RESCALED = 1.5, 5  # Times wider or narrower.
PILED_UP = 0.4  # A rise in one value's share of the rows.


@dataclass(frozen=True, eq=False)
class Column:
    values: Floats  # Without the gaps and the unseen categories. For a category or a text, their hashes.
    gap_share: float
    usual: dict[str, Any]  # What the live version tells callers of it.
    counts: tuple[Ints, Ints] | None  # The live version's rows and the new ones, by bin. None if it is not watched.

    @cached_property
    def moved(self) -> float:
        """From 0 to 1: the total variation distance between the bins' shares, less what chance gives."""
        if self._is_rescaled or self.has_gone_constant:
            return 1.0
        if self.counts is None:
            return 0.0
        before, now = self.counts
        by_chance = 0.4 * math.sqrt(np.count_nonzero(before + now) * (1 / before.sum() + 1 / now.sum()))
        return float(np.abs(before / before.sum() - now / now.sum()).sum() / 2 - by_chance)

    @cached_property
    def has_gone_constant(self) -> bool:
        """A column that seldom varied may have one value by luck, so ten live rows must have had another."""
        if self.counts is None or len(self.values) < LEAST_ROWS or np.ptp(self.values):
            return False
        before, now = (counts[:ODD_BIN] for counts in self.counts)
        has_new_values = len(self.values) < round((1 - self.gap_share) * self.counts[1].sum())
        return bool(before.sum() - before[now.argmax()] >= 10) and not has_new_values

    @cached_property
    def is_degraded(self) -> bool:
        """It has piled up on one value or on gaps, as when a default is written, or is on quite another scale."""
        if self._is_rescaled or self.has_gone_constant:  # Both can hide inside a bin, as beside many zeros.
            return True
        if self.counts is None:
            return False
        before = self.counts[0] / self.counts[0].sum()
        commonest = np.unique(self.values, return_counts=True)[1].max(initial=0) / self.counts[1].sum()
        return bool(max(self.gap_share - before[ODD_BIN], commonest - before.max()) > PILED_UP)

    @property
    def may_roll_on(self) -> bool:
        """It has new values but the same spread, as a week's number or a campaign's code would."""
        if self.is_degraded or self.counts is None:
            return False
        if not self.is_number:
            return bool(self.counts[1][ODD_BIN] > self.counts[1].sum() / 4)
        narrow, wide = self._widths
        return bool(wide < SAME_SPREAD * narrow)

    @property
    def is_number(self) -> bool:
        return "range" in self.usual

    def describe(self) -> str:
        if self.counts:
            before, now = (counts[ODD_BIN] / counts.sum() for counts in self.counts)
            if now - before > self.moved / 2:
                return f"is a gap or a value never seen in {now:.0%} of the rows, against the live {before:.0%}"
        if self.is_number and len(self.values):
            was = "ran from {:.4g} to {:.4g} in the live version's rows".format(*self.usual["range"])
            if self.has_gone_constant:
                return f"has gone constant: it is always {self.values[0]:.4g}, and {was}"
            low, high = self._range
            return f"has changed: it runs from {low:.4g} to {high:.4g}, and {was}"
        if self.has_gone_constant:
            return "has gone constant: every row has one value"
        return f"has changed: about {self.moved:.0%} of its rows would have to change to match the live ones"

    @property
    def _range(self) -> Floats:
        return np.quantile(self.values, [0.01, 0.99])

    @property
    def _is_rescaled(self) -> bool:
        narrow, wide = self._widths
        return bool(0 < RESCALED * narrow < wide)

    @cached_property
    def _widths(self) -> list[float]:
        """Of the live range and the new one, the smaller first. 0 where there are none to compare."""
        if not self.is_number or len(self.values) < LEAST_ROWS:
            return [0.0, 0.0]
        return sorted([float(np.ptp(self.usual["range"])), float(np.ptp(self._range))])


def compare_columns(profile: Profile, dataset: Dataset) -> dict[str, Column]:
    """The `dataset` was read by the live version's features."""
    features, rows = dataset.features, dataset.rows
    both_counts = zip(profile.counts, profile.count_features(features, rows), strict=False)
    counts, usual = dict(zip(profile.watched_names(features), both_counts, strict=True)), profile.usual(features)
    columns = {}
    for kind, part in zip(features.kinds, rows.parts, strict=True):
        values, gaps, unseen = dense(kind.hashable_values(part)), kind.gaps(part), kind.unseen(part)
        for at, name in enumerate(kind.names):
            known = np.setdiff1d(np.flatnonzero(~gaps[:, at]), unseen.get(name, []), assume_unique=True)
            columns[name] = Column(values[known, at], float(gaps[:, at].mean()), usual[name], counts.get(name))
    return columns
