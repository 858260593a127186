"""One dataset and one set of options, to one model."""

from collections.abc import Callable

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.data.labels import find_class
from marginserve.training.options import Options
from marginserve.training.perceptron import fit_perceptron
from marginserve.training.scaling import learn_preprocessing
from marginserve.training.svm import SvmFitter
from marginserve.training.task import Task
from marginserve.training.workers import Progress, Workers


def fit_model(
    dataset: Dataset,
    options: Options,
    progress: Progress | None = None,
    after_epoch: Callable[[Model], None] | None = None,
) -> Model:
    """Fit on every row. `after_epoch` is shown the perceptron as it stands after each epoch."""
    task = prepare(dataset.ready_to_train(options.positive), options)
    with Workers(progress) as workers:
        if options.algorithm == "perceptron":
            return fit_perceptron(task, options, workers, after_epoch)
        return SvmFitter(task, options, workers).fit(options.C)


def prepare(dataset: Dataset, options: Options) -> Task:
    preprocessor, vectors = learn_preprocessing(dataset.schema, dataset.rows, options.scale)
    return Task(preprocessor, vectors, dataset.labels, dataset.classes, _class_weights(dataset, options))


def _class_weights(dataset: Dataset, options: Options) -> Floats:
    if options.class_weight == "balanced":
        return len(dataset) / (len(dataset.classes) * dataset.class_counts)
    weights = np.ones(len(dataset.classes))
    for label, weight in (options.class_weight or {}).items():
        weights[find_class(dataset.classes, label, "--class-weight")] = weight
    return weights
