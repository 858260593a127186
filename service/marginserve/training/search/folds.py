"""One fold: candidates fitted on its training rows, and their scores on the rest."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from marginserve.core.features.features import Encoded
from marginserve.core.matrix import Floats, Ints
from marginserve.core.model import Model
from marginserve.core.record import Record
from marginserve.data.dataset import Dataset
from marginserve.errors import DataError, FitError
from marginserve.options import Options
from marginserve.training.calibrating import Scored
from marginserve.training.fitting.model import prepare
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.relevance import feature_relevance
from marginserve.training.fitting.svm import SvmFitter
from marginserve.training.fitting.threads import Threads

_RELEVANCE_LOCK = threading.Lock()  # Jobs on one fold wait for the first to measure it.


class Validated(NamedTuple):
    model: Model | None  # If it was asked for.
    multiclass: str
    scored: Scored


@dataclass(frozen=True, eq=False)
class Fold(Record):
    dataset: Dataset
    train_rows: Ints  # They are copied only while a job runs, since all the folds' would be four times the dataset.
    held_out: Dataset

    def validate(
        self, path: Sequence[Options], is_bounded: bool, is_alone: bool, keeps_models: bool
    ) -> list[Validated | FitError]:
        """The options in `path` differ only in C, which rises.

        With `is_bounded`, a fit that crawls is given up. A job that `is_alone` may use every core.
        """
        first, train, results = path[0], self.dataset.take(self.train_rows), list[Validated | FitError]()
        steps = 100_000 + 50 * len(train) if is_bounded and first.kernel != "linear" else math.inf
        with Threads(inline=not is_alone) as threads:
            try:
                prepared = prepare(train, first, self.relevance)
                svm = SvmFitter(prepared.task, first, threads, True, steps) if first.algorithm == "svm" else None
                for options in path:
                    fit = svm.fit(options.C) if svm else fit_perceptron(prepared.task, options, threads, None)
                    model = prepared.model(options.algorithm, fit)
                    scored = score_rows(model, self.held_out)
                    results.append(Validated(model if keeps_models else None, fit.multiclass, scored))
            except (FitError, DataError) as error:  # A larger C would fare no better.
                results += [FitError(str(error))] * (len(path) - len(results))
        return results

    def relevance(self, _: Dataset) -> Floats:
        with _RELEVANCE_LOCK:
            return self._relevance

    @cached_property
    def _relevance(self) -> Floats:
        return feature_relevance(self.dataset.take(self.train_rows))


@np.errstate(all="ignore")
def score_rows(model: Model, dataset: Dataset) -> Scored:
    weights = dataset.stands_for

    def score(rows: Encoded, start: int) -> Scored:
        scores, span = model.boundary_scores(rows), slice(start, start + len(rows))
        if not np.abs(scores).max() < 1e100:
            raise FitError("The scores of the held-out rows overflow.")
        return Scored.of(model.decision, scores, dataset.labels[span], weights[span])

    return Scored.joined(model.by_block(dataset.rows, score))
