"""The live version: what it recorded, and what it says about the new version's rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Ints, Mask
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.data.readers.batch import Batch, sound_rows
from marginserve.data.scored import BatchScorer
from marginserve.errors import StoreError
from marginserve.options import OF_THE_MODEL
from marginserve.release.gate.scorecard import Scorecard, measures_of, rows_to_judge
from marginserve.release.manifest import Manifest
from marginserve.release.row_hashes import row_hashes
from marginserve.release.trained import Trained
from marginserve.release.version_files import SavedFit, served_fit, tested_fit
from marginserve.store.versions import Store, Stored
from marginserve.training.evaluation import answers_of
from marginserve.training.metrics import Answers
from marginserve.training.repeats import Hashes

SKILL_MEASURES = ("auc", "balanced_accuracy")  # The first that a version has is the surer sign.
LEAST_SKILL = 0.02  # The lead over guessing that counts as one.


class Tried(NamedTuple):
    """The live model's answers for some of the new rows."""

    answers: Answers
    rows: Ints  # Their positions. Those that it cannot score are left out.
    offered: int


@dataclass(frozen=True, eq=False)
class Incumbent:
    """Its features and classes must be those of `new`."""

    stored: Stored
    store: Store
    new: Trained

    @cached_property
    def manifest(self) -> Manifest | None:
        try:
            return self.store.manifest(self.stored.name, self.stored.version, Manifest)
        except StoreError:
            return None

    @cached_property
    def record(self) -> Scorecard | None:
        """On the rows that it held out."""
        if (manifest := self.manifest) is None:
            return None
        return manifest.scorecard or (Scorecard.of_test(manifest.test) if manifest.test else None)

    @cached_property
    def class_rows(self) -> Ints | None:
        """Of the rows that it learned from. Earlier releases counted only the test rows."""
        if (manifest := self.manifest) is None:
            return None
        counts = manifest.data.class_rows or (manifest.test and [each.rows for each in manifest.test.classes])
        return np.array(counts) if counts else None

    @property
    def has_skill(self) -> bool:
        """With no record, it is given the benefit of the doubt."""
        record = self.record
        return record is None or any(
            record.over_chance(measure).exceeds(LEAST_SKILL, errors=3)
            for measure in SKILL_MEASURES
            if measure in record.figures
        )

    @cached_property
    def served(self) -> SavedFit:
        return served_fit(self.store, self.stored)

    @cached_property
    def tested(self) -> SavedFit:
        """It is compared with the new version's tested fit, so that neither has the advantage of a refit."""
        return tested_fit(self.store, self.stored, self.manifest) or self.served

    @property
    def has_same_rows(self) -> bool:
        return np.array_equal(self.tested.trained_on, self.new.train_hashes)

    @property
    def shared_rows(self) -> float:
        """The share of the new training rows that it was fitted to as well. A row that repeats counts once."""
        hashes = row_hashes(self.new.parts.sample)
        return np.count_nonzero(_among(np.unique(hashes), self.served.trained_on)) / len(hashes)

    @property
    def has_same_options(self) -> bool:
        """Whether the same model was asked for, so that any difference comes from the data."""
        manifest, recipe = self.manifest, self.new.recipe
        keys = (*OF_THE_MODEL, "algorithm", "class_weight", "threshold", "fit_rows", "tune", "metric")
        return manifest is not None and manifest.fixed == recipe.fixed and recipe.agrees_on(keys, manifest.options)

    @cached_property
    def on_sample(self) -> Tried:
        """The new training rows, whether it trained on them or not."""
        return _try(self.stored.model, self.new.parts.sample, self.new.parts.raw_sample)

    @cached_property
    def sample_card(self) -> Scorecard | None:
        return self.scorecard(self.on_sample.answers)

    @cached_property
    def readable_sample(self) -> Dataset:
        """The new training rows as it reads them, with gaps allowed everywhere."""
        features = self.stored.model.features
        features = features.with_nullable(features.names)
        rows, faults = self.new.parts.raw_sample.read(features)
        return replace(self.new.parts.sample, features=features, rows=rows).take(sound_rows(len(rows), faults))

    @cached_property
    def on_fair_rows(self) -> Tried:
        """A row that one model trained on and the other did not would favour the first.

        They are test rows or, with none, training rows, for which the new model has its out-of-fold scores.
        """
        new, (model, trained_on) = self.new, self.tested
        if len(new.test):
            tried = _try(model, new.test, new.parts.raw_test)
            is_fair = _among(new.test_hashes, trained_on) == _among(new.test_hashes, new.train_hashes)
        else:
            tried = _try(model, new.parts.sample, new.parts.raw_sample)
            is_fair = ~_among(row_hashes(new.parts.sample), trained_on)
        kept = is_fair[tried.rows]
        return Tried(tried.answers.take(kept), tried.rows[kept], tried.offered)

    def reweighted(self, answers: Answers) -> Answers:
        """Its answers, with any probabilities moved by Bayes' rule to the new rows' shares of the classes."""
        if self.class_rows is None or self.stored.model.decision.calibration is None:
            return answers
        chances = answers.chances * (self.new.train.class_counts + 0.5) / (self.class_rows + 0.5)
        return answers._replace(chances=chances / chances.sum(axis=1, keepdims=True))

    def scorecard(self, answers: Answers) -> Scorecard | None:
        """None unless the rows have two classes or more."""
        model = self.stored.model
        if len(np.unique(answers.labels)) < 2:
            return None
        return Scorecard.of(answers, len(model.classes), measures_of(model))


def _try(model: Model, dataset: Dataset, raw: Batch) -> Tried:
    offered = rows_to_judge(len(dataset), len(model.classes))
    batch = raw if len(offered) == len(raw) else raw.take(offered)
    prediction, scored = BatchScorer(model, model.features).score(batch)
    rows = offered[scored]
    return Tried(answers_of(prediction, dataset.labels[rows], dataset.stands_for[rows]), rows, len(offered))


def _among(hashes: Hashes, ordered: Hashes) -> Mask:
    """`np.isin`, without sorting the many that are `ordered` already."""
    order, found = np.argsort(hashes), np.empty(len(hashes), dtype=bool)  # Sorted look-ups stay in the cache.
    found[order] = np.append(ordered, np.uint64(0))[np.searchsorted(ordered, hashes[order])] == hashes[order]
    return found
