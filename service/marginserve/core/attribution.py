"""How much of a kernel model's score, or of any terms by column, is due to each feature."""

from typing import Any

import numpy as np

from marginserve.core.features.features import Features
from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Floats, Ints, Matrix, dense, entry_rows, product, sparse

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


def reference_vector(features: Features, vectors: Matrix) -> Floats | None:
    """What a row is compared with: the support vectors' mean. None stands for zeros."""
    is_sparse = not isinstance(vectors, np.ndarray)
    if is_sparse and (features.sparse or vectors.shape[1] > MAX_DENSE_WIDTH):
        return None
    reference = np.asarray(vectors.mean(axis=0))
    if features.text:  # With an empty text, so that only its own words count.
        reference[features.spans[-1]] = 0
    return reference


def kernel_terms(
    kernel: Kernel, vectors: Any, coefficients: Floats, rows: Any, reference: Floats | None
) -> tuple[float, Matrix]:
    """Σ coefficient·K(vector, x) at the reference, and for each row what each column adds to that.

    K is a function of a sum over the columns. Each column gets the share of K's change that it has of the sum's.
    """
    if reference is not None:
        rows, vectors = dense(rows) - reference, dense(vectors) - reference
    products = product(rows, vectors.T)
    if kernel.name == "rbf":
        start = -kernel.gamma * _squared_norms(vectors)
        changes = kernel.gamma * (2 * products - _squared_norms(rows)[:, None])
        # (e^(a + d) - e^a) / d, in a form that neither overflows nor cancels.
        sizes = np.maximum(np.abs(changes), 1e-300)
        slopes = kernel.gamma * coefficients * np.exp(start + np.maximum(changes, 0)) * -np.expm1(-sizes) / sizes
        by_column = _times(rows, 2 * slopes, vectors) - rows * rows * slopes.sum(axis=1)[:, None]
        return float(coefficients @ np.exp(start)), by_column
    if reference is not None:  # Products need the true vectors.
        products, vectors = products + (rows @ reference)[:, None], vectors + reference
    start = kernel.coef0 + kernel.gamma * (np.zeros(len(coefficients)) if reference is None else vectors @ reference)
    ends = start + kernel.gamma * products
    # (endᵈ - startᵈ) / (end - start), with no division.
    slopes = np.sum([ends**power * start ** (kernel.degree - 1 - power) for power in range(kernel.degree)], axis=0)
    return float(coefficients @ start**kernel.degree), _times(rows, kernel.gamma * coefficients * slopes, vectors)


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
