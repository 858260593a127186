"""A thousand drawn problems, to find any on which a fit is refused, wrong, or slower than a peer's."""

import statistics
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numba.core import event
from sklearn.svm import SVC

import marginserve
from benchmarks.datasets import PUBLIC, UNSCALED
from benchmarks.measuring import duration, race, ratio
from benchmarks.peers import OPTIMAL, kkt_violation, liblinear, linear_primal, pair_problems, unchecked
from benchmarks.problems import draw
from marginserve.errors import FitError

PROBLEMS = 1000
NOTICEABLE = 0.02  # Seconds.
# LIBSVM is first stopped after this many steps a pair, which understates its time. It gets more where that matters.
FEW_STEPS, MANY_STEPS = 30_000, 3_000_000


class Result(NamedTuple):
    problem: str
    ours: float | None  # None if it was refused.
    peer: str
    theirs: float
    is_solved_by_peer: bool
    is_evidence_true: bool

    @property
    def lead(self):
        return self.theirs / self.ours if self.ours else 0.0


def sweep(data):
    real = real_sets(data.folder)
    for seed in range(60):  # Compiles, or loads what was compiled.
        _fit(draw(seed, max_rows=200))
    yield from summarise([compare(draw(seed, real)) for seed in range(PROBLEMS) if data.wants(f"seed {seed}")])


def real_sets(folder):
    return [(name, *read(folder)) for name, read in (PUBLIC | UNSCALED).items()] if folder else []


def compare(problem):
    with event.install_recorder("numba:compile") as compiling:
        ours, model = _timed(partial(_fit, problem))
    if compiling.buffer:  # This problem was the first to need some method.
        ours, model = _timed(partial(_fit, problem))
    peer, theirs, run, is_solved = _fastest_peer(problem, model, FEW_STEPS)
    if not is_solved and (model is None or theirs < 2 * ours):
        peer, theirs, run, is_solved = _fastest_peer(problem, model, MANY_STEPS)
    if model and theirs < 2 * ours and max(ours, theirs) > NOTICEABLE:  # Too close to trust one timing.
        ours, theirs = race({"ours": partial(_fit, problem), "peer": run}, rounds=3, budget=1.0)[0].values()
    # The outside check has rounding errors of its own.
    is_true = model is None or kkt_violation(model, problem.X, problem.y, problem.options) <= (
        2 * max(model.evidence.kkt_violation, 1e-3)
    )
    return Result(f"seed {problem.seed}: {problem}", model and ours, peer, theirs, is_solved, is_true)


def summarise(results):
    fitted = [each for each in results if each.ours]
    noticeable = [each for each in fitted if each.theirs > NOTICEABLE]
    yield {
        "problems": len(results),
        "refused": len(results) - len(fitted),
        "refused, but solved by LIBSVM": sum(each.is_solved_by_peer for each in results if not each.ours),
        "evidence untrue": sum(not each.is_evidence_true for each in results),
        "median lead": ratio(statistics.median(each.lead for each in fitted)),
        "peer takes over 20 ms": len(noticeable),
        "of those, ours slower": sum(each.lead < 1 for each in noticeable),
        "ours slower by over 20 ms": sum(each.ours > each.theirs + NOTICEABLE for each in fitted),
    }
    judged = [
        each for each in results if (max(each.ours, each.theirs) > NOTICEABLE if each.ours else each.is_solved_by_peer)
    ]
    for each in sorted(judged, key=lambda each: each.lead)[:10]:
        ours = duration(each.ours) if each.ours else "refused"
        peer = f"{each.peer}, {duration(each.theirs)}" + ", unfinished" * (not each.is_solved_by_peer)
        yield {"the worst ten": each.problem, "ours": ours, "peer": peer, "lead": ratio(each.lead)}


def _fit(problem):
    with suppress(FitError):
        return marginserve.fit(problem.X, problem.y, scale="none", **problem.options)


def _timed(run):
    """A short run is timed again, with its caches warm."""
    times = []
    while len(times) < 2 and sum(times) < NOTICEABLE:
        started = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - started)
    return min(times), result


def _fastest_peer(problem, model, max_steps):
    """Its name, its time, how to run it, and whether it finished."""
    X, y, C = problem.X, problem.y, problem.options["C"]
    svc = SVC(cache_size=1024, max_iter=max_steps, **problem.options)

    def libsvm():
        with suppress(ValueError):  # Its multipliers overflowed.
            return unchecked(svc.fit, X, y).fit_status_ == 0

    seconds, is_solved = _timed(libsvm)
    best = "LIBSVM", seconds, libsvm, bool(is_solved)
    if model is None or problem.options["kernel"] != "linear":
        return best
    problems, bound = pair_problems(X, y), model.evidence.dual_objective
    for scaling in (1, 4, 16):
        excess = np.inf
        for tolerance in (1e-1, 1e-2, 1e-3, 1e-4):
            run = partial(liblinear, problems, C, tolerance, scaling, max_passes=1000)
            seconds, planes = _timed(run)
            before, excess = excess, linear_primal(X, y, None, planes, C) / bound - 1
            if excess <= OPTIMAL and seconds < best[1]:
                best = "LIBLINEAR", seconds, run, True
            if excess <= OPTIMAL or seconds > best[1] or excess > 0.9 * before:  # A tighter tolerance cannot help.
                break
        if excess <= OPTIMAL or seconds > best[1]:  # A larger scaling is slower still.
            break
    return best
