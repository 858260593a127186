"""The search of `--tune` against GridSearchCV, on the same grid and folds, each with its final fit."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measuring import duration, race, ratio
from benchmarks.peers import KERNEL_PEERS, dense
from marginserve.data.arrays import from_arrays
from marginserve.options import Options
from marginserve.training.fitting.model import fit_model
from marginserve.training.search.race import FOLDS, default_grid, search
from marginserve.training.splits import make_folds

CASES = ("svmguide1", "pendigits", "magic04", "300 x 10")
TRAINING_ROWS = 2000  # The peers need many minutes for more. The other rows are the test.


def tuning(data):
    for name, X, y in data.sets():
        if name not in CASES:
            continue
        order = np.random.default_rng(0).permutation(len(y))
        train, test = np.split(order, [min(TRAINING_ROWS, 2 * len(y) // 3)])
        X = dense(X)
        dataset = from_arrays(X[train], y[train]).ready_to_train(None)
        grid, folds = default_grid(dataset, Options()), make_folds(dataset, FOLDS, 0)
        metric = search(dataset, Options(), grid).metric.replace(" ", "_")
        linear = {"svm__kernel": ["linear"], "svm__C": grid["C"]}
        peer_grid = [linear, linear | {"svm__kernel": ["rbf"], "svm__gamma": grid["gamma"]}]
        contenders = {"ours": partial(_tune, dataset, grid)}
        for peer, kind in KERNEL_PEERS.items():
            pipeline = Pipeline([("scale", StandardScaler()), ("svm", kind(cache_size=1024))])
            GridSearchCV(pipeline, {}, cv=folds, n_jobs=2).fit(X[train], y[train])  # Starts the worker processes.
            contenders[peer] = partial(
                GridSearchCV(pipeline, peer_grid, scoring=metric, cv=folds, n_jobs=2).fit, X[train], y[train]
            )
        times, models = race(contenders, rounds=3)
        row = {"data": name, "ours": duration(times["ours"])}
        row |= {f"lead on {peer}": ratio(times[peer] / times["ours"]) for peer in KERNEL_PEERS}
        row["our accuracy"] = f"{np.mean(models['ours'].predict(X[test]).label == y[test]):.2%}"
        yield row | {"GridSearchCV's": f"{np.mean(models['LIBSVM'].predict(X[test]) == y[test]):.2%}"}


def _tune(dataset, grid):
    return fit_model(dataset, replace(Options(), **search(dataset, Options(), grid).best))[0]
