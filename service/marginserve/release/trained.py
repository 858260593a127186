"""A recipe, carried out: read, split, search, fit, evaluate."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from marginserve.core.explanation import explain
from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.core.profile import Profile
from marginserve.core.scorers import LinearScorer
from marginserve.data.dataset import Dataset
from marginserve.data.files import data_name, naming
from marginserve.data.readers.batch import Batch
from marginserve.data.scoring_data import ScoringData
from marginserve.data.source import Source
from marginserve.data.training_data import TrainingData, read_training_data, refuse_faults
from marginserve.options import Options
from marginserve.release.recipe import Recipe
from marginserve.release.row_hashes import Hashes, row_hashes
from marginserve.training.evaluation import Epoch, Evaluation, count_confusions, evaluate
from marginserve.training.fitting.model import fit_model
from marginserve.training.fitting.threads import Progress
from marginserve.training.search.race import default_grid, search
from marginserve.training.search.results import Search
from marginserve.training.splits import hold_out

# With no test rows, this many training rows show how the scores fall.
MAX_SAMPLE_ROWS = 2000
MAX_PROFILE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Trained:
    recipe: Recipe
    source: Source
    options: Options  # As the search left them.
    model: Model
    train: Dataset
    test: Dataset  # May be empty.
    raw_test: Batch  # The same rows, for the live model to read in its own way.
    epochs: list[Epoch]
    search: Search | None
    seconds: float

    @cached_property
    def checked(self) -> Dataset:
        """The test rows, or else a sample of the training rows."""
        return self.test if len(self.test) else self.train.sample(MAX_SAMPLE_ROWS)

    @cached_property
    def prediction(self) -> Prediction:
        """For `checked`."""
        return self.model.predict(self.checked.rows)

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """Of the test rows."""
        if not len(self.test):
            return None
        classes = self.model.classes
        return evaluate(count_confusions(self.test.labels, self.prediction.class_index, len(classes)), classes)

    @cached_property
    def train_hashes(self) -> Hashes:
        """Sorted."""
        return np.sort(row_hashes(self.train))

    def profile(self) -> Profile:
        model, importance = self.model, {}
        if isinstance(model.scorer, LinearScorer) and model.features.names:
            rows = self.train.sample(200).rows
            terms = [list(each["contributions"].values()) for each in explain(model, rows, model.predict(rows))]
            importance = dict(zip(model.features.names, np.abs(terms).mean(axis=0), strict=True))
        # Training pushes its own rows' scores out to the margin, so only test rows show what to expect.
        scores = self.prediction.score if len(self.test) else np.empty(0)
        return Profile.of(model.features, self.train.sample(MAX_PROFILE_ROWS).rows, scores, importance)


def train(recipe: Recipe, live: Model | None, progress: Progress | None, scheduler: str | None) -> Trained:
    """The new model inherits from `live` what its callers rely on."""
    source, train_set, test_set, raw_test = _read_and_split(recipe, live)
    source.notes += recipe.idle_notes()
    started = time.perf_counter()
    grid = {**(default_grid(train_set, recipe.options) if recipe.validation.tune else {}), **recipe.grid}
    found = None
    if any(len(values) > 1 for values in grid.values()):
        found = search(train_set, recipe.options, grid, progress, scheduler)
    options = replace(recipe.options, **(found.best if found else {}))
    model, epochs = fit_model(train_set, options, progress, test_set)
    seconds = time.perf_counter() - started
    return Trained(recipe, source, options, model, train_set, test_set, raw_test, epochs, found, seconds)


def _read_and_split(recipe: Recipe, live: Model | None) -> tuple[Source, Dataset, Dataset, Batch]:
    with ThreadPoolExecutor(1) as pool:
        # Beside the reading and not after the fit, so that a file changed meanwhile is trained again.
        hashing = pool.submit(lambda: recipe.hashes)
        data = read_training_data(recipe.data, recipe.reading, recipe.selection, live)
        hashing.result()
    positive = recipe.options.positive
    if positive is None and live and len(live.classes) == 2 and set(live.classes) == set(data.dataset.classes):
        positive = str(live.classes[0])
    data = data._replace(dataset=data.dataset.ready_to_train(positive))
    if recipe.test is not None:
        return data.source, *_with_test_data(recipe, data)
    train_rows, test_rows = hold_out(data.dataset, recipe.validation.test_fraction, recipe.options.seed)
    data = data._replace(raw=data.raw.take(test_rows))  # The other raw rows are freed before anything is copied.
    return data.source, data.dataset.take(train_rows), data.dataset.take(test_rows), data.raw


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
