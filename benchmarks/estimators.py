"""The same scikit-learn code, with only the import of the classifier changed."""

import math
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import Perceptron
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from benchmarks.measuring import duration, race, ratio
from marginserve.estimators import LinearSVMClassifier, PerceptronClassifier, SVMClassifier

# The original, ours, the grid, and the most rows and values to search on. With more, an original takes many minutes.
SWAPS = [
    (SVC, SVMClassifier, {"model__C": [1, 10], "model__gamma": ["scale", 0.01]}, 3000, math.inf),
    (LinearSVC, LinearSVMClassifier, {"model__C": [0.1, 1]}, math.inf, 500_000),
    (Perceptron, PerceptronClassifier, {"model__random_state": [0, 1]}, math.inf, math.inf),
]


def drop_in(data):
    """A grid search on three folds."""
    for name, X, y in data.sets():
        for theirs, ours, grid, most_rows, most_values in SWAPS:
            limit = int(min(len(y), most_rows, most_values * len(y) / X.size))
            picks = np.random.default_rng(0).permutation(len(y))[:limit]
            searches = {kind: partial(_search, kind, grid, X[picks], y[picks]) for kind in (ours, theirs)}
            searches[ours]()  # Compiles, or loads what was compiled.
            times, scores = race(searches, rounds=3)
            yield {
                "data": name,
                "in place of": theirs.__name__,
                "ours": duration(times[ours]),
                "scikit-learn": duration(times[theirs]),
                "lead": ratio(times[theirs] / times[ours]),
                "our best score": f"{scores[ours]:.3f}",
                "theirs": f"{scores[theirs]:.3f}",
            }


def _search(kind, grid, X, y):
    pipeline = Pipeline([("scale", "passthrough" if sparse.issparse(X) else StandardScaler()), ("model", kind())])
    return GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y).best_score_
