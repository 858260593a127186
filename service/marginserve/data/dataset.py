"""Encoded rows with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from marginserve.core.features.features import Encoded, Features
from marginserve.core.matrix import Floats, Ints
from marginserve.core.prediction import Label
from marginserve.data.classes import check_classes, model_order


def some_rows(count: int, limit: int) -> Ints:
    """At most `limit` positions among `count`, ascending, and always the same ones."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, limit), replace=False))


def thinned(weights: Floats) -> Ints:
    """Positions in a weighted sample that make an unweighted one."""
    return np.flatnonzero(np.random.default_rng(0).random(len(weights)) * weights.max(initial=0) < weights)


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Features  # They have read the rows, but have not learned from any.
    rows: Encoded
    labels: Ints  # Positions in `classes`.
    classes: tuple[Label, ...]
    # These have an entry for each row.
    weights: Floats | None = None
    groups: Ints | None = None  # Rows of one group stay on one side of every split.
    times: Floats | None = None  # If there are any, every split holds out the latest rows.
    sampling_weights: Floats | None = None  # In a sample that favours rare classes, they restore the classes' shares.

    @classmethod
    def labelled(cls, features: Features, rows: Encoded, codes: Ints, meanings: Sequence[Label | None]) -> Self:
        """Row i has the label meanings[codes[i]], which is not None."""
        classes: list[Any] = sorted({label for label in meanings if label is not None})
        if classes == meanings:
            return cls(features, rows, codes.astype(np.int64, copy=False), tuple(classes))
        position = {label: at for at, label in enumerate(classes)}
        labels = np.array([position.get(label, -1) for label in meanings], dtype=np.int64).take(codes)
        return cls(features, rows, labels, tuple(classes))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_counts(self) -> Ints:
        if len(self.classes) == 2:  # `bincount` is slow when it keeps adding to the same count.
            second = np.count_nonzero(self.labels)
            return np.array([len(self) - second, second])
        return np.bincount(self.labels, minlength=len(self.classes))

    @property
    def stands_for(self) -> Floats:
        """What each row counts for in a measure."""
        return np.ones(len(self)) if self.sampling_weights is None else self.sampling_weights

    @property
    def fit_weights(self) -> Floats | None:
        """What each row counts for in a fit. None if all count alike."""
        return self.sampling_weights if self.weights is None else self.weights * self.stands_for

    def take(self, positions: Ints) -> Self:
        names = ("rows", "labels", "weights", "groups", "times", "sampling_weights")
        by_row = {name: getattr(self, name) for name in names}
        return replace(self, **{name: values[positions] for name, values in by_row.items() if values is not None})

    def sample(self, limit: int) -> Self:
        """At most `limit` rows, always the same ones."""
        return self if len(self) <= limit else self.take(some_rows(len(self), limit))

    def in_true_shares(self) -> Self:
        """Without the extra rows of a rare class, for what cannot take weights."""
        if self.sampling_weights is None:
            return self
        return replace(self.take(thinned(self.sampling_weights)), sampling_weights=None)

    def ready_to_train(self, positive: object) -> Self:
        """With its classes checked, and in the order that a model keeps them."""
        check_classes(self.classes, len(self))
        order = model_order(self.classes, self.class_counts.tolist(), positive)
        if order == self.classes:
            return self
        places = [order.index(each) for each in self.classes]
        labels = 1 - self.labels if places == [1, 0] else np.array(places).take(self.labels)
        return replace(self, labels=labels, classes=order)
