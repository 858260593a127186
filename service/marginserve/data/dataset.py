"""Encoded rows with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix
from marginserve.core.model import Label
from marginserve.core.schema import UNSEEN, NamedSchema, Schema
from marginserve.data.labels import check_classes, model_order


@dataclass(frozen=True, eq=False)
class Dataset:
    schema: Schema
    rows: Matrix
    labels: Ints  # Positions in `classes`.
    classes: tuple[Label, ...]
    weights: Floats | None = None

    @classmethod
    def labelled(cls, schema: Schema, rows: Matrix, codes: Ints, meanings: Sequence[Label | None]) -> Self:
        """Row i has the label meanings[codes[i]]. Rows whose label is None are left out."""
        classes: list[Any] = sorted({label for label in meanings if label is not None})
        position = {label: at for at, label in enumerate(classes)}
        labels = np.array([position.get(label, -1) for label in meanings], dtype=np.int64)[codes]
        dataset = cls(schema, rows, labels, tuple(classes))
        return dataset.take(np.flatnonzero(labels >= 0)) if labels.min(initial=0) < 0 else dataset

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=len(self.classes))

    def take(self, positions: Ints) -> Self:
        rows = self.rows.take(positions, axis=0) if isinstance(self.rows, np.ndarray) else self.rows[positions]
        return replace(self, rows=rows, labels=self.labels[positions])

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

    def split(self, train_rows: Ints, test_rows: Ints) -> tuple[Self, Self]:
        """A category that only the test rows have is unseen, as it would be in service."""
        train, test = self.take(train_rows), self.take(test_rows)
        if not isinstance(self.schema, NamedSchema):
            return train, test
        assert isinstance(train.rows, np.ndarray) and isinstance(test.rows, np.ndarray)
        features = list(self.schema.features)
        for at in self.schema.categorical:
            known = features[at].categories or ()
            seen = np.unique(train.rows[train.rows[:, at] >= 0, at]).astype(np.int64)
            if 0 < len(seen) < len(known):
                features[at] = replace(features[at], categories=tuple(known[code] for code in seen))
                recoded = np.full(len(known), UNSEEN)
                recoded[seen] = np.arange(len(seen))
                for column in (train.rows[:, at], test.rows[:, at]):
                    column[column >= 0] = recoded[column[column >= 0].astype(np.int64)]
        schema = replace(self.schema, features=tuple(features))
        return replace(train, schema=schema), replace(test, schema=schema)
