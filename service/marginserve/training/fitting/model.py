"""One dataset and one set of options, to one model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from marginserve.core.attribution import column_owners
from marginserve.core.decision import Decision
from marginserve.core.features.features import Features
from marginserve.core.features.numbers import Numbers
from marginserve.core.features.ramps import Ramps
from marginserve.core.matrix import Floats, Ints, Matrix, stack_columns, stretched
from marginserve.core.model import Model
from marginserve.core.prediction import Label
from marginserve.core.scorers import LinearScorer
from marginserve.data.classes import find_class
from marginserve.data.dataset import Dataset
from marginserve.options import Options
from marginserve.training.evaluation import Epoch
from marginserve.training.fitting.learning_curve import LearningCurve
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.relevance import feature_relevance
from marginserve.training.fitting.svm import SvmFitter
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.fitting.threads import Progress, Threads
from marginserve.training.splits import sample

MANY_WEIGHTS = 1_000_000


class Prepared(NamedTuple):
    """Any number of fits can share this."""

    features: Features  # Having learned from the rows.
    relevance: Floats | None
    task: Task
    classes: tuple[Label, ...]
    drawn: Ints | None  # The rows of the task, if it has only a sample.

    def model(self, algorithm: str, fit: Fit) -> Model:
        flat_pairs = (fit.weight_norm == 0).nonzero()[0]
        decision = Decision(self.classes, fit.multiclass, fit.weight_norm, fit.margin, flat_pairs)
        return Model(
            algorithm, self.features, fit.scorer, fit.bias, decision, fit.support, fit.evidence, self.relevance
        )


def fit_model(
    dataset: Dataset, options: Options, progress: Progress | None = None, test: Dataset | None = None
) -> tuple[Model, list[Epoch]]:
    """Fit a dataset that is ready to train. Given `test`, a perceptron's epochs are measured."""
    prepared, curve = prepare(dataset, options), None
    task = prepared.task
    with Threads(progress) as threads:
        if options.algorithm == "svm":
            fit = SvmFitter(task, options, threads).fit(options.C)
        else:
            if test is not None:
                curve = LearningCurve(prepared.features.vectorise(test.rows), test.labels)
            fit = fit_perceptron(task, options, threads, curve)
    if prepared.drawn is not None:
        fit = fit._replace(support=replace(fit.support, rows=prepared.drawn[fit.support.rows]))
    if prepared.features.text:
        fit = _compacted(fit)
    return prepared.model(options.algorithm, fit), curve.epochs if curve else []


def prepare(
    dataset: Dataset, options: Options, find_relevance: Callable[[Dataset], Floats] = feature_relevance
) -> Prepared:
    """The features learn from every row, even where only a sample is fitted, so that no category is missed."""
    weights = dataset.weights
    counted = dataset.rows if weights is None or weights.all() else dataset.rows[np.flatnonzero(weights)]
    features, relevance, links = dataset.features.for_classes(len(dataset.classes)).learn(counted, options), None, None
    if options.relevance and options.kernel != "linear":
        relevance = find_relevance(dataset)[column_owners(features)]
    drawn, dataset = sample(dataset, options.fit_rows, options.seed) if options.fit_rows else (None, dataset)
    if options.algorithm == "svm" and options.kernel == "linear" and options.scale == "ramps" and features.names:
        vectors, links = _with_ramps_as_differences(features, dataset)
    else:
        vectors = stretched(features.vectorise(dataset.rows), relevance)
    task = Task(vectors, dataset.labels, dataset.classes, _class_weights(dataset, options), dataset.fit_weights, links)
    return Prepared(features, relevance, task, dataset.classes, drawn)


def _compacted(fit: Fit) -> Fit:
    """Many dense weights are kept in single precision. The solver's tolerance is ten thousand times coarser."""
    weights: Any = fit.scorer.weights if isinstance(fit.scorer, LinearScorer) else None
    if not isinstance(weights, np.ndarray) or weights.size < MANY_WEIGHTS:
        return fit
    single: Any = weights.astype(np.float32)
    rows: Any = fit.support.rows.astype(np.int32)
    multipliers: Any = fit.support.multipliers.astype(np.float32)
    return fit._replace(scorer=LinearScorer(single), support=replace(fit.support, rows=rows, multipliers=multipliers))


def _with_ramps_as_differences(features: Features, dataset: Dataset) -> tuple[Matrix, Floats | None]:
    """The linear solver takes them so. A million rows of ramps would not fit in memory."""
    numbers, (part, *others) = features.kinds[0], dataset.rows.parts
    if not (isinstance(numbers, Numbers) and isinstance(numbers.form, Ramps)):
        return features.vectorise(dataset.rows), None
    differences, links = numbers.form.differences(numbers.filled(part))
    flags = [numbers.flags(part).astype(np.float64)] if numbers.flagged.size else []
    vectors = stack_columns(
        [differences, *flags, *(kind.vectorise(each) for kind, each in zip(features.kinds[1:], others, strict=True))]
    )
    return vectors, np.pad(links, (0, vectors.shape[1] - len(links)))


def _class_weights(dataset: Dataset, options: Options) -> Floats:
    if options.class_weight == "balanced":
        totals = np.bincount(dataset.labels, dataset.fit_weights)
        return np.asarray(totals.mean() / totals)
    weights = np.ones(len(dataset.classes))
    for label, weight in (options.class_weight or {}).items():
        weights[find_class(dataset.classes, label, "--class-weight")] = weight
    return weights
