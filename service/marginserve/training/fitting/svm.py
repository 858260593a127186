"""Fit an SVM for each pair of classes, or for each class against the rest."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Floats, Ints, Matrix, starts_of, stored_values
from marginserve.core.scorers import Scorer
from marginserve.core.support import Evidence, Supports
from marginserve.core.voting import rest_pair_norms
from marginserve.errors import FitError, shorten
from marginserve.options import Options
from marginserve.training.fitting.svm_scorers import kernel_scorer, linear_scorer
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.fitting.threads import Threads
from marginserve.training.solvers.batch import SOLVER_NAMES, Batch
from marginserve.training.solvers.kernel.smo import KernelSolver
from marginserve.training.solvers.linear.methods import Weights
from marginserve.training.solvers.linear.solver import LinearSolver
from marginserve.training.solvers.problem import KKT_TOLERANCE, Problem

BATCH_ROWS = 2**14  # Enough to make the Python round a batch cheap, and few enough to stay in the cache.


class _Solved(NamedTuple):
    """What is kept of some boundaries. Over many pairs their batches' full arrays would outgrow the data."""

    results: Any
    support_sizes: Ints
    support_rows: Ints
    multipliers: Floats
    weights: Weights | None


class SvmFitter:
    """Fits any number of values of C on one task, sharing the preparation."""

    def __init__(
        self, task: Task, options: Options, threads: Threads, warm_starts: bool = False, max_steps: float = math.inf
    ) -> None:
        """With `warm_starts`, C must grow from one fit to the next. A kernel's boundary may take about `max_steps`."""
        task, self._given_rows = task.without_weightless_rows()
        self._task, self._threads = task, threads
        class_count, row_count = len(task.classes), len(task.labels)
        self._is_squared = options.loss == "squared"
        self._is_rest = options.multiclass == "rest" and options.kernel == "linear" and class_count > 2
        self._count = class_count if self._is_rest else class_count * (class_count - 1) // 2
        self._row_costs = task.class_weights.take(task.labels)
        if task.row_weights is not None:
            self._row_costs *= task.row_weights
        self._solver = _make_solver(task, options, threads, self._count)
        self._warm_starts, self._max_steps = warm_starts, max_steps
        self._previous: dict[range, Batch] = {}

        visits = class_count if self._is_rest else class_count - 1  # To each row.
        # One problem gains nothing from a thread, and needs one only if it could outlast a Ctrl-C. Over many, a visit
        # to a row costs about as much as 250 of its values.
        size = task.size // 50 if self._count == 1 else (row_count + task.size // 250) * visits
        self._run = threads.runner(size, self._show_status if isinstance(self._solver, LinearSolver) else None)
        least_batches = 2 * threads.count if threads.would_pay(size) else 1
        step = max(1, min(self._count // least_batches, BATCH_ROWS * self._count // (row_count * visits)))
        self._batches = [range(self._count)[at : at + step] for at in range(0, self._count, step)]

    def fit(self, C: float) -> Fit:
        task, solver = self._task, self._solver
        solved = self._run([partial(self._solve, C, numbers) for numbers in self._batches])
        results, sizes, rows, multipliers = _joined([each[:-1] for each in solved])
        supports, norms = Supports(starts_of(sizes), rows, multipliers), np.sqrt(results["norm_squared"])
        scorer: Scorer
        if isinstance(solver, KernelSolver):
            scorer = kernel_scorer(task, solver.kernel, supports)
        else:
            scorer = linear_scorer(task, Weights(*_joined([each.weights for each in solved])))
            norms = rest_pair_norms(scorer.weights) if self._is_rest else norms
        return Fit(
            scorer=scorer,
            bias=results["bias"].copy(),
            weight_norm=norms,
            margin=np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0),
            support=supports if self._given_rows is None else replace(supports, rows=self._given_rows[rows]),
            evidence=_evidence(results),
            multiclass="rest" if self._is_rest else "pairs",
        )

    def _solve(self, C: float, numbers: range) -> _Solved:
        starts, ids, signs = self._task.rest_rows(numbers) if self._is_rest else self._task.pair_rows(numbers)
        problems = Problem.of(ids, signs, C * self._row_costs.take(ids), self._is_squared)
        batch, weights = Batch.of(numbers.start, starts, problems, self._previous.get(numbers)), None
        if isinstance(self._solver, KernelSolver):
            self._solver.solve(batch, self._watch)
        else:
            weights = self._solver.solve(batch)
        if 0 in (converged := batch.results["converged"].tolist()):
            worst = converged.index(0)
            raise FitError(self._refusal(C, numbers[worst], batch.results[worst]))
        if self._warm_starts:
            self._previous[numbers] = batch
        used = (batch.multipliers != 0).nonzero()[0]
        edges = used.searchsorted(starts)
        return _Solved(batch.results, edges[1:] - edges[:-1], ids.take(used), batch.multipliers.take(used), weights)

    def _watch(self, number: int, iterations: int, violation: float) -> None:
        def describe() -> str:
            place = f"{'class' if self._is_rest else 'pair'} {number + 1} of {self._count}, " * (self._count > 1)
            return f"{place}{iterations:,} iterations, KKT violation {violation:.2g}"

        if iterations > self._max_steps:
            raise FitError(f"The SVM was given up after {iterations:,} iterations.")
        self._threads.report(describe)

    def _show_status(self) -> None:
        status = self._threads.status[0]
        if status["iterations"]:  # Until then it may still be compiling.
            self._watch(status["boundary"], status["iterations"], status["violation"])

    def _refusal(self, C: float, number: int, result: Any) -> str:
        classes = self._task.classes
        if self._is_rest:
            first, second = shorten(classes[number]), "the rest"
        else:
            first, second = (shorten(classes[label]) for label in self._task.pairs[number])
        if math.isinf(C):
            boundary = "line" if isinstance(self._solver, LinearSolver) else "boundary"
            return (
                f"A hard margin needs separable rows, but no {boundary} was found that separates {first} from "
                f"{second}. Use a soft margin, such as --C 1."
            )
        return (
            f"The SVM for {first} against {second} did not converge: after {result['iterations']:,} iterations "
            f"the KKT violation is {result['violation']:.2g} and the duality gap {result['gap']:.2g}. "
            "Use --scale standard or a smaller --C."
        )


def default_gamma(vectors: Matrix) -> float:
    """1 / (columns · variance of all the values)."""
    values, cells = stored_values(vectors).ravel(), vectors.shape[0] * vectors.shape[1]
    # Not by BLAS, whose threads would then spin on the cores that the fit needs.
    mean, mean_square = values.sum() / cells, np.einsum("i,i", values, values) / cells
    variance = mean_square - mean**2
    if variance < 1e-6 * mean_square:  # The subtraction lost its digits.
        variance = values.var()
    return float(1 / (vectors.shape[1] * variance)) if variance > 1e-100 else 1.0


def _make_solver(task: Task, options: Options, threads: Threads, boundaries: int) -> LinearSolver | KernelSolver:
    memory = options.memory_mb * 2**20 // min(boundaries, threads.count)
    if options.kernel == "linear":
        return LinearSolver(task.vectors, memory, threads.status, task.links)
    assert task.links is None
    gamma = options.gamma or default_gamma(task.vectors)
    kernel = Kernel(options.kernel, float(gamma), int(options.degree), float(options.coef0))
    # A few pairs cannot keep every core busy to the end, so each also spreads its own work.
    each = threads.count if boundaries < 4 * threads.count else 1
    return KernelSolver(task.vectors, kernel, memory, threads.status, each, threads.runner(task.size))


def _joined(batches: Sequence[Any]) -> Sequence[Any]:
    """Each batch has the same few arrays."""
    return batches[0] if len(batches) == 1 else [np.concatenate(arrays) for arrays in zip(*batches, strict=True)]


def _evidence(results: Any) -> Evidence:
    violation = max(results["violation"].tolist())
    reason = f"the optimality (KKT) conditions hold to within {KKT_TOLERANCE:g}"
    if violation > KKT_TOLERANCE:
        reason += (
            f" for w, but only to within {violation:.2g} for a w summed from the support vectors, "
            "whose values are so large that the sum loses digits"
        )
    return Evidence(
        solver="; ".join(sorted(SOLVER_NAMES[solver] for solver in set(results["solver"].tolist()))),
        converged=True,
        iterations=sum(results["iterations"].tolist()),
        reason=reason,
        kkt_violation=violation,
        duality_gap=max(results["gap"].tolist()),
        primal_objective=sum(results["primal"].tolist()),
        dual_objective=sum(results["dual"].tolist()),
    )
