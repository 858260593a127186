"""Seeded ways to hold rows out. A group of rows stays on one side, and every class keeps a training row."""

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from marginserve.core.matrix import Floats, Ints, Mask
from marginserve.data.dataset import Dataset

Split: TypeAlias = tuple[Ints, Ints]  # The rows to train on, and those held out.

# With times, the folds hold out this much of the rows between them, and the last trains on the rest.
FOLDED_SHARE = 0.75
# In a sample, a class keeps at least this part of an even share of the rows, or all that it has.
LEAST_OF_EVEN_SHARE = 0.1


class Sample(NamedTuple):
    rows: Ints  # Ascending.
    dataset: Dataset


def hold_out(dataset: Dataset, fraction: float, seed: int) -> Split:
    """The latest rows if there are times, and otherwise a stratified draw.

    Each row draws a lot by its position, so rows added at the end of a file leave the others mostly where
    they were, and a new model can be tested on rows that the old one did not train on.
    """
    if dataset.times is not None:
        is_held = _first_share(_lateness(dataset, dataset.times), fraction)
    elif dataset.groups is not None:
        is_held = _first_share(_places_in_class(dataset, dataset.groups, seed), fraction)
    else:
        lots, is_held = np.random.default_rng(seed).random(len(dataset)), np.zeros(len(dataset), dtype=bool)
        for label in range(len(dataset.classes)):
            members = np.flatnonzero(dataset.labels == label)
            count = min(round(fraction * len(members)), len(members) - 1)
            is_held[members[np.argpartition(lots[members], count)[:count]]] = True
    return _keeping_every_class(dataset, ~is_held, is_held)


def make_folds(dataset: Dataset, count: int, seed: int) -> list[Split]:
    """Up to `count`. With times, each trains only on rows before those that it holds out, and the latest is first."""
    if dataset.times is not None:
        fold_of = (_lateness(dataset, dataset.times) * count / FOLDED_SHARE).astype(np.int64)
        if folds := _cut(dataset, [(fold_of > fold, fold_of == fold) for fold in range(min(count, fold_of.max()))]):
            return folds  # Rows that are all of one time have no order to keep.
    if dataset.groups is not None:
        fold_of = (_places_in_class(dataset, dataset.groups, seed + 1) * count).astype(np.int64)
    else:
        order = np.random.default_rng(seed).permutation(len(dataset))
        fold_of = np.empty(len(dataset), np.int64)
        fold_of[order[np.argsort(dataset.labels[order], kind="stable")]] = np.arange(len(order)) % count  # Like cards.
    return _cut(dataset, [(fold_of != fold, fold_of == fold) for fold in range(count)])


def sample(dataset: Dataset, limit: int, seed: int, among: Ints | None = None) -> Sample:
    """About `limit` rows. As in a case-control study, a rare class is drawn more often, and weighted down."""
    labels = dataset.labels if among is None else dataset.labels[among]
    if len(labels) <= limit:
        return Sample(np.arange(len(labels)), dataset) if among is None else Sample(among, dataset.take(among))
    counts, usual_rate = np.maximum(np.bincount(labels, minlength=len(dataset.classes)), 1), limit / len(labels)
    least = max(5, int(LEAST_OF_EVEN_SHARE * limit / len(counts)))
    lots = np.random.default_rng(seed + 2).random(len(labels))
    is_drawn, rates = lots < usual_rate, np.full(len(counts), usual_rate)
    for label in np.flatnonzero(np.bincount(labels[is_drawn], minlength=len(counts)) < least):
        members = np.flatnonzero(labels == label)
        is_drawn[members[np.argsort(lots[members])[:least]]] = True
        rates[label] = min(1, least / counts[label])
    rows = np.flatnonzero(is_drawn) if among is None else among[is_drawn]
    drawn = dataset.take(rows)
    if (rates == usual_rate).all():
        return Sample(rows, drawn)
    # The smaller of the two largest classes sets how much there is to learn from, so its rows keep their weight.
    weights = rates[np.argsort(counts)[-2]] / rates
    return Sample(rows, replace(drawn, sampling_weights=drawn.stands_for * weights[drawn.labels]))


def _cut(dataset: Dataset, masks: list[tuple[Mask, Mask]]) -> list[Split]:
    folds = (_keeping_every_class(dataset, is_trained, is_held) for is_trained, is_held in masks)
    return [fold for fold in folds if len(fold[1])]


def _first_share(places: Floats, fraction: float) -> Mask:
    """However large the first group or the latest time is, there is a test."""
    return np.asarray((places < fraction) | ((places == places.min()) & (fraction > 0)))


def _places_in_class(dataset: Dataset, groups: Ints, seed: int) -> Floats:
    """From 0 to 1: where each row's group stands in a shuffled line of the groups that start with the same class."""
    _, firsts, group_of, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    labels, lots = dataset.labels[firsts], np.random.default_rng(seed).random(len(dataset))[firsts]
    order, totals = np.argsort(labels + lots), np.bincount(labels, sizes)
    middles = np.empty(len(order))
    middles[order] = np.cumsum(sizes[order]) - sizes[order] / 2
    return np.asarray((middles - (np.cumsum(totals) - totals)[labels]) / totals[labels])[group_of]


def _lateness(dataset: Dataset, times: Floats) -> Floats:
    """From 0 for the latest row to 1 for the earliest. Rows of one time share a value, and so do those of a group."""
    if dataset.groups is not None:
        group_of = np.unique(dataset.groups, return_inverse=True)[1]
        latest = np.full(group_of.max() + 1, -np.inf)
        np.maximum.at(latest, group_of, times)
        times = latest[group_of]
    _, time_of, sizes = np.unique(times, return_inverse=True, return_counts=True)
    return np.asarray(1 - (np.cumsum(sizes) - sizes / 2) / len(times))[time_of]


def _keeping_every_class(dataset: Dataset, is_trained: Mask, is_held: Mask) -> Split:
    for label in np.flatnonzero(np.bincount(dataset.labels[is_trained], minlength=len(dataset.classes)) == 0):
        members = np.flatnonzero(dataset.labels == label)
        row = members[0 if dataset.times is None else dataset.times[members].argmin()]
        moved = row if dataset.groups is None else dataset.groups == dataset.groups[row]
        is_trained[moved], is_held[moved] = True, False
    return np.flatnonzero(is_trained), np.flatnonzero(is_held)
