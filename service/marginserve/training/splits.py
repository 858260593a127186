"""Stratified, seeded ways to hold rows out."""

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.data.dataset import Dataset


def hold_out(dataset: Dataset, fraction: float, seed: int) -> tuple[Ints, Ints]:
    """Training rows and test rows. Every class keeps a training row.

    Each row draws a lot by its position, so rows added at the end of a file leave the others mostly where
    they were, and a new model can be tested on rows that the old one did not train on.
    """
    lots = np.random.default_rng(seed).random(len(dataset))
    is_test = np.zeros(len(dataset), dtype=bool)
    for label in range(len(dataset.classes)):
        members = np.flatnonzero(dataset.labels == label)
        count = min(round(fraction * len(members)), len(members) - 1)
        is_test[members[np.argpartition(lots[members], count)[:count]]] = True
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def make_folds(dataset: Dataset, count: int, seed: int) -> list[tuple[Ints, Ints]]:
    """Training and validation rows for up to `count` folds. The only row of a class is never held out."""
    order = np.random.default_rng(seed).permutation(len(dataset))
    order = order[np.argsort(dataset.labels[order], kind="stable")]
    order = order[dataset.class_counts[dataset.labels[order]] > 1]
    fold_of = np.full(len(dataset), -1)
    fold_of[order] = np.arange(len(order)) % count  # Dealt like cards, class after class.
    return [
        (np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(min(count, len(order)))
    ]
