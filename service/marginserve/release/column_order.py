"""Rows lined up by one column's values, to see how much it tells of their labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, dense
from marginserve.data.dataset import Dataset


class LinedUp(NamedTuple):
    labels: Ints
    ranks: Ints  # From 0. Rows with one value share a rank, and gaps come last.


def by_each_column(dataset: Dataset, names: Sequence[str]) -> Iterator[LinedUp]:
    """Ties must not follow the file, which may be sorted by the label, so the rows are shuffled first."""
    dataset = dataset.take(np.random.default_rng(0).permutation(len(dataset)))
    columns = dict(zip(dataset.features.names, dense(dataset.features.hashable_values(dataset.rows)).T, strict=True))
    return (_lined_up(columns[name], dataset.labels) for name in names)


def _lined_up(column: Floats, labels: Ints) -> LinedUp:
    values = np.where(np.isnan(column), np.inf, column)
    order = np.argsort(values)
    ordered = values[order]
    ranks = np.append(0, np.cumsum(ordered[1:] != ordered[:-1]))
    # Ties go back into their order, which is the same on every machine. A stable sort takes several times as long.
    order = np.sort(ranks * len(order) + order) - ranks * len(order)
    return LinedUp(labels[order], ranks)
