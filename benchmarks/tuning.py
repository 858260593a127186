"""A search over named values against GridSearchCV on the same grid, each with five folds and its final fit.

Ours is all of `marginserve.train`, so it also calibrates the winner, writes its report and publishes it.
"""

import tempfile
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import marginserve
from benchmarks.measuring import duration, race, ratio
from benchmarks.peers import KERNEL_PEERS, dense

CASES = ("svmguide1", "pendigits", "magic04", "300 x 10")
TRAINING_ROWS = 2000  # The peers need many minutes for more. The other rows are the test.
COSTS = [0.1, 1, 10, 100]


def tuning(data):
    for name, X, y in data.sets():
        if name not in CASES:
            continue
        order = np.random.default_rng(0).permutation(len(y))
        train, test = np.split(order, [min(TRAINING_ROWS, 2 * len(y) // 3)])
        X, folds = dense(X), StratifiedKFold(5, shuffle=True, random_state=0)
        gammas = [factor / X.shape[1] for factor in (1 / 16, 1 / 4, 1, 4, 16)]
        linear = {"svm__kernel": ["linear"], "svm__C": COSTS}
        peer_grid = [linear, linear | {"svm__kernel": ["rbf"], "svm__gamma": gammas}]
        contenders = {"ours": partial(_tune, pd.DataFrame(X[train]).add_prefix("x").assign(y=y[train]), gammas)}
        contenders["ours"]()  # Loads the compiled code.
        for peer, kind in KERNEL_PEERS.items():
            pipeline = Pipeline([("scale", StandardScaler()), ("svm", kind(cache_size=1024))])
            GridSearchCV(pipeline, {}, cv=folds, n_jobs=2).fit(X[train], y[train])  # Starts the worker processes.
            contenders[peer] = partial(GridSearchCV(pipeline, peer_grid, cv=folds, n_jobs=2).fit, X[train], y[train])
        times, models = race(contenders, rounds=3)
        row = {"data": name, "ours": duration(times["ours"])}
        row |= {f"lead on {peer}": ratio(times[peer] / times["ours"]) for peer in KERNEL_PEERS}
        row["our accuracy"] = f"{np.mean(models['ours'].predict(X[test]).label == y[test]):.2%}"
        yield row | {"GridSearchCV's": f"{np.mean(models['LIBSVM'].predict(X[test]) == y[test]):.2%}"}


def _tune(frame, gammas):
    grid = {"kernel": ["linear", "rbf"], "C": COSTS, "gamma": gammas, "metric": "accuracy"}
    with tempfile.TemporaryDirectory() as store:
        return marginserve.train(frame, name="m", label="y", store=store, test_fraction=0, **grid).model
