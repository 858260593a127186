"""Probabilities and thresholds must hold for the fit that is served, however rare a class is."""

import numpy as np
import pytest
from sklearn import metrics as oracle

import marginserve
from benchmarks.calibration import Case, draw, judge
from marginserve.data.arrays import from_arrays
from marginserve.training.metrics import Answers, credits
from marginserve.training.splits import sample
from tests.support import blobs


@pytest.mark.parametrize("seed", range(40))
def test_a_slice_of_the_sweep(seed):
    assert judge(draw(seed, most_rows=5000)).misses == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "squared"},
        {"kernel": "rbf", "loss": "squared", "fit_rows": 4000, "refit": True},
        {"algorithm": "perceptron", "averaged": True, "epochs": 5},
    ],
    ids=str,
)
def test_one_row_in_two_thousand(options):
    result = judge(Case(0, 300_000, 0.0005, 2, 4, "shifted", "", options))
    assert result.misses == [] and result.loss_ratio < 0.85 and result.recall == pytest.approx(0.8, abs=0.12)


def test_a_rare_class_among_several_is_told_by_its_probability():
    case = Case(0, 30_000, 0.002, 3, 4, "shifted", "", {"loss": "squared", "multiclass": "rest"})
    result = judge(case)
    assert result.misses == [] and result.loss_ratio is not None


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_tiny_cost_squeezes_the_scores_and_leaves_the_probabilities(loss):
    result = judge(Case(0, 1000, 0.2, 2, 4, "shifted", "", {"C": 1e-5, "loss": loss, "refit": True}))
    assert result.mean_ratio == pytest.approx(1, abs=0.1) and result.loss_ratio < 0.5


def test_a_perceptron_that_cries_wolf_keeps_its_label_and_a_true_probability():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(5000, 2)), random.random(5000) < 0.1
    for seed in range(5):
        model = marginserve.fit(X, y, algorithm="perceptron", epochs=3, seed=seed, probability=True)
        prediction = model.predict(X)
        assert np.array_equal(prediction.label, prediction.score >= 0)
        assert prediction.probabilities[:, 0].mean() == pytest.approx(0.1, abs=0.02)


def test_a_sample_keeps_a_rare_class_and_its_share():
    y = np.repeat([0, 1, 2], [60_000, 39_970, 30])
    drawn = sample(from_arrays(np.zeros((len(y), 1)), y, None, (), ()), 3000, 0).dataset
    assert drawn.class_counts[2] == 30 and len(drawn) < 3300
    shares = np.bincount(drawn.labels, drawn.stands_for) / drawn.stands_for.sum()
    assert shares == pytest.approx(np.bincount(y) / len(y), rel=0.1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_weighted_measures_are_those_of_scikit_learn(classes, seed):
    random, (_, labels) = np.random.default_rng(seed), blobs(300, classes=classes, seed=seed)
    chances = random.integers(1, 6, (300, classes)) + 2.0 * (labels[:, None] == np.arange(classes))  # With ties.
    chances /= chances.sum(axis=1, keepdims=True)
    winners, weights = chances.argmax(axis=1), random.uniform(0.1, 9, classes)[labels]
    judged, how = range(classes if classes > 2 else 1), {"sample_weight": weights}
    expected = {
        "accuracy": oracle.accuracy_score(labels, winners, **how),
        "balanced_accuracy": oracle.balanced_accuracy_score(labels, winners, **how),
        "log_loss": -oracle.log_loss(labels, chances, **how),
    }
    for measure, score in {"auc": oracle.roc_auc_score, "average_precision": oracle.average_precision_score}.items():
        expected[measure] = np.mean([score(labels == at, chances[:, at], **how) for at in judged])
    for measure in ("f1", "recall", "precision"):
        expected[measure] = getattr(oracle, f"{measure}_score")(labels, winners, labels=judged, average="macro", **how)
    answers = Answers(labels, winners, chances, weights)
    assert {measure: credits(measure, answers, classes).mean() for measure in expected} == pytest.approx(expected)
