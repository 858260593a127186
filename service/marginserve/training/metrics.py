"""How good some answers are, as a credit for each row.

The credits' mean is the measure, and higher is better. Their spread is the measure's own, to first order, so two
models are compared by the differences of their credits on the same rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Mask

LEAST_CHANCE = 1e-15

OF_LABELS = ("accuracy", "balanced_accuracy", "f1", "recall", "precision")  # These need no chances.
OF_RANKS = ("auc", "average_precision")


class Answers(NamedTuple):
    """With two classes, class 0 is the positive one."""

    labels: Ints
    winners: Ints
    chances: Floats  # With a column for each class. To rank two classes, any scores in the first column will do.

    @classmethod
    def of_labels(cls, labels: Ints, winners: Ints) -> "Answers":
        """Enough for the measures in OF_LABELS."""
        return cls(labels, winners, np.empty((len(labels), 0)))

    def take(self, rows: Ints | Mask) -> "Answers":
        return Answers(self.labels[rows], self.winners[rows], self.chances[rows])


def accuracy(answers: Answers) -> Floats:
    return np.asarray((answers.winners == answers.labels).astype(np.float64))


def balanced_accuracy(answers: Answers) -> Floats:
    present = np.flatnonzero(np.bincount(answers.labels))
    return _average([_mean_among(answers.winners == label, answers.labels == label) for label in present])


def log_loss(answers: Answers) -> Floats:
    """Negated."""
    return np.log(np.maximum(answers.chances[np.arange(len(answers.labels)), answers.labels], LEAST_CHANCE))


def auc(answers: Answers) -> Floats:
    def of_class(label: int) -> Floats:
        is_own, values = answers.labels == label, answers.chances[:, label]
        # For each row, the share of the other side's rows that it is ranked rightly against (DeLong's placements).
        beaten = np.where(is_own, _share_below(values, values[~is_own]), 1 - _share_below(values, values[is_own]))
        return np.asarray(_mean_among(beaten, is_own) + _mean_among(beaten, ~is_own) - beaten[is_own].mean())

    return _over_classes(answers, of_class, 0.5)


def average_precision(answers: Answers) -> Floats:
    def of_class(label: int) -> Floats:
        is_own, values = answers.labels == label, answers.chances[:, label]
        hits, named = (len(pool) - np.sort(pool).searchsorted(values) for pool in (values[is_own], values))
        return _mean_among(hits / named, is_own)

    return _over_classes(answers, of_class, 0.0)


def f1(answers: Answers) -> Floats:
    def of_class(label: int) -> Floats:
        is_own, is_named = answers.labels == label, answers.winners == label
        hits, sizes = 2.0 * (is_own & is_named), 1.0 * is_own + is_named
        value = hits.sum() / sizes.sum()
        return np.asarray(value + (hits - value * sizes) / sizes.mean())

    return _over_classes(answers, of_class, 0.0)


def recall(answers: Answers) -> Floats:
    return _over_classes(answers, lambda label: _mean_among(answers.winners == label, answers.labels == label), 0.0)


def precision(answers: Answers) -> Floats:
    """0 for a class that is never named."""

    def of_class(label: int) -> Floats:
        is_named = answers.winners == label
        return _mean_among(answers.labels == label, is_named) if is_named.any() else np.zeros(len(is_named))

    return _over_classes(answers, of_class, 0.0)


METRICS: dict[str, Callable[[Answers], Floats]] = {
    each.__name__: each
    for each in (accuracy, balanced_accuracy, auc, average_precision, f1, recall, precision, log_loss)
}


def credits(measure: str, answers: Answers, class_count: int) -> Floats:
    if measure in OF_LABELS:  # These count the classes by the columns of the chances, which there may not be.
        answers = answers._replace(chances=np.broadcast_to(0.0, (len(answers.labels), class_count)))
    return METRICS[measure](answers)


def lead(own_credits: Floats, rival_credits: Floats) -> tuple[float, float]:
    """How much better the first are, and the standard error of that."""
    differences = own_credits - rival_credits
    return float(differences.mean()), float(differences.std()) / math.sqrt(max(1, len(differences) - 1))


def _over_classes(answers: Answers, of_class: Callable[[int], Floats], undefined: float) -> Floats:
    """Of the positive class or, with three or more, the mean over the classes that some but not all rows have."""
    counts = np.bincount(answers.labels)[: 1 if answers.chances.shape[1] <= 2 else None]
    classes = np.flatnonzero((counts > 0) & (counts < len(answers.labels))).tolist()
    return _average([of_class(label) for label in classes] or [np.full(len(answers.labels), undefined)])


def _average(by_class: list[Floats]) -> Floats:
    return np.asarray(sum(by_class) / len(by_class))


def _mean_among(values: Floats | Mask, among: Mask) -> Floats:
    mean = values[among].mean()
    return np.asarray(mean + among * (values - mean) / among.mean())


def _share_below(values: Floats, pool: Floats) -> Floats:
    """A tie counts half."""
    ordered, order, shares = np.sort(pool), np.argsort(values), np.empty(len(values))  # Sorted look-ups are quicker.
    shares[order] = (ordered.searchsorted(values[order]) + ordered.searchsorted(values[order], "right")) / 2 / len(pool)
    return shares
