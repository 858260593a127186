"""How good some answers are, as a credit for each row.

The credits' mean is the measure, and higher is better. Their spread is the measure's own, to first order, so two
models are compared by the differences of their credits on the same rows.
"""

import math
from collections.abc import Callable, Iterable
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
    weights: Floats  # What each row stands for. Only a sample that favours rare classes has any but 1.

    @classmethod
    def of(cls, labels: Ints, winners: Ints, chances: Floats | None = None, weights: Floats | None = None) -> "Answers":
        """With no chances, it serves the measures in OF_LABELS."""
        chances = np.empty((len(labels), 0)) if chances is None else chances
        return cls(labels, winners, chances, np.ones(len(labels)) if weights is None else weights)

    @classmethod
    def joined(cls, parts: Iterable["Answers"]) -> "Answers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints | Mask) -> "Answers":
        return Answers._make(values[rows] for values in self)


def accuracy(answers: Answers) -> Floats:
    return _weighted_mean(answers.winners == answers.labels, answers.weights)


def balanced_accuracy(answers: Answers) -> Floats:
    return _average([_class_recall(answers, label) for label in np.unique(answers.labels).tolist()])


def log_loss(answers: Answers) -> Floats:
    """Negated, so that higher is better."""
    chances = answers.chances[np.arange(len(answers.labels)), answers.labels]
    return _weighted_mean(np.log(np.maximum(chances, LEAST_CHANCE)), answers.weights)


def auc(answers: Answers) -> Floats:
    def of_class(label: int) -> Floats:
        is_own, values = answers.labels == label, answers.chances[:, label]
        own, others = answers.weights * is_own, answers.weights * ~is_own
        ranks = np.unique(values, return_inverse=True)[1]
        # For each row, the share of the other side's rows that it is ranked rightly against (DeLong's placements).
        beaten = np.where(is_own, _share_below(ranks, others), 1 - _share_below(ranks, own))
        return np.asarray(_weighted_mean(beaten, own) + _weighted_mean(beaten, others) - beaten @ own / own.sum())

    return _over_classes(answers, of_class, 0.5)


def average_precision(answers: Answers) -> Floats:
    def of_class(label: int) -> Floats:
        own = answers.weights * (answers.labels == label)
        ranks = np.unique(-answers.chances[:, label], return_inverse=True)[1]
        hits, named = (np.bincount(ranks, weights).cumsum() for weights in (own, answers.weights))
        return _weighted_mean((hits / named)[ranks], own)

    return _over_classes(answers, of_class, 0.0)


def f1(answers: Answers) -> Floats:
    def of_class(label: int) -> Floats:
        is_own, is_named = answers.labels == label, answers.winners == label
        return _weighted_mean(is_own & is_named, answers.weights * (1.0 * is_own + is_named))

    return _over_classes(answers, of_class, 0.0)


def recall(answers: Answers) -> Floats:
    return _over_classes(answers, lambda label: _class_recall(answers, label), 0.0)


def precision(answers: Answers) -> Floats:
    """0 for a class that is never named."""

    def of_class(label: int) -> Floats:
        named = answers.weights * (answers.winners == label)
        return _weighted_mean(answers.labels == label, named) if named.any() else np.zeros(len(named))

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


def _class_recall(answers: Answers, label: int) -> Floats:
    return _weighted_mean(answers.winners == label, answers.weights * (answers.labels == label))


def _weighted_mean(values: Floats | Mask, weights: Floats) -> Floats:
    """As a credit for each row."""
    shares = weights / weights.mean()
    mean = np.mean(values * shares)
    return np.asarray(values * shares + mean * (1 - shares))


def _share_below(ranks: Ints, weights: Floats) -> Floats:
    """For each row, the share of all the weight that lower rows have. A tie counts half."""
    by_rank = np.bincount(ranks, weights)
    return np.asarray((by_rank.cumsum() - by_rank / 2)[ranks] / by_rank.sum())
