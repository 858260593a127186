"""A perceptron's accuracy after each epoch."""

from dataclasses import dataclass

import numpy as np

from marginserve.core.matrix import Ints, Matrix
from marginserve.core.voting import VOTES
from marginserve.training.fitting.task import Fit, Task


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_accuracy: float
    test_accuracy: float | None


class LearningCurve:
    def __init__(self, test_vectors: Matrix, test_labels: Ints) -> None:
        """There may be no test rows."""
        self._test = test_vectors, test_labels
        self.epochs: list[Epoch] = []

    def record(self, task: Task, fit: Fit) -> None:
        tested = _accuracy(task, fit, *self._test) if len(self._test[1]) else None
        self.epochs.append(Epoch(len(self.epochs) + 1, _accuracy(task, fit, task.vectors, task.labels), tested))


def _accuracy(task: Task, fit: Fit, vectors: Matrix, labels: Ints) -> float:
    scores = fit.scorer.scores(vectors) + fit.bias
    if len(task.classes) == 2:
        return float(np.mean((scores[:, 0] < 0) == labels))
    vote = VOTES[fit.multiclass](len(task.classes), np.ones(len(fit.weight_norm)), np.empty(0, np.int64))
    return float(np.mean(vote.decide(scores).winner == labels))
