import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import marginserve
from tests.support import IRIS, blobs


def fit(X, y, **options):
    return marginserve.fit(X, y, **{"algorithm": "perceptron", "scale": "none", **options})


def plane(model):
    return np.append(model.scorer.weights, model.bias)


def by_the_rule(start, rows, signs, rate):
    """Each plane that the rule passes through."""
    planes = [start]
    for row, sign in zip(np.column_stack([rows, np.ones(len(rows))]), signs, strict=True):
        planes.append(planes[-1] + rate * (sign - (1 if planes[-1] @ row >= 0 else -1)) * row)
    return planes[1:]


@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_an_epoch_follows_the_rule_from_a_normal_start(seed, averaged):
    X, signs, start = np.array([[1.0, 2], [3, -1]]), np.array([1, -1]), np.random.default_rng(seed).standard_normal(3)
    runs = [by_the_rule(start, X[order], signs[order], 0.3) for order in ([0, 1], [1, 0])]
    found = plane(fit(X, signs, learning_rate=0.3, epochs=1, seed=seed, averaged=averaged))
    assert any(np.allclose(found, np.mean(run, axis=0) if averaged else run[-1]) for run in runs)


@pytest.mark.parametrize(("rate", "expected"), [(0.003, 0.75), (0.01, 0.88), (0.03, 0.91)])
def test_reference_accuracy_on_iris(rate, expected):
    frame = pd.read_csv(IRIS).query("species != 'setosa'")
    X, y, accuracies = frame[["petal_length", "sepal_width"]].to_numpy(), frame["species"].to_numpy(), []
    for seed in range(200):
        test, train = np.split(np.random.default_rng(1000 + seed).permutation(100), [20])
        model = fit(X[train], y[train], scale="center", epochs=5, learning_rate=rate, seed=seed)
        accuracies.append(np.mean(model.predict(X[test]).label == y[test]))
    # Both means are of 200 draws.
    assert abs(np.mean(accuracies) - expected) < 0.005 + 3 * np.std(accuracies) * np.sqrt(2 / 200)


def test_xor_does_not_converge_and_has_no_margin():
    model = fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert not model.evidence.converged
    assert "no line separates" in model.evidence.reason
    assert model.margin == [0]


def test_the_margin_is_the_least_distance_of_a_training_row():
    X, _ = blobs()
    X[:, 0] += np.sign(X[:, 0])
    model = fit(X, X[:, 0] > 0)
    assert model.evidence.converged
    assert model.margin[0] > 0
    assert model.predict(X).distance_to_margin.min() == pytest.approx(0, abs=1e-12)


def test_the_seed_decides_the_model_whatever_the_storage():
    X, y = blobs(classes=3)
    assert plane(fit(sparse.csr_array(X), y)) == pytest.approx(plane(fit(X, y)))
    assert plane(fit(X, y, seed=1)) != pytest.approx(plane(fit(X, y)))


def test_averaging_helps_on_noisy_rows():
    X, y = blobs(600, 5, classes=3, noise=1)
    accuracy = {
        averaged: np.mean(
            [fit(X, y, averaged=averaged, epochs=5, seed=seed).predict(X).label == y for seed in range(10)]
        )
        for averaged in (False, True)
    }
    assert accuracy[True] > accuracy[False] + 0.02


def test_a_heavier_class_is_predicted_more():
    X, y = blobs(500, noise=2)
    plain, weighted = (
        fit(X, y, averaged=True, class_weight=weight).predict(X).label.mean() for weight in (None, {1: 5})
    )
    assert weighted > plain + 0.1
