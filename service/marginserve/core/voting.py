"""From the scores of all boundaries to each row's winning class and its closest rival.

Pairs of classes are numbered in the order (0, 1), (0, 2), ..., (1, 2), ...
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self, cast

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, dense


class Outcome(NamedTuple):
    """One entry per row."""

    winner: Ints
    rival: Ints
    pair: Ints  # Of those two.
    score: Floats  # Of the winner against the rival, with the winner as +1.


class Vote(ABC):
    """For three or more classes. Its tables have one entry for each class and rival."""

    def __init__(self, class_count: int, inverse_norms: Floats, flat_pairs: Ints) -> None:
        """`inverse_norms` is 1/‖w‖ for each pair, or 0. `flat_pairs` have no boundary, so none is ever the nearest."""
        self._class_count, self._inverse_norms = class_count, inverse_norms
        self._is_flat = np.isin(np.arange(len(inverse_norms)), flat_pairs) if len(flat_pairs) else None

    @classmethod
    def without_distances(cls, class_count: int) -> Self:
        """For when only the winners matter."""
        return cls(class_count, np.ones(class_count * (class_count - 1) // 2), np.empty(0, np.int64))

    @abstractmethod
    def winners(self, scores: Floats) -> Ints:
        """Each row's class alone, which takes less work than `decide`."""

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
        classes, places = np.arange(class_count)[:, None], np.arange(class_count - 1)
        # Each has the shape (classes, classes - 1): a class against its rivals in their order.
        is_first = places >= classes
        self._pairs = self._pair(classes, places + is_first)
        self._signs = np.where(is_first, 1, -1).astype(np.int8)
        # By rival and class: where `_count_wins` keeps whether the class won.
        self._win_places = np.ascontiguousarray((self._pairs + len(inverse_norms) * ~is_first).T)

    def winners(self, scores: Floats) -> Ints:
        votes = self._count_wins(scores)
        leaders = votes == votes.max(axis=0)
        winners: Ints = leaders.argmax(axis=0)
        if np.count_nonzero(leaders) > len(scores):  # The larger total score settles a tie, so names play no part.
            tied = np.flatnonzero(leaders.sum(axis=0) > 1)
            classes, places = np.nonzero(leaders[:, tied])
            totals = np.full((len(tied), self._class_count), -np.inf)
            totals[places, classes] = self._contests(scores, tied[places], classes).sum(axis=1)
            winners[tied] = totals.argmax(axis=1)
        return winners

    def decide(self, scores: Floats) -> Outcome:
        rows, winners = np.arange(len(scores)), self.winners(scores)
        pairs, contests = self._pairs.take(winners, axis=0), self._contests(scores, rows, winners)
        distances = contests * self._inverse_norms.take(pairs)
        if self._is_flat is not None:
            distances[self._is_flat.take(pairs)] = np.inf
        closest = distances.argmin(axis=1)
        return Outcome(winners, closest + (closest >= winners), pairs[rows, closest], contests[rows, closest])

    def terms(self, winner: int, rival: int) -> list[tuple[int, float]]:
        place = rival - (rival > winner)
        return [(int(self._pairs[winner, place]), float(self._signs[winner, place]))]

    def standings(self, scores: Floats) -> tuple[Ints, Floats]:
        """For each row and class: the pairs that it wins, and its total score."""
        return self._count_wins(scores).T, (scores.take(self._pairs, axis=1) * self._signs).sum(axis=2)

    def _count_wins(self, scores: Floats) -> Ints:
        """With the shape (classes, rows), so that each step runs along the rows."""
        first_wins = np.ascontiguousarray((scores >= 0).T)
        wins = np.concatenate([first_wins, ~first_wins]).view(np.uint8).take(self._win_places, axis=0)
        votes: Ints = np.add.reduce(wins, dtype=np.min_scalar_type(self._class_count))
        return votes

    def _contests(self, scores: Floats, rows: Ints, classes: Ints) -> Floats:
        """For each of these rows, the scores of its class against all rivals, with that class as +1."""
        places = self._pairs.take(classes, axis=0)
        places += rows[:, None] * scores.shape[1]
        contests: Floats = scores.take(places) * self._signs.take(classes, axis=0)
        return contests


class Rest(Vote):
    """One boundary for each class against all others. The class with the largest score is the label."""

    def __init__(self, class_count: int, inverse_norms: Floats, flat_pairs: Ints) -> None:
        super().__init__(class_count, inverse_norms, flat_pairs)
        classes = np.arange(class_count)
        # Each has the shape (classes, classes).
        self._pairs = self._pair(classes[:, None], classes)
        self._inverse_table = inverse_norms[self._pairs]
        # NaN where there is no boundary: in a flat pair, and between a class and itself.
        if self._is_flat is not None:
            self._inverse_table[self._is_flat[self._pairs]] = np.nan
        np.fill_diagonal(self._inverse_table, np.nan)

    def winners(self, scores: Floats) -> Ints:
        winners: Ints = scores.argmax(axis=1)
        return winners

    def decide(self, scores: Floats) -> Outcome:
        winners, count = self.winners(scores), self._class_count
        row_starts = np.arange(0, scores.size, count)  # `take` is several times quicker than a pair of indices.
        best = scores.take(row_starts + winners)
        distances = best.repeat(count).reshape(scores.shape)
        distances -= scores
        distances *= self._inverse_table.take(winners, axis=0)
        # None is negative, so their bits are in the same order as integers, where NaN is the largest.
        rivals = distances.view(np.int64).argmin(axis=1)
        rivals += rivals == winners  # With no boundary at all, the first other class stands in.
        return Outcome(winners, rivals, self._pairs[winners, rivals], (best - scores.take(row_starts + rivals)) / 2)

    def terms(self, winner: int, rival: int) -> list[tuple[int, float]]:
        return [(winner, 0.5), (rival, -0.5)]


def rest_pair_norms(weights: Matrix) -> Floats:
    """‖w_a - w_b‖/2 for each pair of classes, from one-against-the-rest weights of the shape (columns, classes)."""
    products = dense(cast("Matrix", weights.T @ weights))
    first, second = np.triu_indices(len(products), 1)
    sizes = products[first, first] + products[second, second]
    squares = sizes - 2 * products[first, second]
    for pair in np.flatnonzero(squares < 1e-4 * sizes):  # So alike that the subtraction lost digits.
        both = dense(weights[:, [first[pair], second[pair]]])
        squares[pair] = np.square(both[:, 0] - both[:, 1]).sum()
    norms: Floats = np.sqrt(squares) / 2
    return norms


# By the option `multiclass`.
VOTES: dict[str, type[Vote]] = {"pairs": Pairs, "rest": Rest}
