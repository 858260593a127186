from functools import partial
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import marginserve
from marginserve.core.matrix import dense
from marginserve.errors import DataError, FitError
from marginserve.options import Options
from marginserve.training.fitting.learning_curve import LearningCurve
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.task import Task
from marginserve.training.fitting.threads import Threads
from tests.support import IRIS, blobs


def fit(X, y, **options):
    return marginserve.fit(X, y, **{"algorithm": "perceptron", "scale": "none", **options})


def plane(model):
    return np.append(model.scorer.weights, model.bias)


def by_the_rule(start, rows, signs, rates):
    """Each plane that the rule passes through."""
    planes = [start]
    rates = np.broadcast_to(rates, len(rows))
    for row, sign, rate in zip(np.column_stack([rows, np.ones(len(rows))]), signs, rates, strict=True):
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


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("last_value", [1.0, 50.0])
def test_rows_of_ones_of_any_length_give_the_model_of_dense_rows(classes, last_value):
    random = np.random.default_rng(0)
    X, y = 1.0 * (random.random((600, 12)) < random.random((600, 1))), random.integers(classes, size=600)
    X[-1, -1] = last_value
    assert set(np.count_nonzero(X, axis=1)) == set(range(13))
    assert planes(fit(sparse.csr_array(X), y)) == pytest.approx(planes(fit(X, y)))


@pytest.mark.parametrize(
    "labels", [(False, True), (-1.0, 1.0), (0.25, 0.5), (2**60, 2**60 + 1), (0, 1, 2), (0.0, 0.5, 1.0), (0, 1, 5000)]
)
def test_an_array_of_labels_comes_back_as_it_was(labels):
    X, y = np.tile(np.eye(len(labels)), (3, 1)), np.tile(labels, 3)
    assert fit(X, y).predict(X).label.tolist() == y.tolist()


@pytest.mark.parametrize("labels", [(0, np.nan), (0, 1, np.nan), (0, np.inf)])
def test_a_gap_among_numeric_labels_is_refused(labels):
    with pytest.raises(DataError, match="y has gaps"):
        fit(np.eye(len(labels)), np.array(labels))


def words(rows, classes, width=5000, seed=0):
    """Sparse rows with two words that every class uses, and four of its own twenty, spread over `width` columns."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    own = 5 + 20 * y[:, None] + random.integers(20, size=(rows, 4))
    columns = np.hstack([random.integers(5, size=(rows, 2)), own]) * (width // (5 + 20 * classes))
    return sparse.csr_array((np.ones(columns.size), (np.arange(rows).repeat(6), columns.ravel())), (rows, width)), y


def planes(model):
    """One row for each boundary."""
    return np.column_stack([dense(model.scorer.weights).T, model.bias])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_each_class_against_the_rest_follows_the_rule_in_one_shared_order(seed, averaged, form):
    X, y, weights = np.array([[1.0, 2], [3, -1], [-2, 1], [0, -2]]), np.arange(4), np.array([1, 2, 0.5, 3])
    starts = np.random.default_rng(seed).standard_normal((3, 4)).T
    options = {"multiclass": "rest", "learning_rate": 0.3, "epochs": 1, "seed": seed, "averaged": averaged}
    found = planes(fit(form(X), y, sample_weight=weights, **options))

    def expected(order):
        runs = [by_the_rule(starts[c], X[order], np.where(y == c, 1, -1)[order], 0.3 * weights[order]) for c in y]
        return [np.mean(run, axis=0) if averaged else run[-1] for run in runs]

    assert any(np.allclose(found, expected(list(order))) for order in permutations(y))


@pytest.mark.parametrize("multiclass", ["pairs", "rest"])
@pytest.mark.parametrize("epochs", [1, 50])
def test_norms_and_margins_are_those_of_each_pair(multiclass, epochs):
    X, y = words(120, 5)
    model = fit(X, y, multiclass=multiclass, epochs=epochs)
    assert model.evidence.converged == (epochs == 50)
    table = planes(model)
    for pair, (one, other) in enumerate(combinations(range(5), 2)):
        plane = (table[one] - table[other]) / 2 if multiclass == "rest" else table[pair]
        scores, norm = X @ plane[:-1] + plane[-1], np.linalg.norm(plane[:-1])
        assert model.weight_norm[pair] == pytest.approx(norm)
        assert model.margin[pair] == pytest.approx(max(0, min(*scores[y == one], *-scores[y == other]) / norm))
    assert model.margin.any()


@pytest.mark.parametrize("multiclass", ["pairs", "rest"])
def test_empty_columns_change_nothing_and_take_no_room(multiclass):
    (narrow, y), wide = words(400, 20, 405), words(400, 20, 2**22)[0]
    narrow_model, wide_model = (fit(X, y, multiclass=multiclass) for X in (narrow.toarray(), wide))
    assert wide_model.predict(wide).score == pytest.approx(narrow_model.predict(narrow.toarray()).score)
    assert wide_model.scorer.weights.nnz <= (405 * 20 if multiclass == "rest" else 45 * 190)


def test_a_row_weight_multiplies_its_learning_rate():
    X, y = blobs(classes=3, noise=1)
    weighted = fit(X, y, sample_weight=np.where(y == 1, 6.0, 2.0))
    assert plane(weighted) == pytest.approx(plane(fit(X, y, learning_rate=2, class_weight={1: 3})))


@pytest.mark.parametrize("multiclass", ["pairs", "rest"])
def test_a_row_of_weight_zero_is_absent(multiclass):
    X, y = words(200, 4)
    weights, options = np.random.default_rng(0).integers(3, size=200), {"multiclass": multiclass, "averaged": True}
    kept = np.flatnonzero(weights)
    full, fewer = (
        fit(X, y, sample_weight=weights, **options),
        fit(X[kept], y[kept], sample_weight=weights[kept], **options),
    )
    assert np.array_equal(planes(full), planes(fewer))
    assert np.array_equal(full.margin, fewer.margin)


def with_curve(X, y, test_count, inline=False, **options):
    """The fit on all but the last rows, and its epochs."""
    classes, curve = tuple(range(y.max() + 1)), LearningCurve(X[-test_count:], y[-test_count:])
    task = Task(X[:-test_count], y[:-test_count], classes, np.ones(len(classes)))
    with Threads(inline=inline) as threads:
        return fit_perceptron(task, Options(algorithm="perceptron", **options), threads, curve), curve.epochs


@pytest.mark.parametrize("multiclass", ["pairs", "rest"])
@pytest.mark.parametrize("data", [partial(blobs, 300, 4, classes=5, noise=1), partial(words, 300, 12)])
def test_each_epoch_records_the_accuracy_of_the_model_that_stops_there(data, multiclass):
    X, y = data()
    options = {"multiclass": multiclass, "averaged": True, "learning_rate": 0.1}
    epochs = with_curve(X, y, 60, epochs=4, **options)[1]
    assert [each.epoch for each in epochs] == [1, 2, 3, 4]
    for each in epochs:
        right = fit(X[:-60], y[:-60], epochs=each.epoch, **options).predict(X).label == y
        assert (each.train_accuracy, each.test_accuracy) == (right[:-60].mean(), right[-60:].mean())


def test_against_the_rest_the_curve_goes_on_after_some_classes_have_stopped():
    y = np.arange(200) % 4
    # The first two classes stand apart, and nothing tells the last two from each other.
    X = 20 * np.eye(3)[np.minimum(y, 2)] + np.random.default_rng(0).normal(size=(200, 3))
    epochs = with_curve(X, y, 40, multiclass="rest", epochs=8)[1]
    assert len(epochs) == 8
    for each in epochs:
        right = fit(X[:-40], y[:-40], multiclass="rest", epochs=each.epoch).predict(X).label == y
        assert (each.train_accuracy, each.test_accuracy) == (right[:-40].mean(), right[-40:].mean())


def test_with_many_pairs_the_curve_follows_a_sample_and_ends_on_all_test_rows():
    X, y = words(6000, 40)
    last = with_curve(X, y, 2003, epochs=2, learning_rate=0.02)[1][-1]
    right = fit(X[:-2003], y[:-2003], epochs=2, learning_rate=0.02).predict(X).label == y
    assert last.test_accuracy == right[-2003:].mean() < 1
    assert 0 < abs(last.train_accuracy - right[:-2003].mean()) < 0.08


@pytest.mark.parametrize("multiclass", ["pairs", "rest"])
def test_the_number_of_threads_changes_neither_the_model_nor_its_curve(multiclass):
    X, y = words(8000, 31)
    one, several = (with_curve(X, y, 10, inline, multiclass=multiclass, epochs=3) for inline in (True, False))
    assert np.array_equal(planes(one[0]), planes(several[0]))
    assert one[1] == several[1]


def test_overflow_is_named_though_the_curve_meets_it_first_in_another_thread():
    X, y = blobs(5000, 20, classes=5, noise=1)
    with pytest.raises(FitError, match="overflowed"):
        with_curve(X * 1e149, y, 100, multiclass="rest", learning_rate=1e12)


@pytest.mark.parametrize("labels", [(-1, 1, 7), (-1.0, 0.0, 2.0), (0.5, 1, 2), (-5000, 3, 2**40)], ids=str)
def test_the_values_of_the_labels_change_only_their_names(labels):
    X, y = blobs(classes=3)
    model = fit(X, np.array(labels)[y])
    assert model.classes == labels
    assert np.array_equal(planes(model), planes(fit(X, y)))
