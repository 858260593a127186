import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from marginserve.core.kernels import Kernel, KernelBasis
from marginserve.core.scorers import LinearScorer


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
    basis.tile_rows = 18  # The last tile is too short to be added at once.
    for some in (rows, np.zeros_like(rows[:1]), np.zeros_like(rows)):
        values = np.concatenate(list(basis.tiles(sparse.csr_array(some))))
        assert np.allclose(values, pairwise_kernels(some, vectors, name, gamma=0.05))


def test_rows_that_fill_every_column_are_scored_in_bounded_memory():
    scorer = LinearScorer(sparse.csr_array(filled(np.full(1000, 0.2), 500, 0).T))
    rows = sparse.csr_array(np.ones((200, 1000)))  # Twenty million terms.
    tracemalloc.start()
    scorer.scores(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6


@pytest.mark.parametrize("weights_index", [np.int32, np.int64])
@pytest.mark.parametrize("rows_index", [np.int32, np.int64])
def test_rows_and_weights_may_differ_in_their_index_type(weights_index, rows_index):
    weights, rows = filled(np.full(60, 0.1), 30, 0).T, filled(np.full(60, 0.3), 20, 1)
    stored = sparse.csr_array(weights), sparse.csr_array(rows)
    for each, index_type in zip(stored, (weights_index, rows_index), strict=True):
        each.indices, each.indptr = each.indices.astype(index_type), each.indptr.astype(index_type)
    assert np.allclose(LinearScorer(stored[0]).scores(stored[1]), rows @ weights)
