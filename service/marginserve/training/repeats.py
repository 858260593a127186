"""Rows that are the same, or nearly. A copy among the training rows would make its twin too easy a test."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Ints, Matrix, sparse
from marginserve.data.dataset import Dataset
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.rows import Rows, as_rows, entries

Hashes: TypeAlias = NDArray[np.uint64]


def value_hashes(values: Matrix) -> Hashes:
    """They are compared with those that earlier releases saved, so the way to make them must never change."""
    hashes = np.zeros(values.shape[0], np.uint64)
    _add_values(as_rows(values), hashes)
    return hashes


class Copies(NamedTuple):
    rows: int
    groups: Ints  # The dataset's own, joined so that each copy is with its original.
    # So many, in all or in one class, that someone made them. A few are a sign that callers' rows will repeat too.
    are_made: bool


def find_copies(dataset: Dataset) -> Copies | None:
    """There are none if the features allow so few different rows that repeats are natural."""
    values = dataset.features.copy_keys(dataset.rows)
    hashes, rows = value_hashes(values), np.arange(len(dataset))
    repeats = _count_repeats(hashes)
    is_all_text = dataset.features.kinds == (dataset.features.text,)  # Chance alone does not write a text twice.
    if not repeats or (not is_all_text and 4 * _count_repeats(value_hashes(_shuffled_columns(values))) >= repeats):
        return None
    _, firsts, twins, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    # A row that is very common, such as one of zeros, is a usual case and not a copy.
    originals = np.where(sizes[twins] > max(20, len(rows) // 50), rows, firsts[twins])
    by_class = np.bincount(dataset.labels[originals != rows], minlength=len(dataset.classes))
    groups = originals if dataset.groups is None else _joined(dataset.groups, originals)
    are_made = bool((4 * by_class > np.maximum(dataset.class_counts, 40)).any())
    return Copies(int(by_class.sum()), groups, are_made) if by_class.any() else None


def _count_repeats(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _shuffled_columns(values: Matrix) -> Matrix:
    """Rows as chance alone would make them. Each column is turned round by a random number of rows."""
    random, count = np.random.default_rng(0), values.shape[0]
    order, shifts = random.permutation(count), np.asarray(random.integers(count, size=values.shape[1]))
    if isinstance(values, np.ndarray):
        shuffled = values.take(order, axis=0)
        for column, shift in enumerate(shifts.tolist()):
            shuffled[:, column] = np.roll(shuffled[:, column], shift)
        return shuffled
    cells = values.tocoo()
    return sparse((cells.data, ((order[cells.row] + shifts[cells.col]) % count, cells.col)), values.shape)


def _joined(groups: Ints, originals: Ints) -> Ints:
    """Rows that share a group or an original, directly or through other rows."""
    from scipy.sparse.csgraph import connected_components

    size = int(groups.max()) + 1
    links = sparse((np.ones(len(groups)), (groups, groups[originals])), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups], np.int64)


@compiled
def _add_values(rows: Rows, hashes: Any) -> None:
    for row in range(len(hashes)):
        columns, values = entries(rows, row)
        total = hashes[row]
        for at in range(len(values)):
            value = values[at] if values[at] == values[at] else np.inf  # NaN has many bit patterns.
            bits = np.float64(value).view(np.uint64) + np.uint64(columns[at])
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            total += bits if value != 0 else np.uint64(0)
        hashes[row] = total
