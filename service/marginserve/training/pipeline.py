"""A recipe, carried out: read, split, search, fit, evaluate."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.explanation import contributions_by_feature
from marginserve.core.matrix import stack_rows
from marginserve.core.model import Model, Prediction
from marginserve.core.profile import Profile
from marginserve.core.schema import Encoded, NamedSchema
from marginserve.core.scorers import LinearScorer
from marginserve.data.dataset import Dataset
from marginserve.data.formats import naming
from marginserve.data.scoring_file import ScoringFile
from marginserve.data.training_file import Source, read_training_file
from marginserve.options import Options
from marginserve.training.evaluation import Evaluation, count_confusions, evaluate
from marginserve.training.fingerprints import fingerprints
from marginserve.training.fitting.learning_curve import Epoch
from marginserve.training.fitting.model import fit_model
from marginserve.training.fitting.threads import Progress
from marginserve.training.recipe import Recipe, as_json_data
from marginserve.training.search import Search, default_grid, search
from marginserve.training.splitting import hold_out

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
    checked: Dataset  # The test rows, or else a sample of the training rows.
    prediction: Prediction  # For `checked`.
    evaluation: Evaluation  # Of `checked`.
    epochs: list[Epoch]
    search: Search | None
    seconds: float

    @cached_property
    def training_rows(self) -> NDArray[np.uint64]:
        """Their fingerprints, sorted."""
        return np.sort(fingerprints(self.train))

    def profile(self) -> Profile:
        model, sample = self.model, self.train.sample(MAX_PROFILE_ROWS)
        importance = None
        if isinstance(model.scorer, LinearScorer) and isinstance(sample.rows, np.ndarray):
            importance = np.abs(contributions_by_feature(model, self.train.sample(200).rows, 0)).mean(axis=0)
        # Training pushes its own rows' scores out to the margin, so only test rows show what to expect.
        scores = self.prediction.score if len(self.test) else np.empty(0)
        return Profile.of(model.schema, sample.rows, scores, importance)

    def record(self) -> dict[str, Any]:
        """The manifest's account of this training, as JSON data."""
        test = self.recipe.test
        chosen = ("kernel", "C") if self.options.algorithm == "svm" else ("learning_rate",)
        data = {"file": self.recipe.data.name, "test_file": test and test.name, **self.recipe.hashes}
        record: dict[str, Any] = as_json_data(
            {
                "test_accuracy": self.evaluation.accuracy if len(self.test) else None,
                "data": data | {"train_rows": len(self.train), "test_rows": len(self.test)},
                "source": asdict(self.source),
                "options": self.recipe.settings,
                "chosen": {name: getattr(self.options, name) for name in chosen},
                "fit": asdict(self.model.evidence) | {"seconds": round(self.seconds, 3)},
                "search": self.search and asdict(self.search),
                "epochs": [asdict(epoch) for epoch in self.epochs],
                "test": asdict(self.evaluation) if len(self.test) else None,
            }
        )
        return record


def train(recipe: Recipe, progress: Progress | None = None, scheduler: str | None = None) -> Trained:
    with ThreadPoolExecutor(1) as pool:
        # Beside the reading and not after the fit, so that a file changed meanwhile is trained again.
        hashing = pool.submit(lambda: recipe.hashes)
        dataset, source = read_training_file(recipe.data, recipe.reading, recipe.selection)
        hashing.result()
    dataset = dataset.ready_to_train(recipe.options.positive)
    if recipe.test:
        train_set, test_set = _with_test_file(recipe, dataset, source)
    else:
        train_set, test_set = dataset.split(*hold_out(dataset, recipe.test_fraction, recipe.options.seed))
    del dataset

    started = time.perf_counter()
    grid = {**(default_grid(train_set, recipe.options) if recipe.tune else {}), **recipe.grid}
    found = None
    if any(len(values) > 1 for values in grid.values()):
        found = search(train_set, recipe.options, grid, progress, scheduler)
    options = replace(recipe.options, **(found.best if found else {name: grid[name][0] for name in grid}))
    epochs: list[Epoch] = []
    model = fit_model(train_set, options, progress, test_set, epochs)
    seconds = time.perf_counter() - started

    checked = test_set if len(test_set) else train_set.sample(MAX_SAMPLE_ROWS)
    prediction = model.predict(Encoded(checked.rows))
    confusion = count_confusions(checked.labels, prediction.class_index, len(model.classes))
    evaluation = evaluate(confusion, model.classes)
    return Trained(
        recipe, source, options, model, train_set, test_set, checked, prediction, evaluation, epochs, found, seconds
    )


def _with_test_file(recipe: Recipe, dataset: Dataset, source: Source) -> tuple[Dataset, Dataset]:
    assert recipe.test is not None
    file = ScoringFile(recipe.test, recipe.reading, source, [])
    with naming(recipe.test):
        batches = list(file.labelled_batches(dataset.schema, dataset.classes, None, bool(recipe.selection.classes)))
    source.notes.extend(f"{recipe.test.name}: {note}" for note in file.notes)
    rows = stack_rows([rows.encoded for rows, _ in batches])
    schema = dataset.schema
    if isinstance(schema, NamedSchema) and isinstance(rows, np.ndarray):
        # A gap in the test file is filled from the training rows, like one in a held-out row.
        gaps = zip(schema.features, map(bool, np.isnan(rows).sum(axis=0)), strict=True)
        schema = replace(schema, features=tuple(replace(each, has_gaps=each.has_gaps or gap) for each, gap in gaps))
    labels = np.concatenate([labels for _, labels in batches])
    return replace(dataset, schema=schema), Dataset(schema, rows, labels, dataset.classes)
