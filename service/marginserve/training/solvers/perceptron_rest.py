"""A perceptron for each class against all others. All classes visit the rows in one order, and share each visit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix
from marginserve.core.voting import rest_pair_norms
from marginserve.training.solvers.jit import RandomState, by_type, shuffle, without_allocating
from marginserve.training.solvers.perceptron import Lesson, Perceptrons, check_weight_count, correct, margins_from
from marginserve.training.solvers.rows import Rows, dot, entries, prefetch_row


class Team(NamedTuple):
    """The classes that one thread trains, from `first_class` on. Each array has an entry for each of them."""

    first_class: int
    planes: Floats
    lags: Floats
    mistakes: Ints
    epochs: Ints


class RestPerceptrons(Perceptrons):
    def __init__(self, lesson: Lesson, random: np.random.Generator, thread_count: int) -> None:
        class_count, size = lesson.filled.shape
        super().__init__(class_count)
        check_weight_count(class_count * size, "Use fewer columns, or --algorithm svm.")
        self._lesson = lesson
        start, used = np.zeros((size, class_count)), np.flatnonzero(lesson.filled.any(axis=0))
        start[used] = random.standard_normal((len(used), class_count))
        self._teams = []
        for classes in np.array_split(np.arange(class_count), min(thread_count, class_count // 2)):
            own = slice(classes[0], classes[-1] + 1)
            planes = self._arrange(start[:, own].T)
            lags = np.zeros_like(planes) if lesson.averaged else np.zeros((len(classes), 0))
            self._teams.append(Team(own.start, planes, lags, self.mistakes[own], self.epochs[own]))
        # Every team shuffles alike, so the number of threads does not change the model.
        seed = random.bit_generator.random_raw(1)
        self._orders = [(np.arange(len(lesson.labels)), seed.copy()) for _ in self._teams]
        self._earlier: list[list[Floats]] = [[] for _ in self._teams]

    def jobs(self, epochs: int) -> list[Callable[[], None]]:
        return [
            partial(_train, self._lesson, team, *order, np.empty(len(team.planes)), epochs)
            for team, order in zip(self._teams, self._orders, strict=True)
            if team.mistakes.any()
        ]

    def remembering_jobs(self, epochs: int) -> list[Callable[[], None]]:
        """Like `jobs`, but `planes_by_epoch` then has each of these epochs."""
        self._earlier = [[] for _ in self._teams]
        return [
            partial(self._train_remembering, team, order, earlier, epochs)
            for team, order, earlier in zip(self._teams, self._orders, self._earlier, strict=True)
            if team.mistakes.any()
        ]

    def planes(self) -> tuple[Matrix, Floats]:
        return _weights_and_bias(self._final_planes())

    def planes_by_epoch(self) -> Iterator[list[tuple[Matrix, Floats]]]:
        """What `planes` was after each epoch of the last `remembering_jobs`, in a part for each team.

        Joining the parts would copy every weight after every epoch.
        """
        by_team = [
            [*earlier, self._team_planes(team)] for team, earlier in zip(self._teams, self._earlier, strict=True)
        ]
        for epoch in range(max(map(len, by_team))):  # A team that has stopped keeps its last planes.
            yield [_weights_and_bias(own[min(epoch, len(own) - 1)]) for own in by_team]

    def norms_and_margins(self) -> tuple[Floats, Floats]:
        planes = self._arrange(self._final_planes())
        norms, leads = rest_pair_norms(planes[:, :-1].T), np.full((len(planes), len(planes)), np.inf)
        _find_least_leads(self._lesson.rows, self._lesson.labels, planes, np.empty(len(planes)), leads)
        return norms, margins_from(np.minimum(leads, leads.T)[np.triu_indices(len(planes), 1)] / 2, norms)

    def _train_remembering(
        self, team: Team, order: tuple[Ints, RandomState], earlier: list[Floats], epochs: int
    ) -> None:
        for left in reversed(range(epochs)):
            _train(self._lesson, team, *order, np.empty(len(team.planes)), 1)
            if not left or not np.count_nonzero(team.mistakes):
                return
            earlier.append(self._team_planes(team).copy("K"))

    def _final_planes(self) -> Floats:
        return np.concatenate([self._team_planes(team) for team in self._teams])

    def _team_planes(self, team: Team) -> Floats:
        if not self._lesson.averaged:
            return team.planes
        shares = (team.mistakes > 0) / (team.epochs * len(self._lesson.labels))
        planes: Floats = team.planes - team.lags * shares[:, None]
        return planes

    def _arrange(self, planes: Floats) -> Floats:
        """A long dense row reads each plane from end to end. Any other reads its few columns of all planes."""
        return np.asarray(planes, order="C" if 2 * self._lesson.rows.dense_width > len(self.epochs) else "F")


def _weights_and_bias(planes: Floats) -> tuple[Floats, Floats]:
    return planes.T[:-1], planes[:, -1].copy()


@without_allocating
def _train(lesson: Lesson, team: Team, order: Ints, state: RandomState, scores: Floats, epochs: int) -> None:
    rows, labels, planes, mistakes = lesson.rows, lesson.labels, team.planes, team.mistakes
    for _ in range(epochs):
        done = 0
        for member in range(len(planes)):
            done = max(done, team.epochs[member] * len(order))
            team.epochs[member] += mistakes[member] != 0
            mistakes[member] = 0
        shuffle(order, len(order), state)
        total = 0
        for at in range(len(order)):
            prefetch_row(rows, order[min(at + 4, len(order) - 1)])
            row = order[at]
            own = labels[row] - team.first_class
            _score_all(rows, row, planes, scores)
            for member in range(len(planes)):
                if (scores[member] >= 0) != (member == own):
                    mistakes[member] += 1
                    total += 1
                    step = (2 if member == own else -2) * lesson.rates[labels[row]]
                    correct(lesson, row, step, done + at, planes[member], team.lags[member])
        if not total:
            break


@without_allocating
def _find_least_leads(rows: Rows, labels: Ints, planes: Floats, scores: Floats, leads: Floats) -> None:
    """leads[a, b] falls to the least f_a - f_b over the rows of class a."""
    for row in range(len(labels)):
        _score_all(rows, row, planes, scores)
        least, own = leads[labels[row]], scores[labels[row]]
        for other in range(len(scores)):
            least[other] = min(least[other], own - scores[other])


@by_type
def _score_all(rows: Any, row: Any, planes: Any, scores: Any) -> Any:
    def by_planes(rows: Rows, row: int, planes: Floats, scores: Floats) -> None:
        for member in range(len(scores)):
            scores[member] = dot(rows, row, planes[member]) + planes[member, -1]

    def by_columns(rows: Rows, row: int, planes: Floats, scores: Floats) -> None:
        columns, values = entries(rows, row)
        bias = planes.shape[1] - 1
        for member in range(len(scores)):
            scores[member] = planes[member, bias]
        for at in range(len(values)):
            column, value = columns[at], values[at]
            for member in range(len(scores)):
                scores[member] += value * planes[member, column]

    return by_planes if planes.layout == "C" else by_columns
