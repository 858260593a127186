"""How well predictions match labels."""

import math
from dataclasses import dataclass, replace

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.core.prediction import Label, Prediction
from marginserve.errors import listing
from marginserve.training import metrics
from marginserve.training.metrics import Answers
from marginserve.training.thresholds import Cuts

Z_95 = 1.959964
THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
MAX_RANKED_CELLS = 2_000_000  # Past this many chances, the measures of ranking are taken on a sample of the rows.


def answers_of(prediction: Prediction, labels: Ints, weights: Floats | None = None) -> Answers:
    """A model with no calibration has a single column, its scores."""
    chances = prediction.score[:, None] if prediction.probabilities is None else prediction.probabilities
    return Answers.of(labels, prediction.class_index, chances, weights)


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
class AtThreshold:
    probability: float  # Rows with at least this chance are called positive.
    share: float  # Of the rows.
    precision: float | None
    recall: float


@dataclass(frozen=True)
class Importance:
    """What shuffling one feature's values costs."""

    feature: str
    log_loss_rise: float
    accuracy_drop: float
    rows: int | None = None  # That it was measured on, each counted by what it stands for.


@dataclass(frozen=True)
class Latest:
    """The accuracy on the latest rows by a column of dates, beside that on rows held out at random."""

    column: str
    rows: int
    accuracy: float
    shuffled_accuracy: float  # For the latest rows' mix of classes.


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
    # With three or more classes, these two are means over each class against the rest.
    auc: float | None = None
    average_precision: float | None = None
    log_loss: float | None = None
    lift: float | None = None  # The positive class's share of the top tenth of the scores, over its share of all.
    thresholds: list[AtThreshold] | None = None


def evaluate(answers: Answers, classes: tuple[Label, ...], confusion: Ints | None = None) -> Evaluation:
    """If the `answers` are only a sample, `confusion` counts all of them."""
    if confusion is None:
        confusion = count_confusions(answers.labels, answers.winners, len(classes))
    result = evaluate_confusion(confusion, classes)
    is_calibrated = answers.chances.shape[1] > 1
    if is_calibrated:
        result = replace(result, log_loss=-float(metrics.log_loss(answers).mean()))
    if result.baseline == 1 or (len(classes) > 2 and not is_calibrated):
        return result
    if len(classes) > 2:
        lots = np.random.default_rng(0).random(len(answers.labels))
        some = answers.take(lots * answers.chances.size < MAX_RANKED_CELLS)
        return replace(
            result, auc=float(metrics.auc(some).mean()), average_precision=float(metrics.average_precision(some).mean())
        )
    cuts = Cuts.of(answers.chances[:, 0], answers.labels == 0, answers.weights)
    return replace(
        result,
        auc=cuts.auc,
        average_precision=cuts.average_precision,
        lift=10 * cuts.recall_in_top(0.1),
        thresholds=[_at_threshold(cuts, chance) for chance in THRESHOLDS] if is_calibrated else None,
    )


def _at_threshold(cuts: Cuts, chance: float) -> AtThreshold:
    at = int(np.count_nonzero(cuts.values >= chance)) - 1
    if at < 0:
        return AtThreshold(chance, 0.0, None, 0.0)
    return AtThreshold(
        chance, float(cuts.named[at] / cuts.named[-1]), float(cuts.precision[at]), float(cuts.recall[at])
    )


def evaluate_confusion(confusion: Ints, classes: tuple[Label, ...]) -> Evaluation:
    actual, predicted, right = (each.tolist() for each in (confusion.sum(1), confusion.sum(0), confusion.diagonal()))
    rows, commonest = sum(actual), int(np.argmax(actual))
    results = [
        ClassResult(label, count, _share(hits, named), _share(hits, count))
        for label, count, named, hits in zip(classes, actual, predicted, right, strict=True)
    ]
    warnings = []
    if np.count_nonzero(predicted) == 1 and np.count_nonzero(actual) > 1:
        warnings.append(never_predicted_warning(classes, np.array(actual), np.array(predicted)))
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


def never_predicted_warning(classes: tuple[Label, ...], actual: Floats | Ints, predicted: Ints) -> str:
    """Given how many rows have each class, and how many were given it."""
    missed = np.flatnonzero((actual > 0) & (predicted == 0))
    if len(missed) == len(classes) - 1:
        start = f"The model only ever predicts one class, {classes[int(predicted.argmax())]!r}."
    else:
        start = f"The model never predicts {listing([classes[at] for at in missed])} on held-out rows."
    return f"{start} {missed_class_advice(actual, missed)}"


def missed_class_advice(rows: Floats | Ints, missed: Ints) -> str:
    """A class counts as rare with under half of an even share of the rows. A threshold needs two classes."""
    is_rare = 2 * len(rows) * rows[missed].max() < rows.sum()
    cause = "too rare to name with confidence" if is_rare else "too like the others in these features"
    remedies = "--threshold" if len(rows) == 2 else "merge classes that belong together"
    return f"Try --class-weight balanced, or {remedies}: what it misses is {cause}."


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _wilson_interval(share: float, rows: int) -> tuple[float, float]:
    spread = Z_95**2 / rows
    middle = (share + spread / 2) / (1 + spread)
    half = math.sqrt(share * (1 - share) * spread + spread**2 / 4) / (1 + spread)
    return max(0.0, middle - half), min(1.0, middle + half)
