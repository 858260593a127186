"""Choose options by stratified cross-validation on the training rows.

The folds are a race. After each, a candidate drops out if it is behind the leader by more than chance
would explain on the rows validated so far.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import joblib
import numpy as np

from marginserve.core.matrix import Floats, Ints, Mask
from marginserve.data.dataset import Dataset
from marginserve.errors import DataError, FitError
from marginserve.options import Options
from marginserve.training.fitting.model import prepare
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.svm import SvmFitter, default_gamma
from marginserve.training.fitting.threads import Progress, Threads
from marginserve.training.search.cluster import parallel_jobs
from marginserve.training.search.results import Search, Trial
from marginserve.training.splits import make_folds

FOLDS = 5
SKEWED = 4  # Classes are skewed when the largest has this many times the rows of the smallest.
CLEARLY_BEHIND = 2.5  # Standard errors.

Grid = Mapping[str, Sequence[Any]]


def default_grid(dataset: Dataset, options: Options) -> Grid:
    if options.algorithm == "perceptron":
        return {"learning_rate": [0.001, 0.01, 0.1, 1.0, 10.0]}
    gamma = default_gamma(prepare(dataset, options).task.vectors)
    gammas = [float(f"{gamma * factor:.3g}") for factor in (1 / 16, 1 / 4, 1, 4, 16)]
    return {"kernel": ["linear", "rbf"], "gamma": gammas, "C": [0.1, 1.0, 10.0, 100.0]}


def search(
    dataset: Dataset, options: Options, grid: Grid, progress: Progress | None = None, scheduler: str | None = None
) -> Search:
    """`dataset` is ready to train. Of equal candidates the simplest wins: linear, then small gamma and C."""
    trials = _expand(options, grid)
    candidates = [replace(options, **values) for values in trials]
    folds = make_folds(dataset, FOLDS, options.seed)
    if not folds:
        raise DataError("Every class has a single row, so none can be held out to choose between options.")
    counts = dataset.class_counts
    is_skewed = counts.max() >= SKEWED * counts.min()
    row_weights = (1 / counts)[dataset.labels] if is_skewed else np.ones(len(dataset))
    hits: list[list[Mask]] = [[] for _ in candidates]
    alive, weights = list(range(len(candidates))), np.empty(0)
    with parallel_jobs(scheduler) as parallel:
        for number, fold in enumerate(folds):
            if progress:
                progress(f"fold {number + 1} of {len(folds)}, {len(alive)} of {len(candidates)} candidates left")
            paths = _paths(candidates, alive)
            jobs = (joblib.delayed(_validate)(dataset, fold, [candidates[at] for at in path]) for path in paths)
            for path, results in zip(paths, parallel(jobs), strict=True):
                for at, result in zip(path, results, strict=True):
                    if isinstance(result, FitError):
                        hits[at], failure = [], result
                    else:
                        hits[at].append(result)
            weights = np.concatenate([weights, row_weights[fold[1]]])
            if not (alive := [at for at in alive if hits[at]]):
                raise failure
            alive = _still_racing(alive, np.array([np.concatenate(hits[at]) for at in alive]), weights)
            if len(alive) == 1:
                break
    scores = [_score(found, weights) for found in hits]
    best = max(alive, key=lambda at: round(scores[at] or 0, 12))
    results = [Trial(values, score, len(found)) for values, score, found in zip(trials, scores, hits, strict=True)]
    return Search("balanced accuracy" if is_skewed else "accuracy", len(folds), results, trials[best])


def _expand(options: Options, grid: Grid) -> list[dict[str, Any]]:
    names = [name for name in ("kernel", "gamma", "C", "learning_rate") if name in grid]
    trials = [dict(zip(names, values, strict=True)) for values in product(*(sorted(set(grid[name])) for name in names))]
    for trial in trials:
        if trial.get("kernel", options.kernel) == "linear":
            trial.pop("gamma", None)
    return list({tuple(trial.items()): trial for trial in trials}.values())


def _paths(candidates: list[Options], alive: list[int]) -> list[list[int]]:
    """Groups that differ only in C, and so can share their work. The slowest kind comes first."""
    paths = defaultdict(list)
    for at in alive:
        paths[candidates[at].kernel, candidates[at].gamma, candidates[at].learning_rate].append(at)
    return list(paths.values())[::-1]


def _validate(dataset: Dataset, fold: tuple[Ints, Ints], path: list[Options]) -> list[Mask | FitError]:
    """Which of the fold's validation rows each candidate gets right."""
    prepared, held_out = prepare(dataset.take(fold[0]), path[0]), dataset.take(fold[1])
    task = prepared.task
    results: list[Mask | FitError] = []
    with Threads(inline=True) as threads:
        try:
            svm = SvmFitter(task, path[0], threads, warm_starts=True) if path[0].algorithm == "svm" else None
            for options in path:
                fit = svm.fit(options.C) if svm else fit_perceptron(task, options, threads, None)
                model = prepared.model(options.algorithm, fit)
                results.append(model.predict(held_out.rows).class_index == held_out.labels)
        except FitError as error:  # A larger C would fare no better.
            results += [error] * (len(path) - len(results))
    return results


def _still_racing(alive: list[int], hits: Mask, weights: Floats) -> list[int]:
    leader = hits[(hits @ weights).argmax()]
    behind = leader.astype(np.int8) - hits
    # A paired test: only the rows on which the two disagree say anything.
    keep = behind @ weights <= CLEARLY_BEHIND * np.sqrt(np.abs(behind) @ weights**2)
    return [at for at, kept in zip(alive, keep, strict=True) if kept]


def _score(hits: list[Mask], weights: Floats) -> float | None:
    if not hits:
        return None
    right = np.concatenate(hits)
    return float(np.average(right, weights=weights[: len(right)]))
