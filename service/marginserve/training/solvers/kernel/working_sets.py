"""Run SMO on problems that are one working set each, and measure how far they have got."""

import math
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.batch import Batch, record, unpack
from marginserve.training.solvers.jit import compiled, without_allocating
from marginserve.training.solvers.kernel.kernel_rows import (
    LineSource,
    Points,
    aligned_lines,
    load_panel,
    new_panel,
    padded,
    self_kernel,
)
from marginserve.training.solvers.kernel.smo_steps import DIAGONAL, DOUBLE_ROUNDING, LINES, SINGLE_ROUNDING, take_steps
from marginserve.training.solvers.problem import measure, snap_to_bounds


@compiled
def optimise(
    points: Points, products: Any, places: Ints, batch: Batch, max_rows: int, goal: float, max_steps: int
) -> None:
    """Work on each problem of at most `max_rows` until its KKT violation is at most `goal`, and count its steps.

    Unless it is empty, `products` has the dot products of the batch's rows, which `places` says where to find.
    """
    rounding = SINGLE_ROUNDING if points.values.itemsize == 4 else DOUBLE_ROUNDING
    for number in range(len(batch.results)):
        problem, multipliers, residuals = unpack(batch, number)
        ids, count = problem.ids, len(problem.ids)
        if count > max_rows:
            continue
        panel, table = new_panel(points, ids, count), aligned_lines(LINES, padded(count), residuals)
        if not len(products):
            load_panel(points, ids, panel)
        for at in range(count):
            panel[0][-1, at] = points.bases[ids[at]]
            looseness = points.degree if points.degree else 1 - points.bases[ids[at]]
            table[DIAGONAL, at] = self_kernel(points, ids[at]) * (1 + rounding * looseness) + problem.softness[at]
        gram = aligned_lines(count, padded(count), points.values)  # Only the lines in use ever take up memory.
        source = LineSource(points, ids, panel, products, places[batch.starts[number] : batch.starts[number + 1]])
        slots = np.zeros(count, np.int64)
        steps = take_steps(problem, multipliers, residuals, table, gram, slots, source, goal, max_steps)
        batch.results[number].iterations += steps


@without_allocating
def certify(batch: Batch, diagonal: Floats, sizes: Floats, spreads: Floats) -> None:
    """Fill in the results, and each problem's `spreads`: what a rounding of 1 in the kernel would add to a score.

    Such errors are independent, and each is in step with its row's entry in `sizes`.
    """
    for number in range(len(batch.results)):
        problem, multipliers, residuals = unpack(batch, number)
        largest = norm_squared = variance = 0.0
        for row in problem.ids:
            largest = max(largest, diagonal[row])
        snap_to_bounds(problem, multipliers, largest)
        for at in range(len(multipliers)):
            norm_squared += multipliers[at] * (problem.signs[at] - residuals[at])
            error = multipliers[at] * sizes[problem.ids[at]]
            variance += error * error
        norm_squared, spreads[number] = max(0.0, norm_squared), math.sqrt(variance)
        record(batch.results[number], measure(problem, multipliers, residuals, norm_squared, norm_squared))
