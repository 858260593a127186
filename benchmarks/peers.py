"""The peers' SVMs, and the objectives of any fitted model, worked out by the same code."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

try:
    from sklearnex.svm import SVC as IntelSVC
except ImportError:  # It is built for x86-64 only.
    IntelSVC = None

warnings.simplefilter("ignore", ConvergenceWarning)
OPTIMAL = 1e-4  # A peer counts if its primal objective is this near the optimum.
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


def pair_problems(X, y):
    return [(X if len(rows) == len(y) else X[rows], signs) for rows, signs in pairs(y)]


def liblinear(problems, C, tolerance, scaling, max_passes):
    """A (w, b) for each pair, on two threads. A larger `scaling` weakens the penalty on b, and slows it down."""

    def fit(problem):
        model = LinearSVC(
            C=C, loss="hinge", tol=tolerance, intercept_scaling=scaling, max_iter=max_passes, random_state=0
        )
        unchecked(model.fit, *problem)
        return model.coef_[0], model.intercept_[0]

    with ThreadPoolExecutor(2) as pool:
        return list((pool.map if len(problems) > 1 else map)(fit, problems))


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


def linear_primal(X, y, classes, planes, C=1.0):
    total = 0.0
    for (rows, signs), (w, b) in zip(pairs(y, classes), planes, strict=True):
        total += w @ w / 2 + C * np.maximum(0, 1 - signs * (X[rows] @ w + b)).sum()
    return total


def rest_primal(X, y, positives, weights, biases, power):
    signs = np.where(y[:, None] == np.array(positives), 1.0, -1.0)
    return np.square(weights).sum() / 2 + (np.maximum(0, 1 - signs * (X @ weights + biases)) ** power).sum()


def kkt_violation(model, X, y, options, weights=1.0):
    """LIBSVM's measure, at the worst boundary, from nothing but the rows and the model's multipliers."""
    costs, worst = options.get("C", 1.0) * np.broadcast_to(weights, len(y)), 0.0
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        used, columns = np.unique(X.indices, return_inverse=True)
        X = sparse.csr_array((X.data, columns, X.indptr), (len(y), len(used) + 1))
    if model.decision.multiclass == "rest":
        boundaries = ((np.arange(len(y)), np.where(y == label, 1.0, -1.0)) for label in model.classes)
    else:
        boundaries = pairs(y, model.classes)
    for (rows, signs), (vectors, multipliers) in zip(boundaries, model.support, strict=True):
        rows, signs = rows[costs[rows] > 0], signs[costs[rows] > 0]
        alphas, bounds = np.zeros(len(y)), costs[rows]
        alphas[vectors] = multipliers
        alphas, pulls = alphas[rows] * signs, signs - _scores(X[rows], X[vectors], multipliers, options)
        if options.get("loss") == "squared":
            pulls, bounds = pulls - signs * alphas / (2 * bounds), np.inf
        if alphas.min() < 0 or (alphas > bounds).any() or abs(multipliers.sum()) > 1e-8 * alphas.sum():
            return np.inf
        can_grow, can_shrink = alphas < bounds, alphas > 0
        can_rise, can_fall = np.where(signs > 0, can_grow, can_shrink), np.where(signs > 0, can_shrink, can_grow)
        worst = max(worst, pulls[can_rise].max(initial=-np.inf) - pulls[can_fall].min(initial=np.inf))
    return worst


def _scores(rows, vectors, multipliers, options):
    kernel = options.get("kernel", "linear")
    if kernel == "linear":
        return rows @ (multipliers @ vectors)
    if kernel == "rbf":
        return rbf_kernel(rows, vectors, options["gamma"]) @ multipliers
    return (options["gamma"] * dense(rows @ vectors.T) + options["coef0"]) ** options["degree"] @ multipliers
