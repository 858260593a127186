"""Signs that a model, or its test figure, is not what it seems. Each warning names the cause and the flag."""

import math
from typing import Any

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.data.dataset import some_rows
from marginserve.errors import listing, shorten
from marginserve.release.column_order import by_each_column
from marginserve.release.trained import Trained
from marginserve.training import metrics
from marginserve.training.evaluation import MAX_RANKED_CELLS, missed_class_advice, never_predicted_warning
from marginserve.training.latest_rows import accuracy_fall
from marginserve.training.metrics import Answers
from marginserve.training.repeats import value_hashes

SAMPLE_ROWS = 2000
CLEARLY = 2.0  # Standard errors.
LEAST_CLASS_ROWS = 12  # With fewer in a class, or outside it, a column can single it out by luck.
TOO_LITTLE = "the features say too little"


def find_warnings(trained: Trained) -> list[str]:
    found, answers = [_leak(trained), _later_is_worse(trained), _test_is_worse(trained)], trained.held_out_answers
    no_skill = answers and _no_skill(trained, answers)
    # The search has tried the remedies for the last two, so where it found no skill they would only mislead.
    if no_skill and TOO_LITTLE in no_skill and trained.recipe.is_open:
        found.append(no_skill)
    else:
        found += [_collapse(trained), no_skill, answers and _never_predicted(trained, answers)]
    return [warning for warning in found if warning]


def _no_skill(trained: Trained, answers: Answers) -> str | None:
    rows = np.bincount(answers.labels, answers.weights, len(trained.model.classes))
    if np.count_nonzero(rows) < 2:
        return None
    baseline = answers._replace(winners=np.full(len(answers.labels), rows.argmax()))
    gain, error = metrics.lead(metrics.accuracy(answers), metrics.accuracy(baseline))
    groups = trained.train.groups
    # Rows of one group say less than as many separate ones would.
    clearly = CLEARLY * (1 if groups is None else min(2, math.sqrt(len(groups) / len(np.unique(groups)))))
    if gain > clearly * error:
        return None
    some = answers.take(some_rows(len(answers.labels), MAX_RANKED_CELLS // len(rows)))
    ranking, ranking_error = metrics.lead(metrics.auc(some), np.full(len(some.labels), 0.5))
    start = "The model is no better than the baseline of always answering the commonest class"
    if ranking <= 1.5 * clearly * ranking_error:
        cause = TOO_LITTLE + ("" if trained.recipe.is_open else ", or the options do not suit them")
        usable = trained.parts.source.usable
        left_out = f" It left out {listing(usable, 3)}, which --features can take." * bool(usable)
        return f"{start}: {cause}. Check --label, --features and --ignore.{left_out}"
    if gain > 0 or trained.options.class_weight or trained.recipe.validation.threshold:
        return None  # It ranks well, and any accuracy that it gave up was asked for.
    advice = missed_class_advice(rows, np.delete(np.arange(len(rows)), rows.argmax()))
    return (
        f"{start}. Its scores do rank the rows (AUC {0.5 + ranking:.2f}), so you can act on the probability. {advice}"
    )


def _never_predicted(trained: Trained, answers: Answers) -> str | None:
    classes = trained.model.classes
    actual = np.bincount(answers.labels, answers.weights, len(classes))
    predicted = np.bincount(answers.winners, minlength=len(classes))
    return never_predicted_warning(classes, actual, predicted) if ((actual > 0) & (predicted == 0)).any() else None


def _collapse(trained: Trained) -> str | None:
    """Few different scores are natural where there are few different rows."""
    step = len(trained.checked) // SAMPLE_ROWS + 1
    scores, rows = trained.prediction.score[::step], trained.checked.rows[::step]
    if len(scores) < 20:
        return None
    grain = 0.004 * np.median(np.abs(scores)) + 1e-300  # Scores this close count as one.
    top = _share_of_top_three(np.rint(scores / grain))
    if top < 0.85 or _share_of_top_three(value_hashes(trained.model.features.hashable_values(rows))) > top / 2:
        return None
    if trained.options.algorithm == "perceptron":
        remedy = "--algorithm svm"
    elif trained.options.kernel != "linear":
        remedy = "a smaller --gamma"
    else:
        remedy = "--loss squared" if trained.options.loss == "hinge" else "a larger --C"
    if not trained.recipe.is_open:
        remedy += ", or name no option of the model and let the search choose"
    return (
        f"The scores have collapsed: {top:.0%} of the rows have one of three values, so they cannot be ranked. Try "
        f"{remedy}."
    )


def _share_of_top_three(values: Any) -> float:
    return float(np.sort(np.unique(values, return_counts=True)[1])[-3:].sum() / len(values))


def _leak(trained: Trained) -> str | None:
    dataset = trained.train.sample(SAMPLE_ROWS)
    names, baseline_errors = dataset.features.names, len(dataset) - dataset.class_counts.max()
    if len(names) < 2 or len(dataset) < 20:
        return None
    advice = "If it is only known after the label is, name it in --ignore."
    columns = dict(zip(names, by_each_column(dataset, names), strict=True))
    errors, name = min((_errors_from_one_column(*lined_up), name) for name, lined_up in columns.items())
    if errors <= min(0.025 * len(dataset), baseline_errors / 10):
        right = 1 - errors / len(dataset)
        return f"{shorten(name)} alone nearly gives the label away: it gets {right:.1%} of the rows right. {advice}"
    for name, lined_up in columns.items():
        if (label := _class_told_by_one_value(*lined_up)) is not None:
            return (
                f"{shorten(name)} alone nearly gives the label away: whether it has one value, such as a gap, tells "
                f"which rows are {shorten(dataset.classes[label])}. {advice}"
            )
    return None


def _class_told_by_one_value(labels: Ints, ranks: Ints) -> int | None:
    """As when a column is filled in for only one class of several. A range of values can simply be a good feature."""
    rows, class_rows = len(labels), np.bincount(labels)
    smaller_side = np.minimum(class_rows, rows - class_rows)
    value_rows = np.bincount(ranks)
    for value in np.argsort(-value_rows, kind="stable")[:4]:
        both = np.bincount(labels[ranks == value], minlength=len(class_rows))
        disagreements = value_rows[value] + class_rows - 2 * both
        errors = np.minimum(disagreements, rows - disagreements)  # The value may mark the class, or all the others.
        is_told = (errors <= np.minimum(0.025 * rows, smaller_side / 10)) & (smaller_side >= LEAST_CLASS_ROWS)
        if is_told.any():
            return int(is_told.argmax())
    return None


def _errors_from_one_column(labels: Ints, ranks: Ints) -> float:
    """Each row is judged by other rows only: those with its value or, of a quantity, the next one."""
    if ranks[-1] < max(4, len(labels) / 20):
        count = labels.max() + 1
        table = np.bincount(ranks * count + labels, minlength=(ranks[-1] + 1) * count).reshape(-1, count).max(axis=1)
        return float(len(labels) - table[table > 1].sum())
    # A quantity can simply be a good feature, so it takes more rows and fewer errors to look like a leak.
    needless_changes = np.count_nonzero(np.diff(labels)) - (np.count_nonzero(np.bincount(labels)) - 1)
    return 2.0 * float(needless_changes) if len(labels) >= 100 else math.inf


def _later_is_worse(trained: Trained) -> str | None:
    if not (latest := trained.latest):
        return None
    return (
        f"Trained on the earlier rows by {shorten(latest.column)}, such a model is right on only "
        f"{latest.accuracy:.1%} of the latest {latest.rows:,}, against {latest.shuffled_accuracy:.1%} for the same mix "
        f"of classes held out at random. Expect the lower figure in service. Pass --time "
        f"{shorten(latest.column, len(latest.column))} to test by it."
    )


def _test_is_worse(trained: Trained) -> str | None:
    """Only where the test rows are of a later time or another file can they be unlike the training rows."""
    time, test, usual = trained.parts.source.time, trained.test_answers, trained.out_of_fold_answers
    if not ((time or trained.recipe.test is not None) and test and usual and (fall := accuracy_fall(test, usual))):
        return None
    rows = f"latest {len(test.labels):,} rows by {shorten(time)}" if trained.recipe.test is None else "test file's rows"
    return (
        f"The model is right on only {fall[0]:.1%} of the {rows}, against {fall[1]:.1%} for the same mix of classes "
        "held out of the training rows. Check what changed between them, in the columns or in the labels."
    )
