"""A summary of the rows that a model was built on, to tell later whether live rows are still like them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from marginserve.core.binning import BINS, decile_edges
from marginserve.core.features.features import Encoded, Features
from marginserve.core.features.kind import Summary
from marginserve.core.matrix import Floats, Ints
from marginserve.core.record import Record

MAX_WATCHED = 64  # Features. This bounds both the work per request and the metric's labels.


@dataclass(frozen=True, eq=False)
class Profile(Record):
    """Each watched feature, and last the score, is cut into bins. No row can be recovered from this."""

    summaries: tuple[Summary, ...]  # For each kind of feature.
    watched: tuple[Ints, ...]  # For each kind, positions among its features.
    score_edges: Floats
    counts: Ints  # (watched features + 1, BINS), kind after kind.

    @classmethod
    def of(cls, features: Features, rows: Encoded, scores: Floats, importance: Mapping[str, float]) -> Self:
        """With too many features to watch them all, the most important are, and then the first."""
        chosen = set(sorted(features.names, key=lambda name: -importance.get(name, 0))[:MAX_WATCHED])
        empty = cls(
            tuple(kind.summarise(part) for kind, part in zip(features.kinds, rows.parts, strict=True)),
            tuple(np.flatnonzero([name in chosen for name in kind.names]) for kind in features.kinds),
            decile_edges(scores),
            np.zeros((0, BINS), np.int64),
        )
        return replace(empty, counts=np.vstack([empty.count_features(features, rows), empty.count_scores(scores)]))

    def watched_names(self, features: Features) -> list[str]:
        return [kind.names[at] for kind, own in zip(features.kinds, self.watched, strict=True) for at in own]

    def usual(self, features: Features) -> dict[str, dict[str, Any]]:
        """By feature, in the model's order: its `typical` value, and what else callers are told of it."""
        summaries = dict(zip(features.kinds, self.summaries, strict=True))
        return {kind.names[at]: kind.usual(summaries[kind], at) for kind, at in features}

    def count_features(self, features: Features, rows: Encoded) -> Ints:
        kinds = zip(features.kinds, self.summaries, rows.parts, self.watched, strict=True)
        bins = np.hstack([kind.drift_bins(summary, part, own) for kind, summary, part, own in kinds])
        bins += np.arange(bins.shape[1]) * BINS
        return np.bincount(bins.ravel(), minlength=bins.shape[1] * BINS).reshape(-1, BINS)

    def count_scores(self, scores: Floats) -> Ints:
        return np.bincount(np.searchsorted(self.score_edges, scores), minlength=BINS)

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
