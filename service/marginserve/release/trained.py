"""A recipe, carried out: read, split, search, fit, evaluate."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.core.profile import Profile
from marginserve.core.raw.spelling import Spellings
from marginserve.data.dataset import Dataset
from marginserve.data.files import data_name, naming
from marginserve.data.kind_inference import FREE_TEXT
from marginserve.data.readers.batch import Batch
from marginserve.data.scoring_data import ScoringData
from marginserve.data.source import Source
from marginserve.data.training_data import TrainingData, joined, read_training_data, refuse_faults
from marginserve.errors import counted, shorten
from marginserve.options import Options
from marginserve.release.inheritance import Live
from marginserve.release.recipe import Recipe
from marginserve.release.row_hashes import row_hashes
from marginserve.release.text_trial import NO_HELP, helpful_texts
from marginserve.training.calibrating import applied
from marginserve.training.evaluation import Evaluation, Importance, Latest, answers_of, evaluate
from marginserve.training.fitting.threads import Progress
from marginserve.training.importance import measure_importance
from marginserve.training.latest_rows import check_latest
from marginserve.training.learning import Fitted, Goal, Learned, learn, refit
from marginserve.training.metrics import Answers
from marginserve.training.repeats import Hashes, find_copies
from marginserve.training.search.choosing import Chooser
from marginserve.training.search.space import Space
from marginserve.training.splits import hold_out, sample

MAX_CHECKED_ROWS = 2000  # With no test rows, this many training rows show how the scores fall.
MAX_PROFILE_ROWS = 10_000
MAX_GATE_ROWS = 4000
ENOUGH_TEST_ROWS = 2000


class Parts(NamedTuple):
    """The data, read and split."""

    source: Source
    train: Dataset
    test: Dataset  # May be empty.
    whole: Dataset | None  # Both, if there is to be a refit.
    raw_test: Batch  # For the live model to read in its own way.
    sample: Dataset  # The training rows that the gate looks at.
    raw_sample: Batch
    dated: tuple[str, Dataset] | None  # A column of dates that was left out, and some rows with its times.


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
    def importance(self) -> list[Importance]:
        """On the test rows and, where those are few, on the folds'."""
        if (out_of_fold := self.learned.out_of_fold) is None:
            return []
        fits, calibration = (
            [(self.tested, self.test)] if len(self.test) else [],
            out_of_fold.standing.calibrated.calibration,
        )
        for fold in out_of_fold.folds:
            decision = replace(fold.model.decision, calibration=calibration)
            fits.append((replace(fold.model, decision=decision), fold.held_out))
        return measure_importance(fits)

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
        lots = np.random.default_rng(0).random(len(estimate.scores))
        return estimate.take(lots * estimate.weights.max() < estimate.weights).scores


def train(recipe: Recipe, live: Live | None, progress: Progress | None, scheduler: str | None) -> Trained:
    parts, goal = _read_and_split(recipe, live), Goal(recipe.validation.threshold)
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


def _read_and_split(recipe: Recipe, live: Live | None, helpful: Sequence[str] = ()) -> Parts:
    """If free text that was left out proves `helpful`, the data is read again with it."""
    selection = replace(recipe.selection, text=(*recipe.selection.text, *helpful))
    data = read_training_data(recipe.data, recipe.reading, selection, live and live.contract)
    positive, source = recipe.options.positive, data.source
    if positive is None and live and live.positive is not None and {*live.contract.classes} == {*data.dataset.classes}:
        positive = str(live.positive)
    dataset = data.dataset.ready_to_train(positive)
    copies = None if recipe.selection.group or recipe.selection.time else find_copies(dataset)
    to_split = replace(dataset, groups=copies.groups) if copies else dataset
    if copies and copies.are_made:
        dataset = to_split  # The search's folds keep such copies together too.
    dated = None
    if data.dated and (some := dataset.take(data.dated.rows)).class_counts.all():
        dated = data.dated.column, replace(some, times=data.dated.times)
    fraction = recipe.validation.test_fraction if recipe.test is None else 0
    train_rows, test_rows = hold_out(to_split, fraction, recipe.options.seed)
    if recipe.is_open and (untried := [name for name, why in source.left_out.items() if why == FREE_TEXT]):
        if not helpful and (found := helpful_texts(dataset, data.raw, train_rows, untried, recipe.options)):
            return _read_and_split(recipe, live, found)
        source.left_out |= dict.fromkeys(untried, NO_HELP)
    source.notes += [f"{shorten(name)} is used as free text, since it clearly helps." for name in helpful]
    if recipe.test is not None:
        train_set, test_set, raw_test = _with_test_data(recipe, data._replace(dataset=dataset))
        spellings = Spellings(recipe.reading.missing, recipe.selection.literal)
        whole = joined([(train_set, data.raw), (test_set, raw_test)], spellings) if recipe.refits else None
        drawn, some = sample(train_set, MAX_GATE_ROWS, 0)
        return Parts(source, train_set, test_set, whole, raw_test, some, data.raw.take(drawn), dated)
    if copies and len(test_rows):
        source.notes.append(f"Kept {counted(copies.rows, 'repeated row')} on one side of the split with the original.")
    drawn, some = sample(dataset, MAX_GATE_ROWS, 0, among=train_rows)
    raw_test, raw_sample = data.raw.take(test_rows), data.raw.take(drawn)
    del data  # The other raw rows are freed before anything is copied.
    whole = dataset if recipe.refits and len(test_rows) else None
    return Parts(source, dataset.take(train_rows), dataset.take(test_rows), whole, raw_test, some, raw_sample, dated)


def _with_test_data(recipe: Recipe, data: TrainingData) -> tuple[Dataset, Dataset, Batch]:
    dataset, features = data.dataset, data.dataset.features
    with naming(recipe.test):
        test = ScoringData(recipe.test, recipe.reading, features, data.source)
        ((batch, labels),) = test.labelled_batches(dataset.classes, None, bool(recipe.selection.classes), whole=True)
        rows, faults = batch.read(features.with_nullable(features.names))
        refuse_faults(batch, faults)
    data.source.notes += [f"{data_name(recipe.test)}: {note}" for note in test.notes]
    # A gap in the test rows is filled from the training rows, like one in a held-out row.
    features = features.with_nullable([*features.nullable, *features.gapped(rows)])
    return replace(dataset, features=features), Dataset(features, rows, labels, dataset.classes), batch
