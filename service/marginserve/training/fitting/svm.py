"""Fit an SVM for each pair of classes, or for each class against the rest."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Matrix, stored_values
from marginserve.core.scorers import Scorer
from marginserve.core.support import Evidence, Support, Supports
from marginserve.core.voting import rest_pair_norms
from marginserve.errors import FitError, shorten
from marginserve.options import Options
from marginserve.training.fitting.svm_scorers import kernel_scorer, linear_scorer
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.fitting.threads import Threads
from marginserve.training.solvers.kernel.smo import KernelSolver
from marginserve.training.solvers.linear.solver import LinearSolver, Weights
from marginserve.training.solvers.problem import KKT_TOLERANCE, Certificate, Problem, Solution, gap


class _Boundary(NamedTuple):
    """What is kept of a solution. Over many pairs its full arrays would outgrow the data."""

    support: Support
    weights: Weights | None
    solver: str
    iterations: int
    certificate: Certificate


class SvmFitter:
    """Fits any number of values of C on one task, sharing the preparation."""

    def __init__(
        self, task: Task, options: Options, threads: Threads, warm_starts: bool = False, max_steps: float = math.inf
    ) -> None:
        """With `warm_starts`, C must grow from one fit to the next. A boundary may take about `max_steps`."""
        task, self._given_rows = task.without_weightless_rows()
        self._task, self._threads = task, threads
        self._is_squared = options.loss == "squared"
        self._is_rest = options.multiclass == "rest" and options.kernel == "linear" and len(task.classes) > 2
        self._count = len(task.classes) if self._is_rest else len(task.pairs)
        self._row_costs = task.class_weights[task.labels] * (1.0 if task.row_weights is None else task.row_weights)
        self._solver = _make_solver(task, options, threads, self._count)
        # One problem gains nothing from a thread, and needs one only if it could outlast a Ctrl-C. Many tiny ones
        # spend their time in Python, where threads only take turns.
        size = task.size // 100 if self._count == 1 else task.size * min(1, 10 / len(task.classes))
        self._run = threads.runner(task.size if self._is_rest else int(size))
        self._warm_starts, self._max_steps = warm_starts, max_steps
        self._previous: dict[int, Solution] = {}

    def fit(self, C: float) -> Fit:
        task, solver = self._task, self._solver
        boundaries = self._run([partial(self._solve, C, number) for number in range(self._count)])
        supports = [each.support for each in boundaries]
        norms = np.sqrt([each.certificate.norm_squared for each in boundaries])
        scorer: Scorer
        if isinstance(solver, KernelSolver):
            scorer = kernel_scorer(task, solver.kernel, supports)
        else:
            scorer = linear_scorer(task, [each.weights for each in boundaries if each.weights])
            norms = rest_pair_norms(scorer.weights) if self._is_rest else norms
        if self._given_rows is not None:
            supports = [Support(self._given_rows[rows], multipliers) for rows, multipliers in supports]
        return Fit(
            scorer=scorer,
            bias=np.array([each.certificate.bias for each in boundaries]),
            weight_norm=norms,
            margin=np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0),
            support=Supports.of(supports),
            evidence=_evidence(boundaries),
            multiclass="rest" if self._is_rest else "pairs",
        )

    def _solve(self, C: float, number: int) -> _Boundary:
        task = self._task
        ids, signs = task.rest_rows(number) if self._is_rest else task.pair_rows(*task.pairs[number])
        problem = Problem.of(ids, signs, C * self._row_costs[ids], self._is_squared)
        watch, start, weights = partial(self._watch, number), self._previous.get(number), None
        if isinstance(self._solver, KernelSolver):
            solution = self._solver.solve(problem, watch, start)
        else:
            solution, weights = self._solver.solve(problem, watch, start)
        if not solution.converged:
            raise FitError(self._refusal(C, number, solution))
        if self._warm_starts:
            self._previous[number] = solution
        used = (solution.multipliers != 0).nonzero()[0]
        support = Support(ids[used], solution.multipliers[used])
        return _Boundary(support, weights, solution.solver, solution.iterations, solution.certificate)

    def _watch(self, number: int, iterations: int, violation: float) -> None:
        def describe() -> str:
            place = f"{'class' if self._is_rest else 'pair'} {number + 1} of {self._count}, " * (self._count > 1)
            return f"{place}{iterations:,} iterations, KKT violation {violation:.2g}"

        if iterations > self._max_steps:
            raise FitError(f"The SVM was given up after {iterations:,} iterations.")
        self._threads.report(describe)

    def _refusal(self, C: float, number: int, solution: Solution) -> str:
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
            f"The SVM for {first} against {second} did not converge: after {solution.iterations:,} iterations "
            f"the KKT violation is {solution.certificate.violation:.2g} and the duality gap "
            f"{gap(solution.certificate):.2g}. Use --scale standard or a smaller --C."
        )


def default_gamma(vectors: Matrix) -> float:
    """1 / (columns · variance of all the values)."""
    values, cells = stored_values(vectors).ravel(), vectors.shape[0] * vectors.shape[1]
    mean, mean_square = values.sum() / cells, values @ values / cells
    variance = mean_square - mean**2
    if variance < 1e-6 * mean_square:  # The subtraction lost its digits.
        variance = values.var()
    return float(1 / (vectors.shape[1] * variance)) if variance > 1e-100 else 1.0


def _make_solver(task: Task, options: Options, threads: Threads, boundaries: int) -> LinearSolver | KernelSolver:
    memory = options.memory_mb * 2**20 // min(boundaries, threads.count)
    if options.kernel == "linear":
        return LinearSolver(task.vectors, memory, task.links)
    assert task.links is None
    gamma = options.gamma or default_gamma(task.vectors)
    kernel = Kernel(options.kernel, float(gamma), int(options.degree), float(options.coef0))
    # A few pairs cannot keep every core busy to the end, so each also spreads its own work.
    each = threads.count if boundaries < 4 * threads.count else 1
    return KernelSolver(task.vectors, kernel, memory, each, threads.runner(task.size))


def _evidence(boundaries: Sequence[_Boundary]) -> Evidence:
    certificates = [each.certificate for each in boundaries]
    violation = max(certificate.violation for certificate in certificates)
    reason = f"the optimality (KKT) conditions hold to within {KKT_TOLERANCE:g}"
    if violation > KKT_TOLERANCE:
        reason += (
            f" for w, but only to within {violation:.2g} for a w summed from the support vectors, "
            "whose values are so large that the sum loses digits"
        )
    return Evidence(
        solver="; ".join(sorted({each.solver for each in boundaries})),
        converged=True,
        iterations=sum(each.iterations for each in boundaries),
        reason=reason,
        kkt_violation=violation,
        duality_gap=max(gap(certificate) for certificate in certificates),
        primal_objective=sum(certificate.primal for certificate in certificates),
        dual_objective=sum(certificate.dual for certificate in certificates),
    )
