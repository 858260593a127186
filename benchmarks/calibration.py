"""Whether probabilities and thresholds hold for the model that is served, over seeded draws of data and options.

Each draw is trained as a user would train it, and judged on fresh rows. There the classes are drawn in equal numbers
and weighted by their true shares, so that a rare one is measured as well as a common one.
"""

import math
import tempfile
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats
from sklearn.metrics import roc_auc_score

import marginserve

DRAWS = 300
ROWS = (200, 200, 1000, 1000, 5000, 5000, 30_000, 30_000, 100_000, 300_000, 1_000_000)  # The large ones take long.
RATES = (0.5, 0.2, 0.05, 0.01, 0.001, 0.0003)
SCALES = ("standard", "ranks", "ramps", "center", "minmax", "none")
LEAST_POSITIVES = 10
FRESH_ROWS = 30_000  # Of each class.
RECALL = 0.8
FACTOR = 1.5
SKILL = 0.7  # The AUC from which a model must beat a constant.


class Case(NamedTuple):
    seed: int
    rows: int
    rate: float  # Of class 0. The other classes share the rest evenly.
    classes: int
    columns: int
    shape: str
    family: str
    options: dict

    @property
    def shares(self):
        return np.array([self.rate] + [(1 - self.rate) / (self.classes - 1)] * (self.classes - 1))


def draw(seed, most_rows=ROWS[-1]):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    rows = pick(*(each for each in ROWS if each <= most_rows))
    rate = pick(*(each for each in RATES if each * rows >= LEAST_POSITIVES))
    family = pick("search", "search", "perceptron search", "linear", "linear", "kernel", "perceptron")
    named = {"scale": pick(*SCALES), "refit": pick(False, True)}
    options = {
        "search": {},
        "perceptron search": {"algorithm": "perceptron"},
        "linear": named | {"loss": pick("hinge", "squared"), "C": pick(1e-5, 0.01, 1.0)},
        "kernel": named | {"kernel": "rbf", "loss": pick("hinge", "squared"), "C": pick(0.1, 1.0, 10.0)},
        "perceptron": named | {"algorithm": "perceptron", "averaged": pick(False, True), "epochs": 10},
    }[family]
    classes = pick(2, 2, 2, 3)
    # A kernel with very many support vectors would take minutes.
    is_slow = rows > 10_000 and (family == "kernel" or (family == "search" and (classes > 2 or rate > 0.01)))
    if pick(False, False, False, True) or is_slow:
        options = options | {"fit_rows": min(rows // 2, 8000)}
    shape = pick("shifted", "skewed", "ring")
    return Case(seed, rows, rate, classes, pick(4, 4, 20), shape, family, options)


def _features(case, labels, random):
    """Class 0 is shifted by 1.5 in three columns, or spread more widely. A third class is shifted in another."""
    X = random.normal(size=(len(labels), case.columns))
    if case.shape == "ring":
        X[labels == 0, :3] = 0.7 + 2 * X[labels == 0, :3]
    else:
        X[labels == 0, :3] += 1.5
    X[labels == 2, 3] += 2
    return pl.DataFrame(np.exp(X / 2) if case.shape == "skewed" else X)


class Result(NamedTuple):
    mean_ratio: float  # The mean probability of class 0, over its true share.
    loss_ratio: float | None  # The log loss over a constant's. None with no skill.
    recall: float | None  # These need two classes.
    alarm_ratio: float | None
    misses: list


def judge(case):
    random = np.random.default_rng(case.seed)
    labels = random.permutation(np.repeat(np.arange(case.classes), np.round(case.rows * case.shares).astype(int)))
    goal = {"threshold": f"recall={RECALL}", "positive": 0} if case.classes == 2 else {}
    with tempfile.TemporaryDirectory() as store:
        frame = _features(case, labels, random).with_columns(y=labels)
        model = marginserve.train(frame, name="m", label="y", store=store, **case.options, **goal).model
    truth = np.arange(case.classes).repeat(FRESH_ROWS)
    weights, prediction = case.shares[truth], model.predict(_features(case, truth, random))
    chances, misses = prediction.probabilities[:, np.argsort(model.classes)], []

    mean_ratio = np.average(chances[:, 0], weights=weights) / case.rate
    # Chance is a 99% interval for the count of positives that the model trained on.
    positives = 0.8 * case.rows * case.rate
    low, high = stats.gamma.ppf([0.005, 0.995], [positives, positives + 1]) / positives
    if not min(1 / FACTOR, low) <= mean_ratio <= max(FACTOR, high):
        misses.append("mean probability")

    loss_ratio = None
    if roc_auc_score(truth == 0, chances[:, 0], sample_weight=weights) >= SKILL:
        loss = -np.average(np.log(np.maximum(chances[np.arange(len(truth)), truth], 1e-15)), weights=weights)
        loss_ratio = loss / stats.entropy(case.shares)
        misses += ["log loss"] * bool(loss_ratio >= 1)
    if case.classes > 2:
        return Result(mean_ratio, loss_ratio, None, None, misses)

    scores, is_flagged = prediction.score, prediction.class_index == 0
    recall, alarms = is_flagged[truth == 0].mean(), is_flagged[truth == 1].mean()
    # The same scores, cut at the recall reached, to the nearest point.
    allowed = np.mean(scores[truth == 1] >= np.quantile(scores[truth == 0], min(1, 1.005 - recall)))
    alarm_ratio = (alarms + 1e-3) / (allowed + 1e-3)
    misses += ["false alarms"] * bool(alarm_ratio > FACTOR)
    misses += ["recall"] * bool(abs(recall - RECALL) > 0.05 + 3 * math.sqrt(RECALL * (1 - RECALL) / positives))
    return Result(mean_ratio, loss_ratio, recall, alarm_ratio, misses)


def calibration(data):
    groups, missed = defaultdict(list), []
    for case in map(draw, range(DRAWS)):
        if data.wants(case.family):
            result = judge(case)
            groups[case.family].append(result)
            missed += [(case, result)] * bool(result.misses)
    for family, results in groups.items():
        means, losses, recalls, alarms = ([r[at] for r in results if r[at] is not None] for at in range(4))
        yield {
            "model": family,
            "draws": len(results),
            "mean probability over the true rate": f"{min(means):.2f} to {max(means):.2f}",
            "worst log loss over a constant's": f"{max(losses):.3f}",
            "recall, 5th to 95th percentile": "{:.0%} to {:.0%}".format(*np.quantile(recalls, [0.05, 0.95])),
            "worst false alarms": f"{max(alarms):.2f}x",
            "missed": sum(bool(each.misses) for each in results),
        }
    for case, result in missed:
        yield {
            "missed": ", ".join(result.misses),
            "draw": case,
            "figures": [each and round(each, 3) for each in result[:4]],
        }
