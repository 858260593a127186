"""How far rounding can move the scores of a w that is summed from the support vectors.

With a large C and heavy tails the terms βᵢ·xᵢ are huge and nearly cancel. Whoever adds them in another order than
the solver did gets other errors, and the KKT violation that is reported must cover those too.
"""

import math

from marginserve.training.solvers.jit import inner, on_demand, without_allocating
from marginserve.training.solvers.linear.layout import Layout, State
from marginserve.training.solvers.problem import KKT_TOLERANCE, Certificate, Problem
from marginserve.training.solvers.rows import entries

EPSILON = 1e-16  # Each addition is off by up to this share of the sum so far, and n such errors grow as √n.


@inner
def summing_error(layout: Layout, problem: Problem, state: State, certificate: Certificate) -> float:
    """It overwrites the state's `combination`."""
    per_unit = EPSILON * math.sqrt(len(problem.ids))
    # Σ|β| is at most twice the objective, which settles the usual case at no cost.
    if not per_unit * 2 * certificate.primal * layout.largest_norm > KKT_TOLERANCE / 10:
        return 0.0
    return _worst_error(layout, problem, state, certificate.bias, per_unit)


@on_demand(returns_like=0.0)
@without_allocating
def _worst_error(layout: Layout, problem: Problem, state: State, bias: float, per_unit: float) -> float:
    count, (multipliers, residuals, _, variances) = len(problem.ids), state
    for column in range(len(variances)):
        variances[column] = 0.0
    for at in range(count):
        columns, values = entries(layout.rows, problem.ids[at])
        for entry in range(len(values)):
            error = per_unit * multipliers[at] * values[entry]
            variances[columns[entry]] += error * error
    worst = 0.0
    for at in range(count):
        columns, values = entries(layout.rows, problem.ids[at])
        variance = 0.0
        for entry in range(len(values)):
            variance += variances[columns[entry]] * values[entry] * values[entry]
        offset = residuals[at] - bias - problem.softness[at] * multipliers[at]
        worst = max(worst, math.sqrt(variance) - abs(offset))  # A row clear of the margin has that much to spare.
    return worst
