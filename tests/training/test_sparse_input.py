"""Compiled code trusts a sparse matrix's indices, so `fit` and `predict` must not."""

import numpy as np
import pytest
from scipy import sparse

import marginserve
from marginserve.errors import DataError

ROWS = np.array([[0, 0, 0], [1.0, 0, 2], [0, 3, 0], [4, 5, 0], [0, 0, 6], [0, 0, 0]])
LABELS = [0, 1, 0, 1, 0, 0]


@pytest.mark.parametrize("index", [-1, 6, 2**31 - 1])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.bsr_array])
def test_an_index_out_of_range_is_refused(kind, index):
    X = kind(ROWS)
    X.indices[-1] = index
    with pytest.raises(DataError, match=f"not a valid sparse matrix: its indices .* one is {index}"):
        marginserve.fit(X, LABELS)
    with pytest.raises(DataError, match=f"one is {index}"):
        marginserve.fit(kind(ROWS), LABELS).predict(X)


def test_the_index_just_past_the_last_column_is_refused():
    with pytest.raises(DataError, match="from 0 to 2, but one is 3"):
        marginserve.fit(sparse.csr_array(([1.0, 1.0], [0, 3], [0, 1, 2]), shape=(2, 3)), [0, 1])


@pytest.mark.parametrize("at", [0, 1, -1])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
def test_a_start_beyond_the_values_is_refused(kind, at):
    X = kind(ROWS)
    X.indptr[at] = 10**6
    with pytest.raises(DataError, match="not a valid sparse matrix"):
        marginserve.fit(X, LABELS)


def test_a_coordinate_out_of_range_is_refused():
    X = sparse.coo_array(ROWS)
    X.row[0] = 10**6
    with pytest.raises(DataError, match="not a valid sparse matrix"):
        marginserve.fit(X, LABELS)


def test_every_format_and_order_of_the_same_values_gives_one_model():
    expected = marginserve.fit(sparse.csr_array(ROWS), LABELS).scorer.weights
    jumbled = sparse.csr_array(([2.0, 1, 3, 4, 2, 3, 6], [2, 0, 1, 0, 1, 1, 2], [0, 0, 2, 3, 6, 7, 7]), shape=(6, 3))
    for X in (jumbled, *map(sparse.coo_array(ROWS).asformat, ("coo", "csc", "bsr", "lil", "dok", "dia"))):
        np.testing.assert_array_equal(marginserve.fit(X, LABELS).scorer.weights, expected)
    assert jumbled.indices.tolist() == [2, 0, 1, 0, 1, 1, 2]
