"""SVM problems drawn at random, with the shapes and flaws that trouble solvers. The tests use them too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from marginserve.training.fitting.svm import default_gamma


@dataclass
class Problem:
    seed: int
    X: Any
    y: np.ndarray
    options: dict  # Both `marginserve.fit` and scikit-learn's SVC take these.
    traits: list[str]

    def __str__(self):
        classes, options = len(np.unique(self.y)), self.options
        gamma = f", gamma {options['gamma']:.2g}" if "gamma" in options else ""
        shape = f"{self.X.shape[0]:,} x {self.X.shape[1]:,}" + f", {classes} classes" * (classes > 2)
        return f"{options['kernel']}, C {options['C']:.2g}{gamma}, {shape}, {', '.join(self.traits)}"


def draw(seed, real_sets=(), max_rows=4000, max_values=1_500_000):
    """`real_sets` are (name, X, y). If there are any, two problems in five are samples of them."""
    random = np.random.default_rng(seed)
    count = int(_log_uniform(random, 40, max_rows))
    if random.random() < 0.4 and real_sets:
        X, y, traits = _sample(random, count, *real_sets[random.integers(len(real_sets))])
    else:
        X, y, traits = _generate(random, count, max_values)
    for flaw in (_skew, _repeat, _stretch_rows):
        if random.random() < 0.25:
            X, y, trait = flaw(random, X, y)
            traits.append(trait)
    if sparse.issparse(X):
        X = sparse.csr_matrix(X)
        X.sum_duplicates()
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    if len(np.unique(y)) > max(20, len(y) / 2):  # `fit` would take such a label for a quantity, and refuse it.
        y = y % 20
    if len(np.unique(y)) < 2:
        y[0] += 1
    options = {"kernel": str(random.choice(["linear", "rbf", "poly"], p=[0.5, 0.38, 0.12]))}
    options["C"] = _log_uniform(random, 0.01, 100) if random.random() < 0.85 else _log_uniform(random, 100, 1e4)
    if options["kernel"] != "linear":
        options["gamma"] = default_gamma(X) * _log_uniform(random, 0.1, 10 if options["kernel"] == "rbf" else 1)
    if options["kernel"] == "poly":
        options |= {"degree": int(random.integers(2, 4)), "coef0": 1.0}
    return Problem(seed, X, y, options, traits)


def _log_uniform(random, least, most):
    return float(least * (most / least) ** random.random())


def _sample(random, count, name, X, y):
    rows = random.permutation(len(y))[:count]
    X, y = X[rows], np.unique(y[rows], return_inverse=True)[1]
    if not sparse.issparse(X) and random.random() < 0.7:
        return (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1), y, [name, "standardised"]
    return X, y, [name]


def _generate(random, count, max_values):
    is_sparse = random.random() < 0.45
    width = int(_log_uniform(random, 50, 30_000) if is_sparse else _log_uniform(random, 2, 3000))
    per_row = int(_log_uniform(random, 3, min(width / 3, 200))) if is_sparse else width
    count = min(count, max_values // per_row)
    tails = str(random.choice(["normal", "heavy tails", "unequal columns", "correlated"], p=[0.4, 0.2, 0.2, 0.2]))
    values = random.normal(size=(count, per_row))
    if tails == "heavy tails":
        values = np.exp(random.uniform(1, 3) * values)
    elif tails == "correlated":
        values = 0.3 * values + random.normal(size=(count, 3)) @ random.random((3, per_row))
    X = values
    if is_sparse:  # Columns are equally common, or follow Zipf's law as words do.
        shares = random.random(values.shape)
        columns = (width * shares if random.random() < 0.5 else width**shares - 1).astype(np.int64)
        X = sparse.csr_array((values.ravel(), (np.arange(count).repeat(per_row), columns.ravel())), (count, width))
    classes = 2 if random.random() < 0.75 else int(_log_uniform(random, 3, 21))
    signal = X @ random.normal(size=(width, classes))
    signal /= np.median(np.abs(signal)) or 1
    y = (signal + _log_uniform(random, 0.03, 3) * random.normal(size=signal.shape)).argmax(axis=1)
    if tails == "unequal columns":
        X = X * 10 ** random.uniform(-2, 2, width)
    traits = [f"{per_row} values a row" if is_sparse else "dense", tails]
    if is_sparse and random.random() < 0.15:
        X, spread = sparse.csr_array(X), 2**22 // width
        X = sparse.csr_array((X.data, X.indices * spread, X.indptr), (count, width * spread))
        traits.append("spread indices")
    return X, y, traits


def _skew(random, X, y):
    kept = (y == y[0]) | (random.random(len(y)) < _log_uniform(random, 0.02, 0.3))
    return X[kept], y[kept], "skewed"


def _repeat(random, X, y):
    rows = np.r_[: len(y), random.integers(len(y), size=int(len(y) * random.uniform(0.05, 0.5)))]
    relabelled = (np.arange(len(rows)) >= len(y)) & (random.random(len(rows)) < random.choice([0, 0.1, 0.5]))
    return X[rows], np.where(relabelled, random.choice(y, len(rows)), y[rows]), "repeated rows"


def _stretch_rows(random, X, y):
    factors = np.ones((len(y), 1))
    factors[random.integers(len(y), size=random.integers(1, 4))] = factor = _log_uniform(random, 10, 1e4)
    return X.multiply(factors) if sparse.issparse(X) else X * factors, y, f"outliers times {factor:.0f}"
