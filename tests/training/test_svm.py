import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.svm import SVC

import marginserve
from marginserve.errors import FitError
from tests.support import IRIS, blobs

KERNELS = ["linear", "rbf", "poly"]


def iris_against(other):
    frame = pd.read_csv(IRIS).query("species in ('versicolor', @other)")
    return frame[["petal_length", "sepal_width"]], frame["species"]


def assert_optimal(model, X, y, C):
    """The KKT conditions, from the stored multipliers and the public scores alone."""
    signs, alphas = np.where(y == model.classes[0], 1.0, -1.0), np.zeros(len(y))
    alphas[model.support[0].rows] = model.support[0].multipliers
    assert abs(alphas.sum()) <= 1e-8 * np.abs(alphas).sum()
    alphas *= signs
    assert alphas.min() >= 0 and alphas.max() <= C
    prediction, slack = model.predict(X), 1e-8 * alphas.mean()
    assert (signs * prediction.score)[alphas < C - slack].min(initial=1) > 1 - 1.5e-3
    assert (signs * prediction.score)[alphas > slack].max(initial=1) < 1 + 1.5e-3
    assert np.isfinite([prediction.distance_to_boundary, prediction.distance_to_margin]).all()


def test_reference_soft_margin():
    X, y = iris_against("virginica")
    model = marginserve.fit(X, y, scale="none", positive="versicolor")
    assert model.scorer.weights[:, 0] == pytest.approx([-3.3333, 0.9524], abs=1e-3)
    assert model.bias == pytest.approx([13.476], abs=2e-3)
    prediction = model.predict(X)
    # The optimal line passes exactly through one flower, (4.9, 3.0). Rounding alone decides its side.
    on_the_line = np.abs(prediction.score) < 1e-3
    assert (on_the_line.sum(), np.mean((prediction.label == y) | on_the_line)) == (1, 0.94)


def test_reference_hard_margin():
    model = marginserve.fit(*iris_against("setosa"), C=np.inf, scale="none", positive="versicolor")
    assert model.scorer.weights[:, 0] == pytest.approx([1.2571, -0.6857], abs=2e-4)
    assert model.bias == pytest.approx([-1.0571], abs=2e-4)
    assert model.margin == pytest.approx([0.6983], abs=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_hard_margin_is_refused_on_rows_that_cannot_be_separated(kernel):
    with pytest.raises(FitError, match=r"separates 'versicolor' from 'virginica'.*--C 1"):
        marginserve.fit(*iris_against("virginica"), C=np.inf, kernel=kernel, scale="none")


def test_rbf_solves_xor():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert marginserve.fit(X, y, kernel="rbf").predict(X).label.tolist() == y


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kernel", KERNELS)
def test_agrees_with_libsvm(kernel, seed):
    X, y = blobs(40 + 50 * seed, [2, 5, 30, 300][seed % 4], seed=seed)
    options = {"kernel": kernel, "C": [0.1, 1, 10][seed % 3], "degree": 2 + seed % 3, "coef0": seed % 2}
    if seed > 3:
        X = sparse.csr_matrix(X * (np.abs(X) > [0.3, 2][seed % 2]))
    model, oracle = marginserve.fit(X, y, scale="none", **options), SVC(tol=1e-8, **options).fit(X, y)
    assert model.predict(X).score == pytest.approx(oracle.decision_function(X), abs=0.01, rel=1e-3)
    assert_optimal(model, X, y, options["C"])
    (rows, multipliers), prediction = model.support[0], model.predict(X)
    assert model.weight_norm**2 == pytest.approx(multipliers @ (prediction.score[rows] - model.bias), rel=1e-4)
    assert prediction.distance_to_margin == pytest.approx((np.abs(prediction.score) - 1) / model.weight_norm)


@pytest.mark.parametrize("kernel", KERNELS)
def test_bias_is_the_midpoint_when_no_vector_is_on_the_margin(kernel):
    X, y = np.array([[0.0], [1], [2], [5]]), [0, 0, 1, 1]
    options = {"kernel": kernel, "C": 1e-3, "gamma": 0.1, "coef0": 1}
    model = marginserve.fit(X, y, scale="none", **options)
    assert model.bias == pytest.approx(SVC(**options).fit(X, y).intercept_, abs=1e-6)


def awkward(kind, seed):
    X, y = blobs(120, 4, seed=seed)
    if kind == "opposite duplicates":
        return np.vstack([X, X[:40]]), np.r_[y, 1 - y[:40]]
    if kind == "w = 0":
        return np.vstack([X, X]), np.r_[y, 1 - y]
    if kind == "one row a class":
        return X[:2], y[:2]
    X[:, 0] = {
        "constant column": 7,
        "near 1e7": X[:, 0] + 1e7,
        "spread over 1e7": X[:, 0] * 1e7,
        "timestamps": 1.7e9 + np.sign(X[:, 0]) * 1e7 + X[:, 1],
    }[kind]
    return X, y


@pytest.mark.parametrize("C", [1e-6, 1, 1e6])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "kind",
    ["opposite duplicates", "w = 0", "one row a class", "constant column", "near 1e7", "spread over 1e7", "timestamps"],
)
def test_awkward_data_is_solved_exactly(kind, kernel, C):
    for seed in range(3):
        X, y = awkward(kind, seed)
        X = sparse.csr_array(X) if seed == 2 else X
        assert_optimal(marginserve.fit(X, y, kernel=kernel, C=C, gamma=0.5, scale="none"), X, y, C)


def test_rbf_ignores_a_large_offset():
    X, y = blobs()
    near, far = (marginserve.fit(X + offset, y, kernel="rbf", gamma=1, scale="none") for offset in (0, 1.7e9))
    assert far.predict(X + 1.7e9).score == pytest.approx(near.predict(X).score, abs=3e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_identical_rows_give_finite_distances(kernel):
    prediction = marginserve.fit(np.ones((6, 2)), [0, 0, 0, 0, 1, 1], kernel=kernel).predict([[1, 1]])
    assert (prediction.label[0], prediction.distance_to_boundary[0], prediction.distance_to_margin[0]) == (0, 0, 0)


def test_an_optimal_w_of_zero_is_not_left_as_rounding():
    X, _ = blobs(1000)
    model = marginserve.fit(X, np.arange(1000) % 10 == 0)
    assert (model.weight_norm, model.margin) == ([0], [0])
    assert not model.predict(X).distance_to_boundary.any()


@pytest.mark.parametrize(("columns", "C", "memory_mb"), [(3, 1, 1024), (3, 3000, 1024), (3, 1, 16), (100, 1, 1024)])
def test_more_rows_than_one_working_set(columns, C, memory_mb):
    X, y = blobs(6000, columns)
    first, second = (marginserve.fit(X, y, kernel="rbf", C=C, memory_mb=memory_mb) for _ in range(2))
    assert_optimal(first, X, y, C)
    assert np.array_equal(first.support[0].multipliers, second.support[0].multipliers)


@pytest.mark.parametrize("unscaled", [False, True])
def test_a_million_sparse_columns(unscaled):
    random = np.random.default_rng(0)
    columns = (1e6 ** random.random((400, 20))).astype(int)
    values = random.random((400, 20))
    if unscaled:
        columns[:, 0], values[:, 0] = 0, 1e4 * values[:, 0] * (values[:, 1] > 0.5)
    X = sparse.csr_array((values.ravel(), (np.arange(400).repeat(20), columns.ravel())), shape=(400, 1_000_000))
    y = random.integers(0, 2, 400)
    assert_optimal(marginserve.fit(X, y, C=10), X, y, 10)


def test_a_fit_that_rounding_defeats_is_refused():
    X, y = blobs(100, 1, noise=3)
    with pytest.raises(FitError, match=r"did not converge.*--scale standard"):
        marginserve.fit(X + 1e7, y, kernel="poly", scale="none")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5}])
def test_many_classes_agree_with_libsvm(kernel, class_weight):
    X, y = blobs(300, 5, classes=4)
    options = {"kernel": kernel, "class_weight": class_weight, "coef0": 1}
    model = marginserve.fit(X, y, scale="none", **options)
    oracle = SVC(tol=1e-8, decision_function_shape="ovo", **options).fit(X, y)
    contests = np.zeros((len(X), 4, 4))
    contests[:, *np.triu_indices(4, 1)] = oracle.decision_function(X)
    contests -= contests.transpose(0, 2, 1)
    prediction = model.predict(X)
    assert prediction.sign is None
    assert np.mean(prediction.label == oracle.predict(X)) > 0.97
    assert prediction.score == pytest.approx(contests[range(len(X)), prediction.label, prediction.runner_up], abs=0.01)
    norms = np.eye(4)
    norms[np.triu_indices(4, 1)] = model.weight_norm
    distances = (contests / np.maximum(norms, norms.T) + 1e9 * np.eye(4))[range(len(X)), prediction.label]
    assert prediction.distance_to_boundary == pytest.approx(distances.min(axis=1), abs=0.01)


def test_many_classes_of_wide_sparse_rows_keep_sparse_weights():
    X = sparse.random_array((90, 50_000), density=0.001, rng=0, format="csr")
    model = marginserve.fit(X, np.arange(90) % 3)
    assert sparse.issparse(model.scorer.weights)
    assert model.predict(X).label.tolist() == [0, 1, 2] * 30
