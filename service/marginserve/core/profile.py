"""A summary of the rows that a model was built on, to tell later whether live rows are still like them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix
from marginserve.core.schema import NamedSchema, Schema

BINS = 11  # Up to ten for values, and the last for gaps and unseen categories.
MAX_WATCHED = 64  # Features. This bounds both the work per request and the metric's labels.


@dataclass(frozen=True, eq=False)
class Profile:
    """Each watched feature, and last the score, is cut into bins. No row can be recovered from this."""

    watched: Ints  # Positions of features.
    edges: Floats  # (watched + 1, BINS - 2). A value's bin is the number of edges under it.
    category_bins: Ints  # (watched, most categories + 1): the bin of each category; the last is for unseen.
    counts: Ints  # (watched + 1, BINS)
    typical: Floats  # Per feature: the median, or the commonest category. Empty for sparse rows.
    ranges: Floats  # (2, features): the 1st and 99th percentiles.

    @classmethod
    def of(cls, schema: Schema, rows: Matrix, scores: Floats, importance: Floats | None) -> Self:
        """With too many features to watch them all, `importance` picks; without it, the first ones."""
        named = schema.features if isinstance(schema, NamedSchema) else ()
        ranks = np.arange(len(named)) if importance is None else np.argsort(-importance[: len(named)], kind="stable")
        watched = np.sort(ranks[:MAX_WATCHED])
        table = rows if isinstance(rows, np.ndarray) else np.empty((rows.shape[0], 0))
        sizes = [len(named[at].categories or ()) for at in watched]
        category_bins = np.full((len(watched), max(sizes, default=0) + 1), -1)
        edges = np.full((len(watched) + 1, BINS - 2), np.inf)
        if scores.size:
            edges[-1] = _deciles(scores)
        typical, ranges = np.zeros(len(named)), np.zeros((2, len(named)))
        slots = {at: slot for slot, at in enumerate(watched.tolist())}
        for at, (feature, column) in enumerate(zip(named, np.sort(table.T, axis=1), strict=False)):
            values = column[~np.isnan(column)]
            if feature.categories is not None:
                by_count = np.argsort(-np.bincount(values.astype(np.int64), minlength=len(feature.categories)))
                typical[at] = by_count[0]
                if at in slots:  # The rarer categories share a bin.
                    category_bins[slots[at], by_count] = np.minimum(np.arange(len(by_count)), BINS - 2)
                    category_bins[slots[at], -1] = BINS - 1
            elif values.size:
                low, typical[at], high = values[[len(values) // 100, len(values) // 2, -1 - len(values) // 100]]
                ranges[:, at] = low, high
                if at in slots:
                    edges[slots[at]] = _deciles(values)
        empty = cls(watched, edges, category_bins, np.zeros((0, BINS), np.int64), typical, ranges)
        counts = np.vstack([empty.count_features(table), empty.count_scores(scores)])
        return cls(watched, edges, category_bins, counts, typical, ranges)

    def count_features(self, rows: Floats) -> Ints:
        values = rows[:, self.watched]
        bins = (values[:, :, None] > self.edges[:-1]).sum(axis=2)
        if (slots := self._categorical).size:
            bins[:, slots] = self.category_bins[slots, np.nan_to_num(values[:, slots], nan=-1).astype(np.int64)]
        bins[np.isnan(values)] = BINS - 1
        bins += np.arange(len(self.watched)) * BINS
        return np.bincount(bins.ravel(), minlength=len(self.watched) * BINS).reshape(-1, BINS)

    def count_scores(self, scores: Floats) -> Ints:
        return np.bincount(np.searchsorted(self.edges[-1], scores), minlength=BINS)

    def drift(self, live_counts: Floats) -> Floats:
        """The population stability index of each watched feature, and last of the score.

        Two small samples of one population differ by chance, by (bins - 1)·(1/n + 1/m) on average.
        That much is taken off, so that a small training set does not read as drift.
        """
        in_use = (self.counts + live_counts) > 0
        # Half a row in each bin keeps an empty one from making the index infinite.
        then, now = (np.where(in_use, counts + 0.5, 0.0) for counts in (self.counts, live_counts))
        sizes = [counts.sum(axis=1, keepdims=True) for counts in (then, now)]
        then, now = np.where(in_use, then / sizes[0], 1.0), np.where(in_use, now / sizes[1], 1.0)
        chance = (in_use.sum(axis=1) - 1) * (1 / sizes[0] + 1 / sizes[1])[:, 0]
        index: Floats = np.maximum(((now - then) * np.log(now / then)).sum(axis=1) - chance, 0.0)
        return index

    @cached_property
    def _categorical(self) -> Ints:
        return np.flatnonzero(self.category_bins[:, -1] >= 0)


def _deciles(values: Floats) -> Floats:
    """Fewer for few rows, so that each bin has about twenty. Unused edges are infinite."""
    ordered, bins = np.sort(values), int(np.clip(len(values) // 20, 2, BINS - 1))
    cuts = np.unique(ordered[np.arange(1, bins) * len(ordered) // bins])
    if cuts[-1] == ordered[-1]:  # No row lies above the last cut, so give the largest value its own bin.
        below = ordered[ordered < cuts[-1]]
        cuts = np.unique(np.append(cuts, below[-1] if below.size else cuts[-1] - 1e-6 * (abs(cuts[-1]) or 1)))[
            -(BINS - 2) :
        ]
    # A little above the value, so that one that comes back a rounding error larger keeps its bin.
    return np.pad(cuts + 1e-9 * (ordered[-1] - ordered[0]), (0, BINS - 2 - len(cuts)), constant_values=np.inf)
