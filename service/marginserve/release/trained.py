"""A recipe, carried out: search, fit, refit and evaluate."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.core.profile import Profile
from marginserve.data.dataset import Dataset, thinned
from marginserve.options import Options
from marginserve.release.inheritance import Live
from marginserve.release.parts import Parts, read_and_split
from marginserve.release.recipe import Recipe
from marginserve.release.row_hashes import row_hashes
from marginserve.training.calibrating import applied
from marginserve.training.evaluation import Evaluation, Importance, Latest, answers_of, evaluate
from marginserve.training.fitting.threads import Progress
from marginserve.training.importance import Fits, measure_importance
from marginserve.training.latest_rows import check_latest
from marginserve.training.learning import Fitted, Goal, Learned, learn, refit
from marginserve.training.metrics import Answers
from marginserve.training.repeats import Hashes
from marginserve.training.search.choosing import Chooser
from marginserve.training.search.space import Space
from marginserve.training.splits import sample

MAX_CHECKED_ROWS = 2000  # With no test rows, this many training rows show how the scores fall.
MAX_PROFILE_ROWS = 10_000
ENOUGH_TEST_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Trained:
    recipe: Recipe
    parts: Parts
    learned: Learned
    published: Fitted  # The tested fit, or the refit.
    latest: Latest | None
    seconds: float

    @property
    def model(self) -> Model:
        """The one that is saved and served."""
        return self.published.model

    @property
    def tested(self) -> Model:
        """The one that has not seen the test rows. Every measured figure is of this one."""
        return self.learned.fitted.model

    @property
    def is_refitted(self) -> bool:
        return self.parts.whole is not None

    @property
    def options(self) -> Options:
        return self.learned.options

    @property
    def train(self) -> Dataset:
        return self.parts.train

    @property
    def test(self) -> Dataset:
        return self.parts.test

    @property
    def fitted_on(self) -> Dataset:
        """The rows that `model` was given."""
        return self.parts.whole or self.train

    @property
    def fitted_rows(self) -> int:
        limit = self.options.fit_rows
        return len(sample(self.fitted_on, limit, self.options.seed).rows if limit else self.fitted_on)

    @cached_property
    def checked(self) -> Dataset:
        """The test rows, or else a sample of the training rows."""
        return self.test if len(self.test) else self.train.sample(MAX_CHECKED_ROWS)

    @cached_property
    def prediction(self) -> Prediction:
        """For `checked`."""
        return self.tested.predict(self.checked.rows)

    @cached_property
    def test_answers(self) -> Answers | None:
        return answers_of(self.prediction, self.test.labels) if len(self.test) else None

    @cached_property
    def out_of_fold_answers(self) -> Answers | None:
        decision, found = self.tested.decision, self.learned.fitted.out_of_sample
        if found is None or decision.calibration is None:
            return None
        answers = applied(decision.calibration, found.out_of_fold).answers
        if len(decision.classes) > 2:
            return answers
        return answers._replace(winners=decision.decide(found.out_of_fold.signs[0]).winner)  # By the threshold.

    @cached_property
    def held_out_answers(self) -> Answers | None:
        """The test rows', and those out of fold too where the test is small and alone would say little."""
        parts = [self.test_answers, self.out_of_fold_answers if len(self.test) < ENOUGH_TEST_ROWS else None]
        return Answers.joined(found) if (found := [each for each in parts if each]) else None

    @cached_property
    def evaluation(self) -> Evaluation | None:
        return self.test_answers and evaluate(self.test_answers, self.model.classes)

    @cached_property
    def held_out_fits(self) -> Fits:
        """The tested fit with the test rows, and then each fold's."""
        if (out_of_fold := self.learned.out_of_fold) is None:
            return []
        fits = [(self.tested, self.test)] if len(self.test) else []
        for fold in out_of_fold.folds:
            decision = replace(fold.model.decision, calibration=out_of_fold.standing.calibrated.calibration)
            fits.append((replace(fold.model, decision=decision), fold.held_out))
        return fits

    @cached_property
    def importance(self) -> list[Importance]:
        return measure_importance(self.held_out_fits) if self.held_out_fits else []

    @cached_property
    def train_hashes(self) -> Hashes:
        """Sorted."""
        return np.sort(row_hashes(self.train))

    @cached_property
    def test_hashes(self) -> Hashes:
        return row_hashes(self.test)

    def profile(self) -> Profile:
        importance = {each.feature: 1 + abs(each.log_loss_rise) for each in self.importance}
        rows = self.fitted_on.sample(MAX_PROFILE_ROWS).rows
        return Profile.of(self.model.features, rows, self._expected_scores(), importance)

    def _expected_scores(self) -> Floats:
        """Training pushes its own rows' scores out to the margin, so they do not show what to expect in service."""
        if not (self.is_refitted and self.published.out_of_sample):
            return self.prediction.score if len(self.test) else np.empty(0)
        estimate = self.published.out_of_sample.estimate
        return estimate.scores[thinned(estimate.weights)]


def train(recipe: Recipe, live: Live | None, progress: Progress | None, scheduler: str | None) -> Trained:
    parts, goal = read_and_split(recipe, live), Goal(recipe.validation.threshold)
    parts.source.notes += recipe.idle_notes()
    started = time.perf_counter()
    space = Space(parts.train, recipe.options, recipe.grid, recipe.is_open)
    chooser = Chooser(parts.train, space, recipe.validation.metric, progress, scheduler)
    learned = learn(chooser, goal, parts.test, live and live.choice)
    published = learned.fitted
    if parts.whole:
        published = refit(learned, goal, parts.whole, parts.train, parts.test, progress)
    if learned.out_of_fold is None:
        parts.source.notes.append(
            "No rows could be held out of a fit to calibrate it, so the model gives no probabilities."
        )
    seconds = time.perf_counter() - started
    latest = check_latest(*parts.dated, learned.options) if parts.dated else None
    return Trained(recipe, parts, learned, published, latest, seconds)
