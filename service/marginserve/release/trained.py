"""A recipe, carried out: read, split, search, fit, evaluate."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.core.profile import Profile
from marginserve.data.dataset import Dataset, some_rows
from marginserve.data.files import data_name, naming
from marginserve.data.kind_inference import FREE_TEXT
from marginserve.data.readers.batch import Batch
from marginserve.data.scoring_data import ScoringData
from marginserve.data.source import Source
from marginserve.data.training_data import TrainingData, read_training_data, refuse_faults
from marginserve.errors import counted, shorten
from marginserve.options import Options
from marginserve.release.recipe import Recipe
from marginserve.release.row_hashes import row_hashes
from marginserve.release.text_trial import NO_HELP, helpful_texts
from marginserve.training.evaluation import Epoch, Evaluation, Importance, Latest, answers_of, evaluate
from marginserve.training.fitting.threads import Progress
from marginserve.training.importance import measure_importance
from marginserve.training.latest_rows import check_latest
from marginserve.training.learning import learn
from marginserve.training.repeats import Hashes, find_copies
from marginserve.training.search.choosing import Chooser, OutOfFold
from marginserve.training.search.results import Search
from marginserve.training.search.space import Space
from marginserve.training.splits import hold_out

MAX_CHECKED_ROWS = 2000  # With no test rows, this many training rows show how the scores fall.
MAX_PROFILE_ROWS = 10_000
MAX_GATE_ROWS = 4000


class Live(NamedTuple):
    """A new model inherits what this one's callers rely on, and a near tie in the search goes to its choice."""

    model: Model
    choice: dict[str, Any]
    label: str | None  # Its column.


@dataclass(frozen=True, eq=False)
class Trained:
    recipe: Recipe
    source: Source
    options: Options  # As the search left them.
    model: Model
    train: Dataset
    test: Dataset  # May be empty.
    raw_test: Batch  # The same rows, for the live model to read in its own way.
    raw_sample: Batch  # Likewise, those of `sample`.
    search: Search | None
    out_of_fold: OutOfFold | None
    epochs: list[Epoch]
    latest: Latest | None
    seconds: float

    @cached_property
    def sample(self) -> Dataset:
        """The training rows that the gate looks at."""
        return self.train.sample(MAX_GATE_ROWS)

    @cached_property
    def checked(self) -> Dataset:
        """The test rows, or else a sample of the training rows."""
        return self.test if len(self.test) else self.train.sample(MAX_CHECKED_ROWS)

    @cached_property
    def prediction(self) -> Prediction:
        """For `checked`."""
        return self.model.predict(self.checked.rows)

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """Of the test rows."""
        return evaluate(answers_of(self.prediction, self.test.labels), self.model.classes) if len(self.test) else None

    @cached_property
    def importance(self) -> list[Importance]:
        """On the test rows or, with none, on a fold's."""
        if self.out_of_fold is None:
            return []
        if len(self.test):
            return measure_importance(self.model, self.test)
        model = self.out_of_fold.first_model
        decision = replace(model.decision, calibration=self.model.decision.calibration)
        return measure_importance(replace(model, decision=decision), self.out_of_fold.first_held_out)

    @cached_property
    def train_hashes(self) -> Hashes:
        """Sorted."""
        return np.sort(row_hashes(self.train))

    def profile(self) -> Profile:
        model, importance = self.model, {each.feature: 1 + abs(each.log_loss_rise) for each in self.importance}
        # Training pushes its own rows' scores out to the margin, so only test rows show what to expect.
        scores = self.prediction.score if len(self.test) else np.empty(0)
        return Profile.of(model.features, self.train.sample(MAX_PROFILE_ROWS).rows, scores, importance)


def train(recipe: Recipe, live: Live | None, progress: Progress | None, scheduler: str | None) -> Trained:
    source, train_set, test_set, raw_test, raw_sample, dated = _read_and_split(recipe, live)
    source.notes += recipe.idle_notes()
    started = time.perf_counter()
    space = Space(train_set, recipe.options, recipe.grid, recipe.is_open)
    chooser = Chooser(train_set, space, recipe.validation.metric, progress, scheduler)
    model, options, search, out_of_fold, epochs = learn(
        chooser, recipe.validation.threshold, test_set, live and live.choice
    )
    if out_of_fold is None:
        source.notes.append("No rows could be held out of a fit to calibrate it, so the model gives no probabilities.")
    seconds = time.perf_counter() - started
    latest = check_latest(*dated, options) if dated else None
    return Trained(
        recipe,
        source,
        options,
        model,
        train_set,
        test_set,
        raw_test,
        raw_sample,
        search,
        out_of_fold,
        epochs,
        latest,
        seconds,
    )


class _Parts(NamedTuple):
    source: Source
    train: Dataset
    test: Dataset
    raw_test: Batch
    raw_sample: Batch
    dated: tuple[str, Dataset] | None  # A column of dates that was left out, and some rows with its times.


def _read_and_split(recipe: Recipe, live: Live | None, helpful: Sequence[str] = ()) -> _Parts:
    """If free text that was left out proves `helpful`, the data is read again with it."""
    selection = replace(recipe.selection, text=(*recipe.selection.text, *helpful))
    data = read_training_data(recipe.data, recipe.reading, selection, live and live.model, live and live.label)
    positive, source = recipe.options.positive, data.source
    classes = live.model.classes if live else ()
    if positive is None and len(classes) == 2 and set(classes) == set(data.dataset.classes):
        positive = str(classes[0])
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
        raw_sample = data.raw.take(some_rows(len(dataset), MAX_GATE_ROWS))
        return _Parts(source, *_with_test_data(recipe, data._replace(dataset=dataset)), raw_sample, dated)
    if copies and len(test_rows):
        source.notes.append(f"Kept {counted(copies.rows, 'repeated row')} on one side of the split with the original.")
    raw_sample = data.raw.take(train_rows[some_rows(len(train_rows), MAX_GATE_ROWS)])
    data = data._replace(raw=data.raw.take(test_rows))  # The other raw rows are freed before anything is copied.
    return _Parts(source, dataset.take(train_rows), dataset.take(test_rows), data.raw, raw_sample, dated)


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
