"""One dataset and one set of options, to one model."""

from typing import NamedTuple

import numpy as np

from marginserve.core.decision import Decision
from marginserve.core.features.features import Features
from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.prediction import Label
from marginserve.data.classes import find_class
from marginserve.data.dataset import Dataset
from marginserve.options import Options
from marginserve.training.evaluation import Epoch
from marginserve.training.fitting.learning_curve import LearningCurve
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.svm import SvmFitter
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.fitting.threads import Progress, Threads


class Prepared(NamedTuple):
    """Any number of fits can share this."""

    features: Features  # Having learned from the rows.
    task: Task
    classes: tuple[Label, ...]

    def model(self, algorithm: str, fit: Fit) -> Model:
        flat_pairs = np.flatnonzero(fit.weight_norm == 0)
        decision = Decision(self.classes, fit.multiclass, fit.weight_norm, fit.margin, flat_pairs)
        return Model(algorithm, self.features, fit.scorer, fit.bias, decision, fit.support, fit.evidence)


def fit_model(
    dataset: Dataset, options: Options, progress: Progress | None = None, test: Dataset | None = None
) -> tuple[Model, list[Epoch]]:
    """Fit on every row of a dataset that is ready to train. Given `test`, a perceptron's epochs are measured."""
    prepared, curve = prepare(dataset, options), None
    with Threads(progress) as threads:
        if options.algorithm == "svm":
            fit = SvmFitter(prepared.task, options, threads).fit(options.C)
        else:
            if test is not None:
                curve = LearningCurve(prepared.features.vectorise(test.rows), test.labels)
            fit = fit_perceptron(prepared.task, options, threads, curve)
    return prepared.model(options.algorithm, fit), [Epoch(**vars(each)) for each in curve.epochs] if curve else []


def prepare(dataset: Dataset, options: Options) -> Prepared:
    weights = dataset.weights
    counted = dataset.rows if weights is None or weights.all() else dataset.rows[np.flatnonzero(weights)]
    features = dataset.features.learn(counted, options)
    vectors = features.vectorise(dataset.rows)
    task = Task(vectors, dataset.labels, dataset.classes, _class_weights(dataset, options), weights)
    return Prepared(features, task, dataset.classes)


def _class_weights(dataset: Dataset, options: Options) -> Floats:
    if options.class_weight == "balanced":
        totals = np.bincount(dataset.labels, dataset.weights)
        return np.asarray(totals.mean() / totals)
    weights = np.ones(len(dataset.classes))
    for label, weight in (options.class_weight or {}).items():
        weights[find_class(dataset.classes, label, "--class-weight")] = weight
    return weights
