"""The peers' SVMs, and the objectives of any fitted model, worked out by the same code."""

from itertools import combinations

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

try:
    from sklearnex.svm import SVC as IntelSVC
except ImportError:  # It is built for x86-64 only.
    IntelSVC = None

KERNEL_PEERS = {"LIBSVM": SVC} | ({"intelex": IntelSVC} if IntelSVC else {})


def unchecked(function, *arguments):
    """scikit-learn is at its quickest with its checks turned off."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return function(*arguments)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def pairs(y, classes=None):
    """Each pair's rows, and +1 for its first class."""
    for first, second in combinations(np.unique(y) if classes is None else classes, 2):
        rows = np.flatnonzero((y == first) | (y == second))
        yield rows, np.where(y[rows] == first, 1.0, -1.0)


def svc_supports(model):
    """(rows, α·y) for each pair, from LIBSVM's layout."""
    ends, coefficients = np.cumsum([0, *model.n_support_]), dense(model.dual_coef_)
    for first, second in combinations(range(len(model.classes_)), 2):
        one, other = np.arange(*ends[first : first + 2]), np.arange(*ends[second : second + 2])
        yield model.support_[np.r_[one, other]], np.r_[coefficients[second - 1, one], coefficients[first, other]]


def rbf_dual(X, gamma, supports):
    total = 0.0
    for rows, multipliers in supports:
        vectors = X[rows]
        scores = [rbf_kernel(vectors[at : at + 1000], vectors, gamma) @ multipliers for at in range(0, len(rows), 1000)]
        total += np.abs(multipliers).sum() - multipliers @ np.concatenate(scores) / 2
    return total


def linear_primal(X, y, classes, planes):
    total = 0.0
    for (rows, signs), (w, b) in zip(pairs(y, classes), planes, strict=True):
        total += w @ w / 2 + np.maximum(0, 1 - signs * (X[rows] @ w + b)).sum()
    return total
