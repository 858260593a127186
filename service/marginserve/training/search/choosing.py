"""Choose a model's options, and calibrate it, on the training rows alone.

A small dataset has one race. A larger one has a heat on a sample, and a final for the best few on a larger sample.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from marginserve.data.dataset import Dataset
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.fitting.threads import Progress
from marginserve.training.out_of_sample import FoldFit
from marginserve.training.search.cluster import parallel_jobs
from marginserve.training.search.race import Entrant, Race, Rules, Standing
from marginserve.training.search.results import FOLDS, Search, Trial
from marginserve.training.search.space import Space, searched_values
from marginserve.training.splits import make_folds, sample

# The work of one fit: in the heat, in the final, and of a kernel model that the search picks.
HEAT_WORK, FINAL_WORK, KERNEL_WORK = 0.1, 1.0, 10.0
WIDE_WORK = 5.0  # Of one fit on wide sparse rows, which have only a few linear candidates.
SCORING_WORK = 2.5  # Of that model, on a quarter as many rows as it could train on.
HEAT_ROWS, FINAL_ROWS = 3000, 50_000
FULL_WORK_ROWS = 25_000  # With fewer, users expect a quick answer, and the final gets less work in proportion.
ENOUGH_ROWS, ENOUGH_RARE = 3000, 300  # Held out, to compare and calibrate on.
NEARLY = 1.2  # A dataset this much larger than a sample is used whole.
NEAR_TIE, CLOSE, IN_REACH = 1.0, 2.0, 3.0  # Standard errors behind the leader.
TOO_SMALL_TO_MATTER = 0.001  # Of any metric. Between two models that are nearly perfect, the standard error is less.


class OutOfFold(NamedTuple):
    """How the chosen options did on rows that they were not fitted to."""

    standing: Standing
    folds: list[FoldFit]


class Choice(NamedTuple):
    options: Options
    out_of_fold: OutOfFold
    search: Search


@dataclass(frozen=True)
class Chooser:
    dataset: Dataset  # Ready to train.
    space: Space
    named_metric: str | None = None
    progress: Progress | None = None
    scheduler: str | None = None

    @property
    def can_hold_out(self) -> bool:
        return len(self.dataset) > HEAT_ROWS or bool(make_folds(self.dataset, FOLDS, 0))

    @property
    def metric(self) -> str:
        """Log loss tells many close candidates apart. Among a few named values, users expect the most accurate."""
        counts = self.dataset.class_counts
        accuracy = "balanced_accuracy" if counts.max() >= 4 * counts.min() else "accuracy"
        return self.named_metric or ("log_loss" if self.space.is_open else accuracy)

    def choose(self, live_choice: Mapping[str, Any] | None = None) -> Choice:
        """A near tie goes to the live version's choice, and then to the model that is cheaper to serve."""
        live = self.space.recalled(live_choice) if live_choice else None
        kept, candidates = [live] if live else [], self.space.first()
        heat_rows = max(1000, min(HEAT_ROWS, self._rows_for(candidates, HEAT_WORK)))
        with parallel_jobs(self.scheduler) as parallel:
            rules = Rules(self.metric, parallel, self.progress, is_bounded=self.space.is_open)
            if any(self.space.shape(each).is_wide for each in candidates):
                # A heat on a sample would say little about columns that few rows have.
                rows = max(heat_rows, min(FINAL_ROWS, self._rows_for(candidates, WIDE_WORK)))
                races = [self._race(rules, rows, ENOUGH_ROWS // 2, ENOUGH_RARE)]
                self._climb(races[0], candidates + kept, rounds=1, protected=kept)
            elif len(self.dataset) <= NEARLY * heat_rows:
                races = [self._race(rules, heat_rows, ENOUGH_ROWS, ENOUGH_RARE)]
                self._climb(races[0], candidates + kept, rounds=3, protected=kept)
            else:
                heat = self._race(replace(rules, keeps_models=False), heat_rows, heat_rows // 3, ENOUGH_RARE // 3)
                self._climb(heat, candidates, rounds=2)
                races = [heat, self._final(rules, heat, kept)]
        winner, tie = _winner(races[-1], kept, self.metric)
        search = _record(races, winner, self.metric, tie)
        return Choice(self._bounded(winner.options), _out_of_fold(races[-1], winner), search)

    def validate(self, options: Options) -> OutOfFold | None:
        """For options that were named. None if no fold can be cut or fitted."""
        rows = max(
            HEAT_ROWS, min(FINAL_ROWS, options.fit_rows or FINAL_ROWS, self._rows_for([options], 2 * FINAL_WORK))
        )
        with parallel_jobs(None) as parallel:
            rules = Rules(self.metric, parallel, self.progress, is_bounded=False)
            race = self._race(rules, rows, ENOUGH_ROWS, ENOUGH_RARE)
            race.run([options])
        return _out_of_fold(race, race.finished[0]) if race.finished else None

    def _final(self, rules: Rules, heat: Race, kept: list[Options]) -> Race:
        """Kernel fits are the dear ones, so more than the best run only if no line came close to it in the heat."""
        lines, kernels = _best_of_each_form(heat, is_linear=True), _best_of_each_form(heat, is_linear=False)
        if kernels and not (lines and heat.gap(lines[0]).is_within(NEAR_TIE)):
            close = [each for each in kernels[1:2] if heat.gap(each).is_within(CLOSE)]
            finalists = [each.options for each in (kernels[0], *close)]
            finalists += self.space.neighbours(kernels[0].options, only_sharper=True)
        else:
            finalists = [each.options for each in kernels[:1]]
        finalists += [each.options for each in lines + heat.finished[: 1 if self.space.is_open else None]]
        work = FINAL_WORK * min(1, len(self.dataset) / FULL_WORK_ROWS)
        rows = max(len(heat.dataset), min(FINAL_ROWS, self._rows_for(finalists, work)))
        final = self._race(rules, rows, ENOUGH_ROWS, ENOUGH_RARE)
        final.run(finalists + kept, kept)
        for _ in range(2):
            best_lines = (each.options for each in _worth_refining(final) if each.options.kernel == "linear")
            sharper = [each for options in best_lines for each in self.space.neighbours(options, only_sharper=True)]
            final.run(sharper, kept)
        return final

    def _rows_for(self, candidates: list[Options], work: float) -> int:
        return min(self.space.shape(each).rows_to_fit(each, work) for each in candidates)

    def _race(self, rules: Rules, rows: int, enough_rows: int, enough_rare: int) -> Race:
        dataset, seed = self.dataset, self.space.seed
        # Not the draw that --fit-rows makes, so that a fit on a sample has seen few of these rows.
        drawn = sample(dataset, rows, seed + 1).dataset if len(dataset) > NEARLY * rows else dataset
        return Race(drawn, rules, seed, enough_rows, enough_rare)

    def _climb(self, race: Race, candidates: list[Options], rounds: int, protected: Collection[Options] = ()) -> None:
        """Each round tries the neighbours of the best linear model and of the best kernel model."""
        race.run(candidates, protected)
        for _ in range(rounds if self.space.is_open else 0):
            race.run(
                [each for best in _worth_refining(race) for each in self.space.neighbours(best.options)], protected
            )
        _require_a_finisher(race)

    def _bounded(self, options: Options) -> Options:
        """A kernel model is fitted on a sample, if all the rows would take long to fit or to test."""
        if options.kernel == "linear" or options.fit_rows or not self.space.is_open:
            return options
        shape, count = self.space.shape(options), len(self.dataset)
        rows = max(
            2000, min(shape.rows_to_fit(options, KERNEL_WORK), shape.vectors_to_score(count // 4 + 1, SCORING_WORK))
        )
        return replace(options, fit_rows=rows // 1000 * 1000) if rows < count else options


def _best_of_each_form(race: Race, is_linear: bool) -> list[Entrant]:
    """Best first."""
    bests: dict[str | None, Entrant] = {}
    for entrant in race.ranked():
        if (entrant.options.kernel == "linear") == is_linear:
            bests.setdefault(entrant.options.scale, entrant)
    return list(bests.values())


def _worth_refining(race: Race) -> list[Entrant]:
    """The best kernel model, and the best linear one unless it is far behind."""
    lines = [each for each in _best_of_each_form(race, is_linear=True)[:1] if race.gap(each).is_within(IN_REACH)]
    return lines + _best_of_each_form(race, is_linear=False)[:1]


def _require_a_finisher(race: Race) -> None:
    if not race.finished:
        raise next((each.error for each in race.entrants if each.error), FitError("No candidate could be fitted."))


def _winner(race: Race, kept: list[Options], metric: str) -> tuple[Entrant, str | None]:
    _require_a_finisher(race)
    negligible = TOO_SMALL_TO_MATTER
    if metric in ("log_loss", "accuracy"):  # With a rare class, even a constant answer is nearly perfect by these.
        rows = np.bincount(race.dataset.labels, race.dataset.stands_for)
        negligible *= min(1, 10 * (1 - rows.max() / rows.sum()))
    gaps = {each: race.gap(each) for each in race.finished}
    tied = [each for each, gap in gaps.items() if gap.is_within(NEAR_TIE) or gap.size <= negligible]
    if live := next((each for each in tied if each.options in kept), None):
        return live, None if live is tied[0] else "it is the live version's choice"
    costs = [each.models[0].row_cost for each in tied]
    cheap = next(each for each, cost in zip(tied, costs, strict=True) if cost <= 2 * min(costs))
    return cheap, None if cheap is tied[0] else "it is cheaper to serve"


def _out_of_fold(race: Race, entrant: Entrant) -> OutOfFold:
    folds = zip(entrant.models, race.folds, strict=True)
    fits = [FoldFit(model, fold.dataset, fold.train_rows, fold.held_out, at) for at, (model, fold) in enumerate(folds)]
    return OutOfFold(race.standing(entrant), fits)


def _record(races: list[Race], winner: Entrant, metric: str, tie: str | None) -> Search:
    trials = {}
    for race in races:
        for entrant in race.entrants:
            score = None if entrant.error else abs(race.standing(entrant).mean)
            error = str(entrant.error) if entrant.error else None
            values = searched_values(entrant.options)
            trials[repr(values)] = Trial(values, score, len(entrant.scored), len(race.dataset), error)
    rows = len(races[-1].standing(winner).credits)
    return Search(
        metric.replace("_", " "), len(winner.scored), list(trials.values()), searched_values(winner.options), rows, tie
    )
