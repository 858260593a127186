"""Fit an SVM for each pair of classes."""

import math
from functools import partial

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Floats, Matrix, sparse, stack_rows, stored_values
from marginserve.core.scorers import KernelScorer, LinearScorer, Scorer
from marginserve.core.support import Evidence, Support, Supports
from marginserve.errors import FitError, shorten
from marginserve.options import Options
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.fitting.threads import Threads
from marginserve.training.solvers.linear import LinearSolver
from marginserve.training.solvers.problem import KKT_TOLERANCE, Problem, Solution
from marginserve.training.solvers.smo import KernelSolver


class SvmFitter:
    """Fits any number of values of C on one task, sharing the preparation."""

    def __init__(self, task: Task, options: Options, threads: Threads, warm_starts: bool = False) -> None:
        """With `warm_starts`, C must grow from one fit to the next."""
        self._task, self._threads = task, threads
        self._solver = _make_solver(task, options, threads)
        # One linear problem gains nothing from a thread, and needs one only if it could outlast a Ctrl-C.
        is_lone = len(task.pairs) == 1 and isinstance(self._solver, LinearSolver)
        self._run = threads.runner(task.size // 20 if is_lone else task.size)
        self._previous: dict[int, Solution] | None = {} if warm_starts else None

    def fit(self, C: float) -> Fit:
        task, solver = self._task, self._solver
        jobs = [partial(self._solve_pair, C, number) for number in range(len(task.pairs))]
        supports, weights, solutions = zip(*self._run(jobs), strict=True)
        scorer: Scorer
        if isinstance(solver, KernelSolver):
            scorer = _share_support_vectors(task, solver.kernel, supports)
        else:
            planes = stack_rows(weights).T
            scorer = LinearScorer(planes.copy() if isinstance(planes, np.ndarray) else sparse(planes))
        norms = np.sqrt([solution.certificate.norm_squared for solution in solutions])
        return Fit(
            scorer=scorer,
            bias=np.array([solution.certificate.bias for solution in solutions]),
            weight_norm=norms,
            margin=np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0),
            support=Supports.of(supports),
            evidence=_evidence(solutions),
        )

    def _solve_pair(self, C: float, number: int) -> tuple[Support, "Matrix | None", Solution]:
        task = self._task
        positive, negative = task.pairs[number]
        ids, signs = task.pair_rows(positive, negative)
        is_positive = signs > 0
        lower = np.where(is_positive, 0.0, -C * task.class_weights[negative])
        upper = np.where(is_positive, C * task.class_weights[positive], 0.0)
        problem, watch = Problem(ids, signs, lower, upper), partial(self._watch, number)
        if isinstance(self._solver, KernelSolver) and self._previous is not None:
            solution = self._previous[number] = self._solver.solve(problem, watch, self._previous.get(number))
        else:
            solution = self._solver.solve(problem, watch)
        if not solution.converged:
            raise FitError(_refusal(task, C, isinstance(self._solver, LinearSolver), number, solution))
        used = np.flatnonzero(solution.multipliers)
        support = Support(ids[used], solution.multipliers[used])
        # Only the evidence is kept: over many pairs the full arrays would outgrow the data.
        evidence = Solution(solution.solver, True, solution.iterations, support.multipliers, solution.certificate)
        return support, _compact(task, solution.weights), evidence

    def _watch(self, number: int, iterations: int, violation: float) -> None:
        def describe() -> str:
            pair = f"pair {number + 1} of {len(self._task.pairs)}, " if len(self._task.pairs) > 1 else ""
            return f"{pair}{iterations:,} iterations, KKT violation {violation:.2g}"

        self._threads.report(describe)


def default_gamma(vectors: Matrix) -> float:
    """1 / (columns · variance of all the values)."""
    values, cells = stored_values(vectors).ravel(), vectors.shape[0] * vectors.shape[1]
    mean, mean_square = values.sum() / cells, values @ values / cells
    variance = mean_square - mean**2
    if variance < 1e-6 * mean_square:  # The subtraction lost its digits.
        variance = values.var()
    return float(1 / (vectors.shape[1] * variance)) if variance > 1e-100 else 1.0


def _make_solver(task: Task, options: Options, threads: Threads) -> LinearSolver | KernelSolver:
    if options.kernel == "linear":
        return LinearSolver(task.vectors)
    gamma = options.gamma or default_gamma(task.vectors)
    kernel = Kernel(options.kernel, float(gamma), int(options.degree), float(options.coef0))
    side_by_side = min(len(task.pairs), threads.count)
    # A few pairs cannot keep every core busy to the end, so each also spreads its own work.
    each = threads.count if len(task.pairs) < 4 * threads.count else 1
    memory = options.memory_mb * 2**20 // side_by_side
    return KernelSolver(task.vectors, kernel, memory, each, threads.runner(task.size))


def _compact(task: Task, weights: Floats | None) -> "Matrix | None":
    if weights is None:
        return None
    if len(task.pairs) == 1 or len(weights) < 10_000 or isinstance(task.vectors, np.ndarray):
        return weights[None, :]
    return sparse(weights[None, :])


def _share_support_vectors(task: Task, kernel: Kernel, supports: tuple[Support, ...]) -> KernelScorer:
    rows = np.concatenate([support.rows for support in supports])
    is_used = np.zeros(len(task.labels), dtype=bool)
    is_used[rows] = True
    used = np.flatnonzero(is_used)
    used = used[np.argsort(task.labels[used], kind="stable")]
    place = np.empty(len(task.labels), dtype=np.int64)
    place[used] = np.arange(len(used))
    own = task.labels[rows]
    rival = np.repeat([sum(pair) for pair in task.pairs], [len(support.rows) for support in supports]) - own
    coefficients = np.zeros((len(used), len(task.classes) - 1))
    coefficients[place[rows], rival - (rival > own)] = np.concatenate([each.multipliers for each in supports])
    class_starts = np.searchsorted(task.labels[used], np.arange(len(task.classes) + 1))
    return KernelScorer(kernel, task.vectors[used], class_starts, coefficients)


def _evidence(solutions: tuple[Solution, ...]) -> Evidence:
    certificates = [solution.certificate for solution in solutions]
    return Evidence(
        solver="; ".join(sorted({solution.solver for solution in solutions})),
        converged=True,
        iterations=sum(solution.iterations for solution in solutions),
        reason=f"the optimality (KKT) conditions hold to within {KKT_TOLERANCE:g}",
        kkt_violation=max(certificate.violation for certificate in certificates),
        duality_gap=max(certificate.gap for certificate in certificates),
        primal_objective=sum(certificate.primal for certificate in certificates),
        dual_objective=sum(certificate.dual for certificate in certificates),
    )


def _refusal(task: Task, C: float, is_linear: bool, number: int, solution: Solution) -> str:
    first, second = (shorten(task.classes[label]) for label in task.pairs[number])
    if math.isinf(C):
        boundary = "line" if is_linear else "boundary"
        return (
            f"A hard margin needs separable rows, but no {boundary} was found that separates {first} from "
            f"{second}. Use a soft margin, such as --C 1."
        )
    return (
        f"The SVM for {first} against {second} did not converge: after {solution.iterations:,} iterations "
        f"the KKT violation is {solution.certificate.violation:.2g} and the duality gap "
        f"{solution.certificate.gap:.2g}. Use --scale standard or a smaller --C."
    )
