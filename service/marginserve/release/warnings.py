"""Signs that a model, or its test figure, is not what it seems. Each warning names the cause and the flag."""

import math
from typing import Any

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.errors import listing, shorten
from marginserve.release.column_order import by_each_column
from marginserve.release.trained import Trained
from marginserve.training import metrics
from marginserve.training.evaluation import answers_of, one_class_warning, rare_class_remedy
from marginserve.training.metrics import Answers
from marginserve.training.repeats import value_hashes

SAMPLE_ROWS = 2000
CLEARLY = 2.0  # Standard errors.


def find_warnings(trained: Trained) -> list[str]:
    found = [_leak(trained), _later_is_worse(trained), _collapse(trained)]
    if (answers := held_out_answers(trained)) is not None:
        found += [_no_skill(trained, answers), _never_predicted(trained, answers)]
    return [warning for warning in found if warning]


def held_out_answers(trained: Trained) -> Answers | None:
    """The test rows', and those out of fold too, since a small test alone says little."""
    model, parts = trained.model, []
    if len(trained.test):
        parts.append(answers_of(trained.prediction, trained.test.labels))
    if trained.out_of_fold and len(trained.test) < SAMPLE_ROWS:
        scored, answers = trained.out_of_fold.standing.scored, trained.out_of_fold.standing.answers
        is_cut = len(model.classes) == 2
        parts.append(answers._replace(winners=model.decision.decide(scored.signs[0]).winner) if is_cut else answers)
    return Answers(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _no_skill(trained: Trained, answers: Answers) -> str | None:
    commonest, counts = int(trained.train.class_counts.argmax()), np.bincount(answers.labels)
    if np.count_nonzero(counts) < 2:
        return None
    gain, error = metrics.lead(metrics.accuracy(answers), 1.0 * (answers.labels == commonest))
    groups = trained.train.groups
    # Rows of one group say less than as many separate ones would.
    clearly = CLEARLY * (1 if groups is None else min(2, math.sqrt(len(groups) / len(np.unique(groups)))))
    if gain > clearly * error:
        return None
    some = answers.take(np.arange(0, len(answers.labels), len(answers.labels) // 20_000 + 1))
    ranking, ranking_error = metrics.lead(metrics.auc(some), np.full(len(some.labels), 0.5))
    start = f"The model is no better than the baseline of always answering {shorten(trained.model.classes[commonest])}"
    if ranking <= 1.5 * clearly * ranking_error:
        return f"{start}: the features say too little. Check --label, --features and --ignore."
    if gain > 0 or trained.options.class_weight or trained.model.decision.threshold:
        return None  # It ranks well, and any accuracy that it gave up was asked for.
    return (
        f"{start}, because the other rows are too rare to name with confidence. Its scores do rank them (AUC "
        f"{0.5 + ranking:.2f}), so you can act on the probability. {rare_class_remedy(trained.model.classes)}"
    )


def _never_predicted(trained: Trained, answers: Answers) -> str | None:
    classes = trained.model.classes
    actual, named = (np.bincount(each, minlength=len(classes)) for each in (answers.labels, answers.winners))
    missed = [classes[at] for at in np.flatnonzero((actual > 0) & (named == 0))]
    if not missed:
        return None
    if len(missed) == len(classes) - 1:
        return one_class_warning(classes, int(named.argmax()))
    remedy = rare_class_remedy(classes)
    return f"The model never predicts {listing(missed)} on held-out rows: too rare, or too like others. {remedy}"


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
    return (
        f"The scores have collapsed: {top:.0%} of the rows have one of three values, so they cannot be ranked. Try "
        f"{remedy}, or name no option of the model and let the search choose."
    )


def _share_of_top_three(values: Any) -> float:
    return float(np.sort(np.unique(values, return_counts=True)[1])[-3:].sum() / len(values))


def _leak(trained: Trained) -> str | None:
    dataset = trained.train.sample(SAMPLE_ROWS)
    names, baseline_errors = dataset.features.names, len(dataset) - dataset.class_counts.max()
    if not names or len(dataset) < 20:
        return None
    errors = [_errors_from_one_column(*lined_up) for lined_up in by_each_column(dataset, names)]
    if len(names) == 1 or min(errors) > min(0.025 * len(dataset), baseline_errors / 10):
        return None
    name = names[int(np.argmin(errors))]
    return (
        f"{shorten(name)} alone nearly gives the label away: it gets {1 - min(errors) / len(dataset):.1%} of the rows "
        "right. If it is only known after the label is, name it in --ignore."
    )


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
        f"{latest.accuracy:.1%} of the latest {latest.rows:,}, against {latest.shuffled_accuracy:.1%} for rows held "
        f"out at random. Expect the lower figure in service. Pass --time {shorten(latest.column)} to test by it."
    )
