"""One dataset and one set of options, to one model."""

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.preprocessing import Preprocessor
from marginserve.data.dataset import Dataset
from marginserve.data.labels import find_class
from marginserve.options import Options
from marginserve.training.fitting.learning_curve import Epoch, LearningCurve
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.svm import SvmFitter
from marginserve.training.fitting.task import Task
from marginserve.training.fitting.threads import Progress, Threads
from marginserve.training.scaling import learn_preprocessing


def fit_model(
    dataset: Dataset,
    options: Options,
    progress: Progress | None = None,
    test: Dataset | None = None,
    epochs: list[Epoch] | None = None,
) -> Model:
    dataset = dataset.ready_to_train(options.positive)
    preprocessor, task = prepare(dataset, options)
    with Threads(progress) as threads:
        if options.algorithm == "perceptron":
            curve = None if test is None else LearningCurve(preprocessor.transform(test.rows), test.labels)
            fit = fit_perceptron(task, options, threads, curve)
            if curve and epochs is not None:
                epochs += curve.epochs
        else:
            fit = SvmFitter(task, options, threads).fit(options.C)
    return Model(options.algorithm, dataset.classes, preprocessor, *fit)


def prepare(dataset: Dataset, options: Options) -> tuple[Preprocessor, Task]:
    preprocessor, vectors = learn_preprocessing(dataset.schema, dataset.rows, options.scale)
    return preprocessor, Task(
        vectors, dataset.labels, dataset.classes, _class_weights(dataset, options), dataset.weights
    )


def _class_weights(dataset: Dataset, options: Options) -> Floats:
    if options.class_weight == "balanced":
        return len(dataset) / (len(dataset.classes) * dataset.class_counts)
    weights = np.ones(len(dataset.classes))
    for label, weight in (options.class_weight or {}).items():
        weights[find_class(dataset.classes, label, "--class-weight")] = weight
    return weights
