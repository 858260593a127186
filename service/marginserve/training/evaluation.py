"""How well predictions match labels. Everything follows from the confusion matrix."""

import math
from dataclasses import dataclass

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.core.prediction import Label

Z_95 = 1.959964


def count_confusions(actual: Ints, predicted: Ints, class_count: int) -> Ints:
    """A row for each actual class and a column for each predicted one."""
    return np.bincount(actual * class_count + predicted, minlength=class_count**2).reshape(class_count, -1)


@dataclass(frozen=True)
class Epoch:
    """A perceptron's accuracy after one."""

    epoch: int
    train_accuracy: float
    test_accuracy: float | None


@dataclass(frozen=True)
class ClassResult:
    label: Label
    rows: int
    precision: float | None  # None if the class was never predicted.
    recall: float | None  # None if no row has it.


@dataclass(frozen=True)
class Evaluation:
    rows: int
    accuracy: float
    interval: tuple[float, float]  # Wilson's, at 95%.
    balanced_accuracy: float
    baseline: float  # The accuracy of always naming the commonest class of these rows.
    baseline_class: Label
    classes: list[ClassResult]
    confusion: list[list[int]]
    warnings: list[str]


def evaluate(confusion: Ints, classes: tuple[Label, ...]) -> Evaluation:
    actual, predicted, right = (each.tolist() for each in (confusion.sum(1), confusion.sum(0), confusion.diagonal()))
    rows, commonest = sum(actual), int(np.argmax(actual))
    results = [
        ClassResult(label, count, _share(hits, named), _share(hits, count))
        for label, count, named, hits in zip(classes, actual, predicted, right, strict=True)
    ]
    warnings = []
    if np.count_nonzero(predicted) == 1 and np.count_nonzero(actual) > 1:
        warnings.append(
            f"The model only ever predicts one class, {classes[int(np.argmax(predicted))]!r}. "
            "Try --class-weight balanced, or --tune."
        )
    return Evaluation(
        rows=rows,
        accuracy=sum(right) / rows,
        interval=_wilson_interval(sum(right) / rows, rows),
        balanced_accuracy=float(np.mean([each.recall for each in results if each.recall is not None])),
        baseline=actual[commonest] / rows,
        baseline_class=classes[commonest],
        classes=results,
        confusion=confusion.tolist(),
        warnings=warnings,
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _wilson_interval(share: float, rows: int) -> tuple[float, float]:
    spread = Z_95**2 / rows
    middle = (share + spread / 2) / (1 + spread)
    half = math.sqrt(share * (1 - share) * spread + spread**2 / 4) / (1 + spread)
    return max(0.0, middle - half), min(1.0, middle + half)
