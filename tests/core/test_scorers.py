import threading
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from threadpoolctl import threadpool_info, threadpool_limits

import marginserve
from marginserve.core.kernels import Kernel, KernelBasis
from marginserve.core.scorers import LinearScorer
from tests.support import blobs


def filled(shares, count, seed):
    """Rows whose columns are each filled in their own share of them."""
    random = np.random.default_rng(seed)
    return random.normal(size=(count, len(shares))) * (random.random((count, len(shares))) < shares)


SHARES = {
    "common and rare": 1 / np.arange(1, 601) ** 0.7,
    "few rare": 1 / np.arange(1, 61),
    "all rare": np.full(600, 0.01),
    "full or empty": np.arange(50) % 2,
    "empty": np.zeros(20),
}


@pytest.mark.parametrize("shares", SHARES.values(), ids=SHARES)
@pytest.mark.parametrize("count", [1, 700])
def test_sparse_weights_score_as_dense_ones(shares, count):
    weights, rows = filled(shares, 90, 0).T, filled(np.full(len(shares), 0.4), count, 1)
    rows[1::7] = 0
    assert np.allclose(LinearScorer(sparse.csr_array(weights)).scores(sparse.csr_array(rows)), rows @ weights)


@pytest.mark.parametrize("shares", SHARES.values(), ids=SHARES)
@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_kernel_values_of_sparse_rows(shares, name):
    vectors, rows = filled(shares, 150, 0), filled(shares + 0.05, 40, 1)
    basis = KernelBasis(Kernel(name, 0.05), sparse.csr_array(vectors))
    for some in (rows, np.zeros_like(rows[:1])):
        assert np.allclose(basis.against(sparse.csr_array(some)), pairwise_kernels(some, vectors, name, gamma=0.05))


def test_rows_that_fill_every_column_are_scored_in_bounded_memory():
    scorer = LinearScorer(sparse.csr_array(filled(np.full(1000, 0.2), 500, 0).T))
    rows = sparse.csr_array(np.ones((200, 1000)))  # Twenty million terms.
    tracemalloc.start()
    scorer.scores(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6


def test_blocks_on_several_threads_give_the_same_answers_and_faults_and_leave_blas_as_it_was():
    X, y = blobs(3000, 30, classes=3)
    model = marginserve.fit(X, y, kernel="poly")
    with threadpool_limits(1):
        alone = model.predict(X)
    with threadpool_limits(2):
        threads = model.by_block(model.features.encode(X), lambda *_: threading.current_thread())
        assert threading.main_thread() not in threads
        assert np.array_equal(model.predict(X).score, alone.score)
        X[[1500, 2900]] = 1e200
        with pytest.raises(marginserve.MarginserveError, match="Row 1500"):
            model.predict(X)
        assert {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} == {2}
