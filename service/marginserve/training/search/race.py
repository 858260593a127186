"""Candidates compared on the same folds of one sample.

After each fold, a candidate drops out if it is behind the leader by more than chance would explain on the rows held
out so far, or if too many are ahead of it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.calibrating import Calibrated, Scored, calibrate
from marginserve.training.fitting.threads import Progress
from marginserve.training.metrics import OF_LABELS, Answers, credits, lead
from marginserve.training.search.cluster import Parallel
from marginserve.training.search.folds import Fold, Validated
from marginserve.training.search.results import FOLDS
from marginserve.training.splits import make_folds

CLEARLY_BEHIND = 2.5  # Standard errors.
SURVIVORS = (6, 4)  # At most, after the first fold and after the second.


@dataclass(frozen=True, eq=False)
class Standing:
    """How a candidate did on the rows held out so far. It is calibrated only if something needs its chances."""

    scored: Scored
    metric: str
    class_count: int
    multiclass: str
    keeps_winner: bool

    @cached_property
    def calibrated(self) -> Calibrated:
        return calibrate(self.scored, self.multiclass, self.keeps_winner)

    @cached_property
    def credits(self) -> Floats:
        plain = Answers.of(self.scored.labels, self.scored.winners, weights=self.scored.weights)
        return credits(self.metric, plain if self.metric in OF_LABELS else self.calibrated.answers, self.class_count)

    @cached_property
    def mean(self) -> float:
        return float(self.credits.mean())


class Gap(NamedTuple):
    """How far a candidate is behind the leader."""

    size: float
    standard_error: float

    def is_within(self, standard_errors: float) -> bool:
        return self.size <= standard_errors * self.standard_error


@dataclass(eq=False)
class Entrant:
    options: Options
    models: list[Model] = field(default_factory=list)  # For each fold, while it can win. A kernel's are large.
    multiclass: str = "pairs"  # As it was fitted.
    scored: list[Scored] = field(default_factory=list)  # For each fold that it has run.
    standings: dict[int, Standing] = field(default_factory=dict)  # By the number of folds.
    error: FitError | None = None


@dataclass(frozen=True)
class Rules:
    metric: str
    parallel: Parallel
    progress: Progress | None
    is_bounded: bool  # A fit that crawls is given up.
    keeps_models: bool = True  # Not in a race that only narrows the field.


class Race:
    def __init__(self, dataset: Dataset, rules: Rules, seed: int, enough_rows: int, enough_rare: int = 0) -> None:
        """Folds are run until they have held out `enough_rows`, with `enough_rare` outside the commonest class."""
        self.dataset, self._rules, self.entrants = dataset, rules, list[Entrant]()
        self.folds: list[Fold] = []
        for train, held_out in make_folds(dataset, FOLDS, seed):
            self.folds.append(Fold(dataset, train, dataset.take(held_out)))
            counts = sum(fold.held_out.class_counts for fold in self.folds)
            if np.sum(counts) >= enough_rows and np.sum(counts) - np.max(counts) >= enough_rare:
                break

    def run(self, candidates: Iterable[Options], protected: Collection[Options] = ()) -> None:
        """New candidates against each other and those that have finished. `protected` ones are never crowded out."""
        if not self.folds:
            return
        running = []
        for options in candidates:
            if all(each.options != options for each in self.entrants):
                running.append(Entrant(options))
                self.entrants.append(running[-1])
        count, rivals = len(self.folds), self.finished
        stops = [count] if len(running) + len(rivals) == 1 else sorted({min(stop, count) for stop in (1, 2, count)})
        for start, stop in zip([0, *stops], stops, strict=False):
            self._run_folds(running, range(start, stop))
            running = [each for each in running if not each.error]
            if running and stop < count:
                survivors = self._survivors(running, rivals, stop, protected)
                for dropped in set(running) - set(survivors):
                    dropped.models.clear()
                running = survivors

    @property
    def finished(self) -> list[Entrant]:
        """Those that ran every fold, best first."""
        count = len(self.folds)
        done = [each for each in self.entrants if len(each.scored) == count and not each.error]
        return sorted(done, key=lambda each: -self.standing(each).mean)

    def ranked(self) -> list[Entrant]:
        """All that could be fitted, by how far each was behind the leader when it stopped."""
        fitted = [each for each in self.entrants if not each.error]
        return sorted(fitted, key=lambda each: self.gap(each).size) if self.finished else []

    def gap(self, entrant: Entrant) -> Gap:
        """Over the folds that it ran."""
        return self._gap(self.finished[0], entrant, len(entrant.scored))

    def standing(self, entrant: Entrant, folds: int | None = None) -> Standing:
        """Over its first `folds`, or all that it has run."""
        folds = folds or len(entrant.scored)
        if folds not in entrant.standings:
            scored, keeps_winner = Scored.joined(entrant.scored[:folds]), entrant.options.class_weight is None
            entrant.standings[folds] = Standing(
                scored, self._rules.metric, len(self.dataset.classes), entrant.multiclass, keeps_winner
            )
        return entrant.standings[folds]

    def _gap(self, leader: Entrant, entrant: Entrant, folds: int) -> Gap:
        return Gap(*lead(self.standing(leader, folds).credits, self.standing(entrant, folds).credits))

    def _survivors(
        self, running: list[Entrant], rivals: list[Entrant], folds: int, protected: Collection[Options]
    ) -> list[Entrant]:
        order = sorted(running + rivals, key=lambda each: -self.standing(each, folds).mean)
        # The cheapest kind of model wins a near tie, so its best must get to the end.
        best_linear = next((each for each in order if each.options.kernel == "linear"), None)
        survivors = []
        for place, entrant in enumerate(order):
            has_room = place < SURVIVORS[folds - 1] or entrant is best_linear or entrant.options in protected
            if entrant in running and has_room and self._gap(order[0], entrant, folds).is_within(CLEARLY_BEHIND):
                survivors.append(entrant)
        return survivors

    def _run_folds(self, running: list[Entrant], folds: range) -> None:
        rules, paths = self._rules, _paths(running)
        if rules.progress and running:
            rules.progress(f"fold {folds.stop} of {len(self.folds)} on {len(self.dataset):,} rows, {len(running)} left")
        jobs = [(fold, path) for path in paths for fold in folds]
        calls, is_alone = [], len(jobs) == 1
        for fold, path in jobs:
            options, keeps_models = [each.options for each in path], rules.keeps_models
            calls.append(partial(Fold.validate, self.folds[fold], options, rules.is_bounded, is_alone, keeps_models))
        for (_, path), results in zip(jobs, rules.parallel(calls), strict=True):
            for entrant, result in zip(path, results, strict=True):
                if isinstance(result, Validated):
                    entrant.multiclass = result.multiclass
                    entrant.models += [result.model] if result.model else []
                    entrant.scored.append(result.scored)
                else:
                    entrant.error = result


def _paths(entrants: list[Entrant]) -> list[list[Entrant]]:
    """Groups that differ only in C, and so can share their work. The slowest come first, so none runs on alone."""
    paths = defaultdict(list)
    for entrant in sorted(entrants, key=lambda each: each.options.C):
        paths[repr(replace(entrant.options, C=1.0))].append(entrant)
    return sorted(
        paths.values(),
        key=lambda path: (path[0].options.kernel == "linear", path[0].options.scale != "ramps", -len(path)),
    )
