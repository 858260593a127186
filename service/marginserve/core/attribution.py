"""How much of a kernel model's score, or of any terms by column, is due to each feature."""

from itertools import pairwise
from typing import Any

import numpy as np

from marginserve.core.features.features import Features
from marginserve.core.matrix import Floats, Ints, Matrix, dense, entry_rows, product, sparse
from marginserve.core.scorers import KernelScorer

# Wider vectors stay sparse, and are compared with a row of zeros and not with a typical one.
MAX_DENSE_WIDTH = 10_000


def column_owners(features: Features) -> Ints:
    """For each column of the vectors, its feature's position in the model."""
    if features.sparse:
        return features.sparse.owners
    places = features.layouts[features.count]
    return np.concatenate([np.array(own)[kind.owners] for kind, own in zip(features.kinds, places, strict=True)])


def sum_by_feature(features: Features, terms: Matrix) -> Matrix:
    """From a column for each column of the vectors to one for each feature."""
    owners = column_owners(features)
    if not isinstance(terms, np.ndarray):
        return sparse((terms.data, owners[terms.indices], terms.indptr), (terms.shape[0], features.count))
    cells = (np.arange(len(terms))[:, None] * features.count + owners).ravel()
    sums = np.bincount(cells, terms.ravel(), len(terms) * features.count)
    return np.asarray(sums, np.float64).reshape(len(terms), -1)


class KernelShares:
    """What each column adds to a sum of kernel values, counted from the support vectors' mean.

    K is a function of a sum over the columns. Each column gets the share of K's change that it has of the sum's.
    """

    def __init__(self, features: Features, scorer: KernelScorer) -> None:
        self._kernel, vectors = scorer.kernel, scorer.vectors
        self._reference = reference = _reference_vector(features, vectors)
        if reference is not None and self._kernel.name == "rbf":
            vectors, reference = _centred(vectors, reference)
        self._among_vectors = reference  # Where the reference is, once the vectors have moved.
        # For each class, its vectors and their sums at the reference.
        self._vectors = [vectors[start:stop] for start, stop in pairwise(scorer.class_starts.tolist())]
        self._starts = [self._sums_at_reference(each) for each in self._vectors]

    def of_class(self, number: int, coefficients: Floats, rows: Any) -> tuple[float, Any]:
        """Σ coefficient·K(vector, x) over one class's vectors: at the reference, and what each row's columns add."""
        kernel, vectors, start = self._kernel, self._vectors[number], self._starts[number]
        if self._reference is not None:
            rows = dense(rows) - self._reference
        products = product(vectors, rows.T).T
        if kernel.name == "poly":
            ends = start + kernel.gamma * products
            # (endᵈ - startᵈ) / (end - start), with no division.
            slopes = sum(ends**power * start ** (kernel.degree - 1 - power) for power in range(kernel.degree))
            by_column = _times(rows, kernel.gamma * coefficients * slopes, vectors)
            return float(coefficients @ start**kernel.degree), by_column
        own = rows * (rows if self._among_vectors is None else rows + 2 * self._among_vectors)
        changes = kernel.gamma * (2 * products - own.sum(axis=1)[:, None])
        # (e^(a + d) - e^a) / d, in a form that neither overflows nor cancels.
        sizes = np.maximum(np.abs(changes), 1e-300)
        slopes = kernel.gamma * coefficients * np.exp(start + np.maximum(changes, 0)) * -np.expm1(-sizes) / sizes
        by_column = _times(rows, 2 * slopes, vectors) - own * slopes.sum(axis=1)[:, None]
        return float(coefficients @ np.exp(start)), by_column

    def _sums_at_reference(self, vectors: Any) -> Floats:
        """The argument of `exp` or of the power."""
        kernel, reference, count = self._kernel, self._among_vectors, vectors.shape[0]
        if kernel.name == "poly":
            return kernel.coef0 + kernel.gamma * (np.zeros(count) if reference is None else product(vectors, reference))
        if reference is None:
            return -kernel.gamma * _squared_norms(vectors)
        blocks = (dense(vectors[at : at + 256]) - reference for at in range(0, count, 256))
        return -kernel.gamma * np.concatenate([np.empty(0), *map(_squared_norms, blocks)])


def _reference_vector(features: Features, vectors: Matrix) -> Floats | None:
    """None stands for zeros."""
    is_sparse = not isinstance(vectors, np.ndarray)
    if is_sparse and (features.sparse or vectors.shape[1] > MAX_DENSE_WIDTH):
        return None
    reference = np.asarray(vectors.mean(axis=0))
    if features.text:  # With an empty text, so that only its own words count.
        reference[features.spans[-1]] = 0
    return reference


def _centred(vectors: Any, reference: Floats) -> tuple[Any, Floats]:
    """Both from an origin among the data, which loses the fewest digits. Columns of mostly zeros stay sparse."""
    if isinstance(vectors, np.ndarray):
        return vectors - reference, np.zeros(len(reference))
    count, width = vectors.shape
    origin = reference * (2 * np.bincount(vectors.indices, minlength=width) > count)
    return vectors - sparse(np.ones((count, 1))) @ sparse(origin[None]), reference - origin


def _squared_norms(rows: Any) -> Floats:
    return np.asarray((rows * rows).sum(axis=1))


def _times(rows: Matrix, weights: Floats, vectors: Matrix) -> Any:
    """rows * (weights @ vectors), where only the cells that a sparse row has are worked out."""
    if isinstance(rows, np.ndarray):
        return rows * product(weights, vectors)
    used = np.unique(rows.indices)
    sums = product(weights, vectors[:, used])
    cells = entry_rows(rows), np.searchsorted(used, rows.indices)
    return sparse((rows.data * sums[cells], rows.indices, rows.indptr), rows.shape)
