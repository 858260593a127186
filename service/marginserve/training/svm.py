"""Fit an SVM for each pair of classes, and assemble the model."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Floats, Matrix, sparse, stored_values
from marginserve.core.model import Evidence, Model, Support
from marginserve.core.scorers import KernelScorer, LinearScorer, Scorer
from marginserve.errors import FitError, shorten
from marginserve.training.options import Options
from marginserve.training.solvers.linear import LinearSolver
from marginserve.training.solvers.problem import KKT_TOLERANCE, Problem, Solution
from marginserve.training.solvers.smo import KernelSolver
from marginserve.training.task import Task
from marginserve.training.workers import Workers

# A w that moves no score by this much is rounding, and is called 0.
NEGLIGIBLE_SCORE = 1e-9


def fit_svm(task: Task, options: Options, workers: Workers) -> Model:
    solver = _make_solver(task, options, workers)
    jobs = [partial(_solve_pair, task, options, solver, workers, number) for number in range(len(task.pairs))]
    supports, weights, solutions = zip(*workers.runner(task.size)(jobs), strict=True)
    scorer: Scorer
    if isinstance(solver, KernelSolver):
        scorer = _share_support_vectors(task, solver.kernel, supports)
    else:
        scorer = LinearScorer(_stack(weights))
    norms = np.sqrt([solution.certificate.norm_squared for solution in solutions])
    return Model(
        algorithm="svm",
        classes=task.classes,
        preprocessor=task.preprocessor,
        scorer=scorer,
        bias=np.array([solution.certificate.bias for solution in solutions]),
        weight_norm=norms,
        margin=np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0),
        support=supports,
        evidence=_evidence(solutions),
    )


def default_gamma(vectors: Matrix) -> float:
    """1 / (columns · variance of all the values)."""
    values, cells = stored_values(vectors).ravel(), vectors.shape[0] * vectors.shape[1]
    mean, mean_square = values.sum() / cells, values @ values / cells
    variance = mean_square - mean**2
    if variance < 1e-6 * mean_square:  # The subtraction lost its digits.
        variance = values.var()
    return float(1 / (vectors.shape[1] * variance)) if variance > 1e-100 else 1.0


def _make_solver(task: Task, options: Options, workers: Workers) -> LinearSolver | KernelSolver:
    if options.kernel == "linear":
        return LinearSolver(task.vectors)
    gamma = options.gamma or default_gamma(task.vectors)
    kernel = Kernel(options.kernel, float(gamma), int(options.degree), float(options.coef0))
    side_by_side = min(len(task.pairs), workers.threads)
    # A few pairs cannot keep every core busy to the end, so each also spreads its own work.
    threads = workers.threads if len(task.pairs) < 4 * workers.threads else 1
    memory = options.memory_mb * 2**20 // side_by_side
    return KernelSolver(task.vectors, kernel, memory, threads, workers.runner(task.size))


def _solve_pair(
    task: Task, options: Options, solver: LinearSolver | KernelSolver, workers: Workers, number: int
) -> tuple[Support, "Matrix | None", Solution]:
    positive, negative = task.pairs[number]
    ids, signs = task.pair_rows(positive, negative)
    costs, is_positive = options.C * task.class_weights, signs > 0
    lower, upper = np.where(is_positive, 0.0, -costs[negative]), np.where(is_positive, costs[positive], 0.0)

    def watch(iterations: int, violation: float) -> None:
        pair = f"pair {number + 1} of {len(task.pairs)}, " if len(task.pairs) > 1 else ""
        workers.report(lambda: f"{pair}{iterations:,} iterations, KKT violation {violation:.2g}")

    solution = solver.solve(Problem(ids, signs, lower, upper), watch)
    if not solution.converged:
        raise FitError(_refusal(task, options, number, solution))
    used = np.flatnonzero(solution.multipliers)
    support, weights = Support(ids[used], solution.multipliers[used]), _compact(task, solution.weights)
    # Only the evidence is kept: over many pairs the full arrays would outgrow the data.
    return support, weights, replace(solution, multipliers=support.multipliers, weights=None)


def _compact(task: Task, weights: Floats | None) -> "Matrix | None":
    if weights is None:
        return None
    if len(task.pairs) == 1 or len(weights) < 10_000 or isinstance(task.vectors, np.ndarray):
        return weights[:, None]
    return sparse(weights[None, :])


def _stack(weights: tuple[Matrix, ...]) -> Matrix:
    if isinstance(weights[0], np.ndarray):
        return np.hstack(weights)  # type: ignore[arg-type]
    from scipy.sparse import vstack

    return sparse(vstack(weights).T)  # type: ignore[type-var]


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


def _refusal(task: Task, options: Options, number: int, solution: Solution) -> str:
    first, second = (shorten(task.classes[label]) for label in task.pairs[number])
    if math.isinf(options.C):
        boundary = "line" if options.kernel == "linear" else f"{options.kernel} boundary"
        return (
            f"A hard margin needs separable rows, but no {boundary} was found that separates {first} from "
            f"{second}. Use a soft margin, such as --C 1."
        )
    return (
        f"The SVM for {first} against {second} did not converge: after {solution.iterations:,} iterations "
        f"the KKT violation is {solution.certificate.violation:.2g} and the duality gap "
        f"{solution.certificate.gap:.2g}. Use --scale standard or a smaller --C."
    )
