"""Choose options by stratified cross-validation on the training rows.

The folds are a race. After each, a candidate drops out if it is behind the leader by more than chance
would explain on the rows validated so far.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from marginserve.core.matrix import Floats, Ints, Mask
from marginserve.core.model import Model
from marginserve.core.schema import Encoded
from marginserve.data.dataset import Dataset
from marginserve.errors import DataError, FitError, MarginserveError
from marginserve.options import Options
from marginserve.training.fitting.model import prepare
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.svm import SvmFitter, default_gamma
from marginserve.training.fitting.threads import Progress, Threads, usable_cpus
from marginserve.training.splitting import make_folds

FOLDS = 5
SKEWED = 4  # Classes are skewed when the largest has this many times the rows of the smallest.
CLEARLY_BEHIND = 2.5  # Standard errors.

Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Trial:
    values: dict[str, Any]  # The options that were searched.
    score: float | None  # Over the folds that it ran. None if it could not be fitted.
    folds: int


@dataclass(frozen=True)
class Search:
    metric: str
    folds: int
    trials: list[Trial]
    best: dict[str, Any]


def default_grid(dataset: Dataset, options: Options) -> Grid:
    if options.algorithm == "perceptron":
        return {"learning_rate": [0.001, 0.01, 0.1, 1.0, 10.0]}
    gamma = default_gamma(prepare(dataset, options)[1].vectors)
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
    with _parallel(scheduler) as parallel:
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
    train, held_out = dataset.split(*fold)
    preprocessor, task = prepare(train, path[0])
    results: list[Mask | FitError] = []
    with Threads(inline=True) as threads:
        try:
            svm = SvmFitter(task, path[0], threads, warm_starts=True) if path[0].algorithm == "svm" else None
            for options in path:
                fit = svm.fit(options.C) if svm else fit_perceptron(task, options, threads, None)
                model = Model(options.algorithm, train.classes, preprocessor, *fit)
                results.append(model.predict(Encoded(held_out.rows)).class_index == held_out.labels)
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


@contextmanager
def _parallel(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        # The solvers release the GIL, so threads do, and they share the rows without copying them.
        with threadpool_limits(1), joblib.Parallel(usable_cpus(), backend="threading", batch_size=1) as parallel:
            yield parallel
        return
    try:
        from distributed import Client
    except ImportError:
        raise MarginserveError('--scheduler needs Dask. Install the extra: pip install ".[dask]".') from None
    try:
        client = Client(scheduler, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise MarginserveError(f"There is no Dask scheduler at {scheduler}: {error}.") from None
    with client, joblib.parallel_config(backend="dask"), joblib.Parallel(-1, batch_size=1) as parallel:
        yield parallel
