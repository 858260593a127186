"""Give each problem of a batch to the methods that should cost least. One that gives up hands its multipliers on."""

from typing import Any, NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.batch import COORDINATE_DESCENT, NEWTON, SMO, Batch, record, unpack
from marginserve.training.solvers.jit import allocating, compiled, inner
from marginserve.training.solvers.linear import coordinate_descent, newton, smo
from marginserve.training.solvers.linear.layout import UNSOLVED, Layout, State, certify, narrowed
from marginserve.training.solvers.linear.links import make_plain
from marginserve.training.solvers.linear.products import row_products
from marginserve.training.solvers.linear.rounding import summing_error
from marginserve.training.solvers.linear.work import estimate, estimate_from
from marginserve.training.solvers.problem import Certificate, Problem, stretched_violation


class Weights(NamedTuple):
    """Each problem's w, laid end to end, without its zeros."""

    sizes: Ints
    columns: Ints
    values: Floats


@compiled
def solve_batch(
    whole: Layout, origin: Floats, batch: Batch, should_narrow: bool, memory: int, max_dual: float, status: Any,
    weights: Weights,
) -> int:  # fmt: skip
    """Returns the weights written. It stops after a problem that does not converge."""
    end = 0
    for number in range(len(batch.results)):
        status[0].boundary = batch.first_boundary + number
        (ids, signs, lower, upper, softness), multipliers, residuals = unpack(batch, number)
        layout, kept, result = whole, ids[:0], batch.results[number]
        if should_narrow:
            layout, ids, kept = narrowed(whole, ids)
        problem, size = Problem(ids, signs, lower, upper, softness), len(layout.links) + 1
        state = State(multipliers, residuals, np.zeros(size), np.zeros(size))
        certificate = _solve(layout, problem, state, memory, max_dual, status[0], result)
        record(result, certificate)
        if not result.converged:
            break
        result.violation = max(stretched_violation(certificate), summing_error(layout, problem, state, certificate))
        if layout.is_linked:
            make_plain(layout.links, state.plane)
        weights.sizes[number] = _hand_over(state, certificate.stretch, kept, origin, weights, end, result)
        end += weights.sizes[number]
    return end


@allocating
def _solve(
    layout: Layout, problem: Problem, state: State, memory: int, max_dual: float, status: Any, result: Any
) -> Certificate:
    count, products = len(problem.ids), np.empty((0, 0))
    work = estimate(layout, count, count, problem.softness[0] > 0, memory)
    converged, iterations, certificate = False, 0, UNSOLVED
    if _is_started(state.multipliers):  # From the fit with a smaller C.
        state.plane[-1] = certify(layout, problem, state, True).bias
    if work.tries_descent:
        result.solver, passes = COORDINATE_DESCENT, work.descent_passes
        converged, iterations, certificate = coordinate_descent.solve(
            layout, problem, state, passes, memory, max_dual, status
        )
        work = estimate_from(layout, problem, state.multipliers, memory)
    if work.smo_steps and not converged and certificate.dual < max_dual:
        result.solver, products = SMO, row_products(layout.rows, problem.ids, work)
        converged, iterations, certificate = smo.solve(layout, problem, state, products, work.smo_steps, status)
    if not iterations or (not converged and certificate.dual < max_dual):
        result.solver = NEWTON
        converged, iterations, certificate = newton.solve(layout, problem, state, work, products, max_dual, status)
    result.converged, result.iterations = converged, iterations
    return certificate


@inner
def _is_started(multipliers: Floats) -> bool:
    used = 0
    for multiplier in multipliers:
        used += multiplier != 0
    return used > 0


@inner
def _hand_over(
    state: State, stretch: float, kept: Ints, origin: Floats, weights: Weights, start: int, result: Any
) -> int:
    """Stretch the answer, move it back from the origin, and add w to `weights` from `start`. Returns its size there.

    The plane is over the columns `kept` or, if that is empty, over all.
    """
    end, shift = start, 0.0
    for at in range(len(state.plane) - 1):
        column, weight = kept[at] if len(kept) else at, state.plane[at]
        weights.columns[end], weights.values[end] = column, weight * stretch
        shift += weight * origin[column]
        end += weight != 0
    for at in range(len(state.multipliers)):
        state.multipliers[at] *= stretch
    result.bias, result.norm_squared = (result.bias - shift) * stretch, result.norm_squared * stretch * stretch
    return end - start
