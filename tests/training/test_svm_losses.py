"""The squared loss, one against the rest, and row weights."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

import marginserve
from benchmarks.peers import dense, kkt_violation
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.fitting.svm import SvmFitter
from marginserve.training.fitting.task import Task
from marginserve.training.fitting.threads import Threads
from tests.support import blobs

LOSSES = ["hinge", "squared"]


def libsvm_scores(X, signs, costs, loss, kernel="linear", **parameters):
    """The squared loss is a hard margin, with 1/(2C) added to the kernel's diagonal."""
    values = pairwise_kernels(X, metric=kernel, filter_params=True, **parameters)
    oracle = SVC(kernel="precomputed", tol=1e-7, C=1 if loss == "hinge" else 1e9)
    if loss == "hinge":
        return oracle.fit(values, signs, sample_weight=costs).decision_function(values)
    return oracle.fit(values + np.diag(0.5 / costs), signs).decision_function(values)


def words(rows, columns, classes):
    random = np.random.default_rng(0)
    y = np.arange(rows) % classes
    places = (columns ** random.random((rows, 12))).astype(int)
    places[:, :2] = (places[:, :2] % 5 + 5 * y[:, None]) % columns
    where = np.arange(rows).repeat(12), places.ravel()
    return sparse.csr_array((np.full(places.size, 0.3), where), shape=(rows, columns)), y


def ramps(rows, numbers):
    X, y = blobs(rows, numbers)
    return np.clip(4 * X[:, :, None] - np.arange(-8, 8), 0, 1).reshape(rows, -1), y


def fitter(task, warm_starts=False, **options):
    return SvmFitter(task, Options(**options), Threads(inline=True), warm_starts)


SHAPES = {
    "narrow": lambda: blobs(300, 5),
    "wide": lambda: blobs(120, 400),
    "words": lambda: words(600, 5000, 2),
    "ramps": lambda: ramps(400, 6),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize(("loss", "is_weighted"), [("squared", False), ("squared", True), ("hinge", True)])
def test_losses_and_weights_agree_with_libsvm(shape, kernel, loss, is_weighted):
    X, y = SHAPES[shape]()
    weights = np.random.default_rng(0).lognormal(size=len(y)) if is_weighted else np.ones(len(y))
    parameters = {"kernel": kernel, "gamma": 1 / np.sqrt(X.shape[1]), "coef0": 1, "degree": 2}
    model = marginserve.fit(X, y, sample_weight=weights, C=0.5, loss=loss, scale="none", **parameters)
    signs, scores = np.where(y == model.classes[0], 1, -1), model.predict(X).score
    assert scores == pytest.approx(libsvm_scores(X, signs, 0.5 * weights, loss, **parameters), abs=0.01)
    assert kkt_violation(model, X, y, parameters | {"C": 0.5, "loss": loss}, weights) < 1.1e-3
    losses = np.maximum(0, 1 - signs * scores) ** (2 if loss == "squared" else 1)
    objective = model.weight_norm[0] ** 2 / 2 + 0.5 * weights @ losses
    assert model.evidence.primal_objective == pytest.approx(objective, rel=2e-3, abs=0.02)
    assert model.evidence.dual_objective == pytest.approx(objective, rel=2e-3, abs=0.02)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_squared_loss_on_more_rows_than_one_working_set(kernel):
    X, y = blobs(2500, 3)
    options = {"kernel": kernel, "gamma": 0.5, "loss": "squared"}
    assert kkt_violation(marginserve.fit(X, y, scale="none", memory_mb=16, **options), X, y, options) < 1.1e-3


@pytest.mark.parametrize("C", [1e9, np.inf])
def test_the_squared_loss_becomes_the_hard_margin(C):
    X, y = blobs(noise=0)
    squared, hard = marginserve.fit(X, y, C=C, loss="squared"), marginserve.fit(X, y, C=np.inf)
    assert squared.margin == pytest.approx(hard.margin, rel=2e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_row_with_no_weight_is_absent(kernel, loss):
    X, y = blobs(classes=3)
    weights = np.arange(len(y)) % 3 * 1.0
    X[weights == 0] *= 1e6
    kept, options = np.flatnonzero(weights), {"kernel": kernel, "loss": loss, "scale": "none"}
    model = marginserve.fit(X, y, sample_weight=weights, **options)
    without = marginserve.fit(X[kept], y[kept], sample_weight=weights[kept], **options)
    assert np.array_equal(model.predict(X[kept]).score, without.predict(X[kept]).score)
    assert np.array_equal(model.support.rows, kept[without.support.rows])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("data", [blobs(300, 5, classes=4), words(400, 3000, 11)], ids=["dense", "words"])
def test_one_against_the_rest(data, loss):
    X, y = data
    model = marginserve.fit(X, y, multiclass="rest", loss=loss, scale="none", class_weight={0: 3})
    planes, costs = dense(model.scorer.weights), np.where(y == 0, 3.0, 1.0)
    expected = np.column_stack([libsvm_scores(X, y == label, costs, loss) for label in model.classes])
    assert X @ planes + model.bias == pytest.approx(expected, abs=0.01)
    assert kkt_violation(model, X, y, {"loss": loss}, costs) < 1.1e-3
    first, second = np.triu_indices(len(model.classes), 1)
    assert 1 / model.margin == pytest.approx(np.linalg.norm(planes[:, first] - planes[:, second], axis=0) / 2)
    prediction = model.predict(X)
    rivals = expected[np.arange(len(y)), prediction.runner_up]
    assert prediction.score == pytest.approx((expected.max(axis=1) - rivals) / 2, abs=0.01)


def test_two_classes_against_the_rest_are_one_boundary():
    model = marginserve.fit(*blobs(), multiclass="rest")
    assert (model.decision.multiclass, len(model.bias)) == ("pairs", 1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_warm_starts_reach_the_same_optimum(shape, loss, kernel):
    task = Task(*SHAPES[shape](), (0, 1), np.ones(2))
    warm = fitter(task, True, loss=loss, kernel=kernel)
    for C in (0.01, 0.1, 10):
        cold = fitter(task, loss=loss, kernel=kernel).fit(C)
        assert warm.fit(C).evidence.dual_objective == pytest.approx(cold.evidence.dual_objective, rel=1e-4)


def test_ramps_can_be_given_as_differences():
    X, y = ramps(400, 6)
    links = np.tile(np.arange(16) < 15, 6) * 1.0
    differences = sparse.csr_array(X - links * np.roll(X, -1, axis=1))
    given = fitter(Task(differences, y, (0, 1), np.ones(2), links=links), loss="squared").fit(1)
    expected = libsvm_scores(X, y == 0, np.ones(len(y)), "squared")
    assert X @ given.scorer.weights[:, 0] + given.bias == pytest.approx(expected, abs=1e-3)


def test_a_fit_is_given_up_past_its_steps():
    task = Task(*blobs(1000, noise=3), (0, 1), np.ones(2))
    with pytest.raises(FitError, match="given up"):
        SvmFitter(task, Options(kernel="rbf"), Threads(inline=True), max_steps=1000).fit(1e4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(10))
def test_weights_that_span_ten_orders_of_magnitude(loss, seed):
    X, y = blobs(60, 40, classes=6, seed=seed)
    X, weights = X * np.geomspace(0.01, 100, 40), 10 ** np.random.default_rng(seed).uniform(-4, 6, 60)
    model = marginserve.fit(X, y, sample_weight=weights, C=200, loss=loss, scale="none")
    assert kkt_violation(model, X, y, {"C": 200, "loss": loss}, weights) < 1.1e-3
