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


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Features  # They have read the rows, but have not learned from any.
    rows: Encoded
    labels: Ints  # Positions in `classes`.
    classes: tuple[Label, ...]
    weights: Floats | None = None  # Of the rows.

    @classmethod
    def labelled(cls, features: Features, rows: Encoded, codes: Ints, meanings: Sequence[Label | None]) -> Self:
        """Row i has the label meanings[codes[i]], which is not None."""
        classes: list[Any] = sorted({label for label in meanings if label is not None})
        position = {label: at for at, label in enumerate(classes)}
        labels = np.array([position.get(label, -1) for label in meanings], dtype=np.int64)[codes]
        return cls(features, rows, labels, tuple(classes))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=len(self.classes))

    def take(self, positions: Ints) -> Self:
        weights = None if self.weights is None else self.weights[positions]
        return replace(self, rows=self.rows[positions], labels=self.labels[positions], weights=weights)

    def sample(self, limit: int) -> Self:
        """At most `limit` rows, always the same ones."""
        if len(self) <= limit:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), limit, replace=False)))

    def ready_to_train(self, positive: object) -> Self:
        """With its classes checked, and in the order that a model keeps them."""
        check_classes(self.classes, len(self))
        order = model_order(self.classes, positive)
        if order == self.classes:
            return self
        return replace(self, labels=np.array([order.index(each) for each in self.classes])[self.labels], classes=order)
