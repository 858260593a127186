"""From the scores of all boundaries to each row's winning class and its closest rival.

Pairs of classes are numbered in the order (0, 1), (0, 2), ..., (1, 2), ...
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints


class Outcome(NamedTuple):
    """One entry per row."""

    winner: Ints
    rival: Ints
    pair: Ints  # Of those two.
    score: Floats  # Of the winner against the rival, with the winner as +1.


class Vote(ABC):
    """For three or more classes."""

    def __init__(self, class_count: int, inverse_norms: Floats, flat_pairs: Ints) -> None:
        """`inverse_norms` is 1/‖w‖ for each pair, or 0. `flat_pairs` have no boundary, so none is ever the nearest."""
        self._class_count, self._inverse_norms = class_count, inverse_norms
        self._remoteness = np.zeros(len(inverse_norms))
        self._remoteness[flat_pairs] = np.inf

    @abstractmethod
    def decide(self, scores: Floats) -> Outcome:
        """`scores` is finite, with a column for each boundary."""

    @abstractmethod
    def terms(self, winner: int, rival: int) -> list[tuple[int, float]]:
        """The boundaries whose scores, times these factors, add up to the outcome's score."""

    def _pair(self, one: Ints, other: Ints) -> Ints:
        first, second = np.minimum(one, other), np.maximum(one, other)
        pair: Ints = first * (2 * self._class_count - first - 3) // 2 + second - 1
        return pair


class Pairs(Vote):
    """One boundary for each pair of classes, positive for its first. The class that wins most pairs is the label."""

    def __init__(self, class_count: int, inverse_norms: Floats, flat_pairs: Ints) -> None:
        super().__init__(class_count, inverse_norms, flat_pairs)
        first, second = np.triu_indices(class_count, 1)
        classes = np.arange(class_count)[:, None]
        # Each has the shape (classes, classes - 1).
        self._rivals = np.arange(class_count - 1) + (np.arange(class_count - 1) >= classes)
        self._pairs = self._pair(classes, self._rivals)
        self._signs = np.where(classes < self._rivals, 1.0, -1.0)
        self._first_wins = np.zeros((len(first), class_count), dtype=np.float32)
        self._first_wins[np.arange(len(first)), first] = 1
        self._first_wins[np.arange(len(first)), second] = -1

    def decide(self, scores: Floats) -> Outcome:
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
        closest = (contests * self._inverse_norms[pairs] + self._remoteness[pairs]).argmin(axis=1)
        return Outcome(winners, self._rivals[winners, closest], pairs[rows, closest], contests[rows, closest])

    def terms(self, winner: int, rival: int) -> list[tuple[int, float]]:
        place = rival - (rival > winner)
        return [(int(self._pairs[winner, place]), float(self._signs[winner, place]))]


# By the option `multiclass`.
VOTES: dict[str, type[Vote]] = {"pairs": Pairs}
