"""Kernel SVM by SMO on the dual, a working set at a time.

    maximise Σ βᵢ·yᵢ - ½·ΣΣ βᵢ·βⱼ·K(xᵢ, xⱼ) - ½·Σ softnessᵢ·βᵢ²
    subject to  Σ βᵢ = 0,  lowerᵢ <= βᵢ <= upperᵢ

A phase cuts the KKT violation tenfold. It works on the active rows, those not pressed firmly against a
bound, and brings the others up to date once at its end. The only kernel values ever kept are those within
the working set. They are float32 for as long as its rounding stays well under the tolerance.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Floats, Ints, Mask, Matrix
from marginserve.errors import FitError
from marginserve.training.solvers.compacting import without_empty_columns
from marginserve.training.solvers.kernel.kernel_rows import (
    Points,
    make_points,
    subtract_scores,
    subtract_scores_by_blas,
)
from marginserve.training.solvers.kernel.low_rank import factor_kernel
from marginserve.training.solvers.kernel.smo_steps import optimise
from marginserve.training.solvers.linear.solver import LinearSolver
from marginserve.training.solvers.problem import (
    KKT_TOLERANCE,
    Certificate,
    Problem,
    Solution,
    Watcher,
    measure,
    snap_to_bounds,
)
from marginserve.training.solvers.recentring import recentred_sparse, typical_row
from marginserve.training.solvers.rows import squared_norms

WORKING_SET = 2048
WHOLE_SET = 4096  # This many active rows or fewer are one working set.
MAX_ROUNDING = KKT_TOLERANCE / 5

# Runs the jobs, perhaps at the same time.
Runner: TypeAlias = Callable[[Sequence[Callable[[], None]]], Any]


class KernelSolver:
    """Prepares the rows once, for any number of problems on them."""

    def __init__(self, vectors: Matrix, kernel: Kernel, memory: int, threads: int, run: Runner) -> None:
        """Each problem may use `memory` bytes, and `threads` threads through `run`."""
        self.kernel, self.memory, self.threads, self.run = kernel, memory, threads, run
        if not isinstance(vectors, np.ndarray):
            vectors = without_empty_columns(vectors)[0]
        # Only distances are the same from every origin.
        origin = typical_row(vectors)[0] if kernel.name == "rbf" else np.zeros(vectors.shape[1])
        self._rows, self._width = recentred_sparse(vectors, origin), vectors.shape[1]
        with np.errstate(over="ignore"):
            if kernel.name == "rbf":
                self.diagonal = np.ones(vectors.shape[0])
                self._rounding = 1 - self.single.bases
            else:
                norms = np.empty(vectors.shape[0])
                squared_norms(self._rows, norms)
                self.diagonal = (kernel.gamma * norms + kernel.coef0) ** kernel.degree
                self._rounding = kernel.degree * np.sqrt(self.diagonal * self.diagonal.max())
        if not np.isfinite(self.diagonal.max() * self.diagonal.max() if kernel.name == "poly" else 0):
            raise FitError("The polynomial kernel overflows on these values. Use --scale standard.")
        self.single_is_safe = self._rounding.max() < 1e5 and not self.single.wide.size

    @cached_property
    def single(self) -> Points:
        return make_points(self._rows, self._width, self.kernel, np.float32)

    @cached_property
    def double(self) -> Points:
        return make_points(self._rows, self._width, self.kernel, np.float64)

    def rounding_error(self, ids: Ints, multipliers: Floats, is_single: bool) -> float:
        """What rounding may have added to a score: independent errors, each in step with its row's size."""
        errors = multipliers * self._rounding[ids]
        return (1e-7 if is_single else 4e-16) * math.sqrt(errors @ errors)

    def solve(self, problem: Problem, watch: Watcher, start: Solution | None = None) -> Solution:
        """`start` solves the same problem with a smaller C."""
        fit = _Fit(self, problem, watch)
        with np.errstate(over="ignore", invalid="ignore"):  # An impossible hard margin runs off to infinity.
            return fit.run(fit.start_from(start) if start else Certificate(0.0, 2.0, np.inf, 0.0, 0.0, 0.0, 1.0))


class _Fit:
    def __init__(self, solver: KernelSolver, problem: Problem, watch: Watcher) -> None:
        self._solver, self._problem, self._watch = solver, problem, watch
        self._count = len(problem.ids)
        self._is_single = solver.single_is_safe
        self._points = solver.single if self._is_single else solver.double
        self._multipliers, self._residuals = np.zeros(self._count), problem.signs.copy()
        self._steps = 0
        self._whole_set = min(WHOLE_SET, math.isqrt(solver.memory // 24))
        self._patience = 50_000 + 20 * self._count  # The steps after which to try the low-rank way.
        # A dual objective D proves that the margin is at most 1/√(2D). Past this, rounding hides it.
        self._largest_kernel = float(solver.diagonal[problem.ids].max())
        self._max_dual = 1e11 / (self._largest_kernel or np.inf) if problem.is_hard else np.inf

    def start_from(self, start: Solution) -> Certificate:
        self._multipliers, self._residuals = start.multipliers.copy(), start.residuals.copy()
        if self._is_single and self._is_too_rough():
            self._is_single, self._points = False, self._solver.double
        return self._certify()

    def run(self, certificate: Certificate) -> Solution:
        problem, name = self._problem, "SMO"
        max_steps, steps_before = max(20_000_000, 200 * self._count), -1
        while certificate.violation > KKT_TOLERANCE and steps_before < self._steps < max_steps:
            steps_before = self._steps
            self._phase(certificate)
            if self._is_single and self._is_too_rough():
                self._restart_in_double(self._multipliers)
                if not self._certify().dual > 0:  # float32 led it somewhere worse than the start.
                    self._restart_in_double(np.zeros(self._count))
            certificate = self._certify()
            if not certificate.dual <= self._max_dual:
                break
            if self._steps >= self._patience and certificate.violation > KKT_TOLERANCE:
                self._patience *= 4
                if name == "SMO" and self._solve_low_rank():
                    name, certificate = "SMO, then Newton", self._certify()
                    max_steps = self._steps + 100_000  # Any more would only chase rounding.
        if self._is_too_rough():  # The residuals cannot be trusted any further than this.
            error = self._solver.rounding_error(problem.ids, self._multipliers, False)
            certificate = certificate._replace(violation=max(certificate.violation, error))
        converged = certificate.violation <= KKT_TOLERANCE and certificate.dual <= self._max_dual
        return Solution(name, converged, self._steps, self._multipliers, certificate, self._residuals)

    def _is_too_rough(self) -> bool:
        return not self._solver.rounding_error(self._problem.ids, self._multipliers, self._is_single) <= MAX_ROUNDING

    def _certify(self) -> Certificate:
        snap_to_bounds(self._problem, self._multipliers, self._largest_kernel)
        norm_squared = max(0.0, float(self._multipliers @ (self._problem.signs - self._residuals)))
        fields = measure(self._problem, self._multipliers, self._residuals, norm_squared, norm_squared)
        return Certificate(*fields)

    def _phase(self, certificate: Certificate) -> None:
        problem, multipliers, residuals = self._problem, self._multipliers, self._residuals
        self._watch(self._steps, certificate.violation)
        if self._count <= self._whole_set and not self._steps:
            self._steps += optimise(self._points, problem, multipliers, residuals, KKT_TOLERANCE, 20_000)
            return
        offsets, reach = residuals - certificate.bias, certificate.violation
        is_held = np.where(offsets > 0, multipliers == problem.upper, multipliers == problem.lower)
        is_held &= np.abs(offsets) > reach
        active, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        part = problem.part(active)
        part_multipliers, part_residuals = multipliers[active], residuals[active]
        if len(active) <= self._whole_set:
            goal = max(0.9 * KKT_TOLERANCE, reach / 1000)
            self._steps += optimise(self._points, part, part_multipliers, part_residuals, goal, 50_000)
        else:
            self._decompose(part, part_multipliers, part_residuals, max(0.9 * KKT_TOLERANCE, reach / 10))
        held_residuals = residuals[held]
        self._subtract(part.ids, part_multipliers - multipliers[active], problem.ids[held], held_residuals)
        multipliers[active], residuals[active], residuals[held] = part_multipliers, part_residuals, held_residuals

    def _decompose(self, part: Problem, multipliers: Floats, residuals: Floats, goal: float) -> None:
        size = min(WORKING_SET, self._whole_set)
        chosen = np.empty(0, dtype=np.int64)
        while self._steps < self._patience:
            pulls = residuals - part.softness * multipliers if part.is_squared else residuals
            rising = np.where(multipliers < part.upper, pulls, -np.inf)
            falling = np.where(multipliers > part.lower, -pulls, -np.inf)
            violation = float(rising.max() + falling.max())
            if not violation > goal:
                return
            self._watch(self._steps, violation)
            # Rows that were just freed stay for the next set, or successive sets would undo each other.
            kept = chosen[np.isfinite(rising[chosen] + falling[chosen])][-size // 2 :]
            rising[kept] = falling[kept] = -np.inf
            half = (size - len(kept)) // 2
            is_picked = _largest(rising, half) | _largest(falling, half)
            chosen = np.concatenate([kept, is_picked.nonzero()[0]])
            working = part.part(chosen)
            updated, inner_goal = multipliers[chosen], max(violation / 10, goal / 2)
            self._steps += 1 + optimise(self._points, working, updated, residuals[chosen], inner_goal, 10 * size)
            self._subtract(working.ids, updated - multipliers[chosen], part.ids, residuals)
            multipliers[chosen] = updated

    def _subtract(self, sources: Ints, changes: Floats, targets: Ints, residuals: Floats) -> None:
        """Take the effect of changed multipliers off the targets' residuals."""
        moved = np.flatnonzero(changes)
        if not (len(moved) and len(targets)):
            return
        by_blas = self._points.full.size > 0  # It has threads of its own.
        subtract = subtract_scores_by_blas if by_blas else subtract_scores
        update = partial(subtract, self._points, sources[moved], changes[moved])
        if by_blas or self._solver.threads == 1 or len(moved) * len(targets) < 200_000:
            update(targets, residuals)
        else:
            step = len(targets) // self._solver.threads + 1
            spans = [slice(start, start + step) for start in range(0, len(targets), step)]
            self._solver.run([partial(update, targets[span], residuals[span]) for span in spans])

    def _restart_in_double(self, multipliers: Floats) -> None:
        self._is_single, self._points = False, self._solver.double
        self._multipliers, self._residuals = multipliers, self._problem.signs.copy()
        self._subtract(self._problem.ids, multipliers, self._problem.ids, self._residuals)

    def _solve_low_rank(self) -> bool:
        """Tries a rank that costs about what SMO has spent, so a failed try at most doubles the time."""
        affordable = int(3 * math.sqrt(self._steps * min(1, WORKING_SET / self._count)))
        max_rank = min(self._count, affordable, self._solver.memory // (32 * self._count))
        factor, is_complete = factor_kernel(self._solver.double, self._problem.ids, max_rank)
        if is_complete:
            problem = self._problem._replace(ids=np.arange(self._count))
            solution = LinearSolver(factor, self._solver.memory).solve(problem, self._watch, None, self._max_dual)[0]
            is_complete = solution.converged or problem.is_hard
            if is_complete:
                self._restart_in_double(solution.multipliers)
        return is_complete


def _largest(values: Floats, count: int) -> Mask:
    """Marks the `count` largest values above -inf. NumPy partitions values far quicker than it does their places."""
    least = np.partition(values, -count)[-count]
    is_large: Mask = values > least
    if least > -np.inf:
        is_large[(values == least).nonzero()[0][: count - np.count_nonzero(is_large)]] = True
    return is_large
