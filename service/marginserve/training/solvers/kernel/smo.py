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
from marginserve.training.solvers.batch import SMO, SMO_THEN_NEWTON, Batch, Watcher
from marginserve.training.solvers.compacting import without_empty_columns
from marginserve.training.solvers.kernel.kernel_rows import (
    Points,
    dot_products,
    make_points,
    subtract_scores,
    subtract_scores_by_blas,
)
from marginserve.training.solvers.kernel.low_rank import factor_kernel
from marginserve.training.solvers.kernel.working_sets import certify, optimise
from marginserve.training.solvers.linear.solver import LinearSolver
from marginserve.training.solvers.problem import KKT_TOLERANCE, Problem
from marginserve.training.solvers.recentring import medians_and_ranges, sparse_origin
from marginserve.training.solvers.rows import Rows, as_rows, squared_norms

WORKING_SET = 2048
WHOLE_SET = 4096  # This many active rows or fewer are one working set.
FIRST_STEPS = 20_000  # The most that a problem takes before its rounding is first looked at.
MAX_ROUNDING = KKT_TOLERANCE / 5
EPSILON = {np.float32: 1e-7, np.float64: 4e-16}

# Runs the jobs, perhaps at the same time.
Runner: TypeAlias = Callable[[Sequence[Callable[[], None]]], Any]


class KernelSolver:
    """Prepares the rows once, for any number of problems on them."""

    def __init__(self, vectors: Matrix, kernel: Kernel, memory: int, status: Any, threads: int, run: Runner) -> None:
        """Each problem may use `memory` bytes, and `threads` threads through `run`."""
        self.kernel, self.memory, self.status, self.threads, self.run = kernel, memory, status, threads, run
        self.whole_set = min(WHOLE_SET, math.isqrt(memory // 24))
        # Only distances are the same from every origin.
        self._rows, self._origin = _rows_and_origin(vectors, may_move=kernel.name == "rbf")
        self._count = count = vectors.shape[0]
        if kernel.name == "rbf":
            self.diagonal, self._sizes = np.ones(count), np.subtract(1.0, self.single.bases, dtype=np.float64)
        else:
            self.diagonal, self._sizes = _polynomial_sizes(self._rows, count, kernel)
        self.first_points = self.single if self._sizes.max() < 1e5 and not self.single.wide.size else self.double
        # All problems share the products of long rows. If those are too many, each problem makes its own.
        is_shared = not self.first_points.full.size or count <= self.whole_set
        self._products = dot_products(self.first_points, slice(None)) if is_shared else None

    @cached_property
    def single(self) -> Points:
        return make_points(self._rows, self._count, self._origin, self.kernel, np.float32)

    @cached_property
    def double(self) -> Points:
        return make_points(self._rows, self._count, self._origin, self.kernel, np.float64)

    def solve(self, batch: Batch, watch: Watcher) -> None:
        """Most small problems end in their first phase, so all take that together."""
        results, points = batch.results, self.first_points
        watch(batch.first_boundary, 0, 2.0)
        if self._products is not None:
            optimise(points, self._products, batch.problems.ids, batch, self.whole_set, KKT_TOLERANCE, FIRST_STEPS)
        is_exact = self.certify(batch, points) <= MAX_ROUNDING
        results["converged"] = is_done = is_exact & (results["violation"] <= KKT_TOLERANCE)
        for number in range(len(results)) if batch.problems.is_hard else (~is_done).nonzero()[0].tolist():
            with np.errstate(over="ignore", invalid="ignore"):  # An impossible hard margin runs off to infinity.
                _Fit(self, batch.only(number), watch).run()
            if not results["converged"][number]:
                return

    def certify(self, batch: Batch, points: Points) -> Floats:
        """Fill in the results. Returns what rounding in these points may have added to each problem's scores."""
        spreads = np.empty(len(batch.results))
        certify(batch, self.diagonal, self._sizes, spreads)
        return EPSILON[points.values.dtype.type] * spreads


def _rows_and_origin(vectors: Matrix, may_move: bool) -> tuple[Rows, Floats]:
    if isinstance(vectors, np.ndarray):
        return as_rows(vectors), medians_and_ranges(vectors)[0] if may_move else np.zeros(vectors.shape[1])
    rows, kept = without_empty_columns(vectors)
    return rows, sparse_origin(rows, len(kept)) if may_move else np.zeros(len(kept))


def _polynomial_sizes(rows: Rows, count: int, kernel: Kernel) -> tuple[Floats, Floats]:
    """Each row's K(x, x), and the size that the rounding of its kernel values is in step with."""
    norms = np.empty(count)
    squared_norms(rows, norms)
    with np.errstate(over="ignore"):
        diagonal = (kernel.gamma * norms + kernel.coef0) ** kernel.degree
    largest = float(diagonal.max())
    if not math.isfinite(largest * largest):
        raise FitError("The polynomial kernel overflows on these values. Use --scale standard.")
    return diagonal, kernel.degree * np.sqrt(diagonal * largest)


class _Fit:
    """The later phases of one problem."""

    def __init__(self, solver: KernelSolver, batch: Batch, watch: Watcher) -> None:
        self._solver, self._batch, self._watch = solver, batch, partial(watch, batch.first_boundary)
        self._problem, self._multipliers, self._residuals = batch.problems, batch.multipliers, batch.residuals
        self._result = batch.results[0]  # A view, which `_certify` keeps up to date.
        self._count, self._steps = len(self._multipliers), int(self._result["iterations"])
        self._points = solver.first_points
        self._patience = 50_000 + 20 * self._count  # The steps after which to try the low-rank way.
        # A dual objective D proves that the margin is at most 1/√(2D). Past this, rounding hides it.
        largest_kernel = float(solver.diagonal[self._problem.ids].max())
        self._max_dual = 1e11 / (largest_kernel or np.inf) if self._problem.is_hard else np.inf

    def run(self) -> None:
        result, solver = self._result, SMO
        max_steps, steps_before = max(20_000_000, 200 * self._count), -1
        rounding = self._check()
        while self._is_unfinished() and steps_before < self._steps < max_steps:
            steps_before = self._steps
            self._phase()
            rounding = self._check()
            if self._steps >= self._patience and self._is_unfinished():
                self._patience *= 4
                if solver == SMO and self._solve_low_rank():
                    solver, rounding = SMO_THEN_NEWTON, self._certify()
                    max_steps = self._steps + 100_000  # Any more would only chase rounding.
        if not rounding <= MAX_ROUNDING:  # The residuals cannot be trusted any further than this.
            result["violation"] = max(result["violation"], rounding)
        result["converged"] = result["violation"] <= KKT_TOLERANCE and result["dual"] <= self._max_dual
        result["solver"], result["iterations"] = solver, self._steps

    def _is_unfinished(self) -> bool:
        return bool(self._result["violation"] > KKT_TOLERANCE and self._result["dual"] <= self._max_dual)

    def _certify(self) -> float:
        return float(self._solver.certify(self._batch, self._points)[0])

    def _check(self) -> float:
        """Certify, in double precision if float32 has become too rough. Returns the rounding."""
        if not (rounding := self._certify()) <= MAX_ROUNDING and self._points.values.dtype == np.float32:
            self._restart_in_double(self._multipliers)
            rounding = self._certify()
            if not self._result["dual"] > 0:  # float32 led it somewhere worse than the start.
                self._restart_in_double(np.zeros(self._count))
                rounding = self._certify()
        return rounding

    def _optimise(self, problem: Problem, multipliers: Floats, residuals: Floats, goal: float, max_steps: int) -> None:
        """These rows are one working set."""
        batch, count = Batch.of_one(0, problem, multipliers, residuals), len(multipliers)
        products = dot_products(self._points, problem.ids)
        optimise(self._points, products, np.arange(count), batch, count, goal, max_steps)
        self._steps += int(batch.results["iterations"][0])

    def _phase(self) -> None:
        problem, multipliers, residuals = self._problem, self._multipliers, self._residuals
        offsets, reach = residuals - self._result["bias"], float(self._result["violation"])
        self._watch(self._steps, reach)
        if self._count <= self._solver.whole_set and not self._steps:
            self._optimise(problem, multipliers, residuals, KKT_TOLERANCE, FIRST_STEPS)
            return
        is_held = np.where(offsets > 0, multipliers == problem.upper, multipliers == problem.lower)
        is_held &= np.abs(offsets) > reach
        active, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        part = problem.part(active)
        part_multipliers, part_residuals = multipliers[active], residuals[active]
        if len(active) <= self._solver.whole_set:
            goal = max(0.9 * KKT_TOLERANCE, reach / 1000)
            self._optimise(part, part_multipliers, part_residuals, goal, 50_000)
        else:
            self._decompose(part, part_multipliers, part_residuals, max(0.9 * KKT_TOLERANCE, reach / 10))
        held_residuals = residuals[held]
        self._subtract(part.ids, part_multipliers - multipliers[active], problem.ids[held], held_residuals)
        multipliers[active], residuals[active], residuals[held] = part_multipliers, part_residuals, held_residuals

    def _decompose(self, part: Problem, multipliers: Floats, residuals: Floats, goal: float) -> None:
        size = min(WORKING_SET, self._solver.whole_set)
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
            self._optimise(working, updated, residuals[chosen], inner_goal, 10 * size)
            self._steps += 1  # So that patience runs out even if no step can be taken.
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
        self._points = self._solver.double
        self._multipliers[:], self._residuals[:] = multipliers, self._problem.signs
        self._subtract(self._problem.ids, multipliers, self._problem.ids, self._residuals)

    def _solve_low_rank(self) -> bool:
        """Tries a rank that costs about what SMO has spent, so a failed try at most doubles the time."""
        affordable = int(3 * math.sqrt(self._steps * min(1, WORKING_SET / self._count)))
        max_rank = min(self._count, affordable, self._solver.memory // (32 * self._count))
        factor, is_complete = factor_kernel(self._solver.double, self._problem.ids, max_rank)
        if is_complete:
            problem = self._problem._replace(ids=np.arange(self._count))
            batch = Batch.of(self._batch.first_boundary, self._batch.starts, problem)
            LinearSolver(factor, self._solver.memory, self._solver.status).solve(batch, self._max_dual)
            is_complete = bool(batch.results["converged"][0]) or problem.is_hard
            if is_complete:
                self._restart_in_double(batch.multipliers)
        return is_complete


def _largest(values: Floats, count: int) -> Mask:
    """Marks the `count` largest values above -inf. NumPy partitions values far quicker than it does their places."""
    least = np.partition(values, -count)[-count]
    is_large: Mask = values > least
    if least > -np.inf:
        is_large[(values == least).nonzero()[0][: count - np.count_nonzero(is_large)]] = True
    return is_large
