"""Shapes and flaws on which a solver could crawl. Work is counted in iterations and bytes, never timed."""

import threading
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

import marginserve
from benchmarks.peers import dense, kkt_violation
from benchmarks.problems import draw
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.fitting.svm import SvmFitter
from marginserve.training.fitting.task import Task
from marginserve.training.fitting.threads import Threads
from tests.support import blobs


def fit_and_check(X, y, **options):
    model = marginserve.fit(X, y, scale="none", **options)
    assert model.evidence.kkt_violation <= 1e-3
    # SMO's float32 may add a fifth of the tolerance.
    allowance = 1e-5 if options.get("kernel", "linear") == "linear" else 3e-4
    assert kkt_violation(model, X, y, options) <= model.evidence.kkt_violation + allowance
    return model


def is_quick(model, passes):
    """An iteration is a pass over the rows, except for SMO, whose steps are hundreds of times cheaper."""
    return model.evidence.iterations < passes * (100 if model.evidence.solver == "SMO" else 1)


@pytest.mark.parametrize("seed", range(60))
def test_drawn_problems_are_solved_and_the_evidence_is_true(seed):
    problem = draw(seed, max_rows=400, max_values=100_000)
    for loss in ("hinge", "squared"):
        fit_and_check(problem.X, problem.y, loss=loss, **problem.options)


@pytest.mark.parametrize("seed", range(8))
def test_smo_does_not_cycle_on_rows_that_are_nearly_the_same(seed):
    random = np.random.default_rng(seed)
    X, y = blobs(400, 20, seed=seed)
    X[:100] *= 4  # Far from the origin, float32 cannot tell a row from its near copy.
    copies = random.integers(100, size=300)
    X = np.vstack([X, X[copies] + 1e-3 * random.normal(size=(300, 20)) * (random.random((300, 1)) < 0.7)])
    y = np.r_[y, y[copies] ^ (random.random(300) < 0.1)]
    options = {"kernel": "rbf", "C": 3, "gamma": 0.1}
    assert fit_and_check(X, y, **options).evidence.iterations < 3 * SVC(**options).fit(X, y).n_iter_[0]


@pytest.mark.parametrize("columns", [300, 1190, 1210, 3000])
def test_heavy_tails_take_few_steps_at_any_width(columns):
    random = np.random.default_rng(columns)
    X = sparse.random_array((400, columns), density=0.05, rng=random, format="csr")
    X.data = np.exp(3 * random.normal(size=X.nnz))
    assert is_quick(fit_and_check(X, random.integers(2, size=400)), 400)


@pytest.mark.parametrize("shape", [(900, 400), (500, 1210)])
def test_noisy_dense_rows_take_few_steps(shape):
    assert is_quick(fit_and_check(*blobs(*shape, noise=30)), 200)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_one_huge_row_among_wide_unscaled_ones(loss):
    X, y = blobs(200, 1500, noise=30)
    X *= np.geomspace(0.1, 100, 1500)
    X[7] *= 1e4
    assert is_quick(fit_and_check(X, y, C=1e4, loss=loss), 200)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("C", [1e4, 1e6])
def test_the_evidence_is_true_of_the_support_vectors_with_heavy_tails(C, seed):
    X, y = blobs(300, 12, noise=2, seed=seed)
    X = np.exp(3 * X)
    model = marginserve.fit(X, y, C=C, scale="none")
    assert kkt_violation(model, X, y, {"C": C}) <= max(1e-3, model.evidence.kkt_violation)


def test_the_evidence_says_when_the_support_vectors_cannot_be_summed():
    X, y = blobs(120, 4)
    X[:, 0] *= 1e7
    evidence = marginserve.fit(X, y, C=1e6, scale="none").evidence
    assert evidence.kkt_violation > 1 and "the sum loses digits" in evidence.reason


@pytest.mark.parametrize("options", [{}, {"multiclass": "rest"}, {"kernel": "rbf", "gamma": 0.1}], ids=str)
def test_empty_columns_change_nothing_and_cost_no_memory_for_each_boundary(options):
    narrow = sparse.random_array((200, 1024), density=0.02, rng=0, format="csr")
    wide, y = sparse.csr_array((narrow.data, narrow.indices << 12, narrow.indptr), (200, 2**22)), np.arange(200) % 10
    expected = marginserve.fit(narrow, y, **options)
    tracemalloc.start()
    model = marginserve.fit(wide, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(model.support.multipliers, expected.support.multipliers)
    assert model.predict(wide).score == pytest.approx(expected.predict(narrow).score)
    assert peak < 7 * 2**22  # Less than one number a column. Sparse weights have a 4-byte offset for each.


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_linear_fit_with_no_room_to_factor_finds_the_same_plane(loss):
    random = np.random.default_rng(0)
    X = sparse.random_array((1300, 1200), density=0.005, rng=random, format="csr") * np.geomspace(1, 30, 1200)
    X, y = sparse.csr_array(X), random.integers(2, size=1300)
    roomy, tight = (fit_and_check(X, y, loss=loss, memory_mb=size) for size in (1024, 16))
    assert dense(tight.scorer.weights) == pytest.approx(dense(roomy.scorer.weights), abs=5e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"loss": "squared"}, {"kernel": "rbf", "gamma": 0.005}], ids=str)
def test_pairs_that_are_solved_in_one_batch_are_as_they_would_be_alone(options, form):
    X, y = blobs(150, 120, classes=6, noise=2)
    X = form(X * (np.abs(X) > 1.5) if form is sparse.csr_array else X)
    model = fit_and_check(X, y, **options)
    for (first, second), support in zip(combinations(range(6), 2), model.support, strict=True):
        rows = np.flatnonzero((y == first) | (y == second))
        alone = marginserve.fit(X[rows], y[rows], scale="none", positive=first, **options).support[0]
        expected, found = np.zeros((2, len(y)))
        expected[rows[alone.rows]], found[support.rows] = alone.multipliers, support.multipliers
        assert found == pytest.approx(expected, abs=0.01 * np.abs(expected).max())


def test_the_pair_that_cannot_be_separated_is_the_one_named():
    X, y = np.array([[0], [1], [10], [12], [11], [13.0]]), [0, 0, 1, 1, 2, 2]
    with pytest.raises(FitError, match="separates '1' from '2'"):
        marginserve.fit(X, y, C=np.inf)


def test_a_long_linear_fit_tells_its_progress_and_can_be_stopped():
    task, lines = Task(*blobs(3000, 1200, noise=30), (0, 1), np.ones(2)), []

    def interrupt(line):
        if "KKT violation" in line:
            lines.append(line)
            raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), Threads(interrupt) as threads:
        SvmFitter(task, Options(), threads).fit(1e4)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(lines) == 1
    assert threads.status["violation"] > 1e-3  # It did not run on to the optimum.
