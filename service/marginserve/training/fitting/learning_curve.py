"""A perceptron's accuracy after each epoch.

A row is trained on by the pairs of its own class, but scored by all pairs. So that the curve costs less than the
training, it follows a fixed sample of the rows where they are many. The last test accuracy is that of all test rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, dense, sparse, stack_columns, stack_rows
from marginserve.core.scorers import LinearScorer, Scorer
from marginserve.core.voting import VOTES, Rest
from marginserve.training.evaluation import Epoch
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.solvers.jit import larger, without_allocating
from marginserve.training.solvers.perceptron import Perceptrons
from marginserve.training.solvers.perceptron_pairs import PairPerceptrons
from marginserve.training.solvers.perceptron_rest import RestPerceptrons

# This many scores fit in the cache, and take too little time for a smaller sample to be worth it.
BLOCK_SCORES = 2**16
# Fewer rows would show nothing.
MIN_SAMPLE = 100
# The most weights of past epochs that wait to be measured.
WAITING_WEIGHTS = 2**18


class LearningCurve:
    def __init__(self, test_vectors: Matrix, test_labels: Ints) -> None:
        """There may be no test rows."""
        self._test = test_vectors, test_labels
        self.epochs: list[Epoch] = []

    def start(self, task: Task, columns: Ints | None, multiclass: str) -> None:
        """The task has only these `columns` of the test rows, or all of them if None."""
        count = len(task.classes)
        by_pairs = multiclass == "pairs" and count > 2
        boundary_count = count * (count - 1) // 2 if multiclass == "pairs" else count
        visits = len(task.labels) * 2 // count if by_pairs else len(task.labels)
        # Pairs score their sample a column at a time, which is quicker than training's visits to the rows.
        affordable = visits // 2 if by_pairs else visits // 5
        limit = max(affordable, BLOCK_SCORES // boundary_count, MIN_SAMPLE)
        train, self._train_labels = _sample(task.vectors, task.labels, limit)
        test, self._test_labels = _sample(*self._test, limit)
        self._samples = train, test if columns is None else test[:, columns]
        self._tournament = Tournament(stack_rows(self._samples), count) if by_pairs else None
        self._vote = VOTES[multiclass].without_distances(count)
        # Against the rest an epoch can be over sooner than threads are woken, so several run before they are measured.
        weight_count = count * (task.vectors.shape[1] + 1)
        self.epochs_at_once = WAITING_WEIGHTS // weight_count + 1 if multiclass == "rest" else 1

    def jobs(self, perceptrons: Perceptrons, epochs: int) -> list[Callable[[], None]]:
        """For at most `epochs_at_once` more epochs, which `record` then measures."""
        if isinstance(perceptrons, RestPerceptrons):
            return perceptrons.remembering_jobs(epochs)
        return perceptrons.jobs(epochs)

    def record(self, perceptrons: Perceptrons, run: Callable[[list[Callable[[], Ints]]], list[Ints]]) -> None:
        """`run` lends the threads that train, since one alone would take as long as they do."""
        if self._tournament and isinstance(perceptrons, PairPerceptrons):
            self._add_epoch(*np.split(self._tournament.winners(perceptrons), [len(self._train_labels)]))
            return
        epochs = perceptrons.planes_by_epoch() if isinstance(perceptrons, RestPerceptrons) else [[perceptrons.planes()]]
        jobs: list[Callable[[], Ints]] = []
        for parts in epochs:
            scorers = [LinearScorer(np.ascontiguousarray(dense(weights))) for weights, _ in parts]
            bias = np.concatenate([own for _, own in parts])
            jobs += [partial(self._winners, scorers, bias, vectors) for vectors in self._samples]
        winners = run(jobs)
        for of_train, of_test in zip(winners[::2], winners[1::2], strict=True):
            self._add_epoch(of_train, of_test)

    def finish(self, fit: Fit) -> None:
        vectors, labels = self._test
        if len(labels) > len(self._test_labels):
            accuracy = _accuracy(self._winners([fit.scorer], fit.bias, vectors), labels)
            self.epochs[-1] = replace(self.epochs[-1], test_accuracy=accuracy)

    def _add_epoch(self, train_winners: Ints, test_winners: Ints) -> None:
        tested = _accuracy(test_winners, self._test_labels) if len(test_winners) else None
        self.epochs.append(Epoch(len(self.epochs) + 1, _accuracy(train_winners, self._train_labels), tested))

    @np.errstate(over="ignore", invalid="ignore")  # The fit looks for overflow, but its errstate is not a thread's.
    def _winners(self, scorers: Sequence[Scorer], bias: Floats, vectors: Matrix) -> Ints:
        """Each scorer has some of the boundaries, in their order."""
        count, step = vectors.shape[0], max(1, 8 * BLOCK_SCORES // len(bias))
        winners = np.empty(count, dtype=np.int64)
        for at in range(0, count, step):
            block = vectors if count <= step else vectors[at : at + step]
            scores = dense(stack_columns([scorer.scores(block) for scorer in scorers]))
            if isinstance(self._vote, Rest):
                _name_highest(np.ascontiguousarray(scores), bias, winners[at : at + step])
            else:
                scores += bias
                winners[at : at + step] = scores[:, 0] < 0 if len(bias) == 1 else self._vote.winners(scores)
        return winners


class Tournament:
    """The vote of pairs on fixed rows, from epoch to epoch. A pair that has stopped learning is not scored again."""

    def __init__(self, vectors: Matrix, class_count: int) -> None:
        is_dense, ones = isinstance(vectors, np.ndarray), np.ones((1, vectors.shape[0]))
        self._columns = stack_rows([vectors.T, ones] if is_dense else [sparse(vectors.T), sparse(ones)])
        self._pair_classes = np.column_stack(np.triu_indices(class_count, 1))
        self._learning = np.arange(len(self._pair_classes))
        self._settled = np.zeros((2, class_count, vectors.shape[0]))  # Wins and total scores of the stopped pairs,
        self._current = np.zeros_like(self._settled)  # and of the others in this epoch.

    def winners(self, perceptrons: PairPerceptrons) -> Ints:
        has_stopped = perceptrons.mistakes[self._learning] == 0
        self._play(perceptrons, self._learning[has_stopped], self._settled)
        self._learning = self._learning[~has_stopped]
        self._play(perceptrons, self._learning, self._current)
        winners = np.zeros(self._current.shape[2], np.int64)
        _name_winners(self._settled, self._current, np.full((2, len(winners)), -np.inf), winners)
        return winners

    def _play(self, perceptrons: PairPerceptrons, pairs: Ints, standings: Floats) -> None:
        step = max(64, 2 * BLOCK_SCORES // standings.shape[2])
        for at in range(0, len(pairs), step):
            block = pairs[at : at + step]
            _tally(perceptrons.scores(block, self._columns), self._pair_classes[block], standings[0], standings[1])


@without_allocating
def _tally(scores: Floats, pair_classes: Ints, wins: Floats, totals: Floats) -> None:
    for pair in range(len(scores)):
        first, second = pair_classes[pair, 0], pair_classes[pair, 1]
        for row in range(scores.shape[1]):
            score = scores[pair, row]
            wins[first, row] += score >= 0
            wins[second, row] += score < 0
            totals[first, row] += score
            totals[second, row] -= score


@without_allocating
def _name_winners(settled: Floats, current: Floats, best: Floats, winners: Ints) -> None:
    """By most wins, and then by the larger total. It clears `current` for the next epoch."""
    for label in range(settled.shape[1]):
        for row in range(len(winners)):
            wins = settled[0, label, row] + current[0, label, row]
            total = settled[1, label, row] + current[1, label, row]
            current[0, label, row] = current[1, label, row] = 0.0
            if wins > best[0, row] or (wins == best[0, row] and total > best[1, row]):
                best[0, row], best[1, row], winners[row] = wins, total, label


@without_allocating
def _name_highest(scores: Floats, bias: Floats, winners: Ints) -> None:
    """`(scores + bias).argmax(axis=1)`. With few classes NumPy takes longer over that than over the scores."""
    for row in range(len(winners)):
        best, winner = -np.inf, 0
        for label in range(len(bias)):
            score = scores[row, label] + bias[label]
            winner = label if score > best else winner
            best = larger(score, best)
        winners[row] = winner


def _accuracy(winners: Ints, labels: Ints) -> float:
    return int(np.count_nonzero(winners == labels)) / len(labels)


def _sample(vectors: Matrix, labels: Ints, limit: int) -> tuple[Matrix, Ints]:
    if len(labels) <= limit:
        return vectors, labels
    picks = np.sort(np.random.default_rng(0).choice(len(labels), limit, replace=False))
    return vectors[picks], labels[picks]
