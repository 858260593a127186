"""How far rounding can move the scores of a w that is summed from the support vectors.

With a large C and heavy tails the terms βᵢ·xᵢ are huge and nearly cancel. Whoever adds them in another order than
the solver did gets other errors, and the KKT violation that is reported must cover those too.
"""

import math

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.linear.layout import Layout
from marginserve.training.solvers.problem import KKT_TOLERANCE, Problem, Solution
from marginserve.training.solvers.rows import Rows, entries

EPSILON = 1e-16  # Each addition is off by up to this share of the sum so far, and n such errors grow as √n.


def summing_error(layout: Layout, problem: Problem, solution: Solution) -> float:
    certificate, per_unit = solution.certificate, EPSILON * math.sqrt(len(problem.ids))
    # Σ|β| is at most twice the objective, which settles the usual case at no cost.
    if not per_unit * 2 * certificate.primal * layout.largest_norm > KKT_TOLERANCE / 10:
        return 0.0
    offsets = solution.residuals - certificate.bias - problem.softness * solution.multipliers
    return _worst_error(layout.rows, problem, solution.multipliers * per_unit, offsets, np.zeros(layout.width))


@compiled
def _worst_error(rows: Rows, problem: Problem, errors: Floats, offsets: Floats, variances: Floats) -> float:
    for at in range(len(errors)):
        columns, values = entries(rows, problem.ids[at])
        for entry in range(len(values)):
            error = errors[at] * values[entry]
            variances[columns[entry]] += error * error
    worst = 0.0
    for at in range(len(errors)):
        columns, values = entries(rows, problem.ids[at])
        variance = 0.0
        for entry in range(len(values)):
            variance += variances[columns[entry]] * values[entry] * values[entry]
        worst = max(worst, math.sqrt(variance) - abs(offsets[at]))  # A row clear of the margin has that much to spare.
    return worst
