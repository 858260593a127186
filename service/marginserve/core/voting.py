"""One against one: from the scores of all pairs of classes to a winner and its closest rival."""

import numpy as np

from marginserve.core.matrix import Floats, Ints


class Ballot:
    def __init__(self, class_count: int) -> None:
        first, second = np.triu_indices(class_count, 1)
        pair_of = np.zeros((class_count, class_count), dtype=np.int64)
        pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
        classes = np.arange(class_count)[:, None]
        # Each has the shape (classes, classes - 1).
        self._rivals = np.arange(class_count - 1) + (np.arange(class_count - 1) >= classes)
        self._pairs = pair_of[classes, self._rivals]
        self._signs = np.where(classes < self._rivals, 1.0, -1.0)
        self._first_wins = np.zeros((len(first), class_count), dtype=np.float32)
        self._first_wins[np.arange(len(first)), first] = 1
        self._first_wins[np.arange(len(first)), second] = -1

    def decide(self, scores: Floats, inverse_norms: Floats) -> tuple[Ints, Ints, Ints, Floats]:
        """Per row: the winner, its closest rival, their pair, and the score with the winner as +1."""
        # Class c is second in c pairs, and wins each of them unless the first class does.
        votes = (scores >= 0).astype(np.float32) @ self._first_wins + np.arange(len(self._pairs))
        leaders = votes == votes.max(axis=1, keepdims=True)
        winners = leaders.argmax(axis=1)
        tied = np.flatnonzero(leaders.sum(axis=1) > 1)
        if tied.size:  # The larger total score settles it, so that class names play no part.
            totals = (scores[tied][:, self._pairs] * self._signs).sum(axis=2)
            winners[tied] = np.where(leaders[tied], totals, -np.inf).argmax(axis=1)
        rows, pairs = np.arange(len(scores)), self._pairs[winners]
        contests = scores[rows[:, None], pairs] * self._signs[winners]
        closest = (contests * inverse_norms[pairs]).argmin(axis=1)
        return winners, self._rivals[winners, closest], pairs[rows, closest], contests[rows, closest]
