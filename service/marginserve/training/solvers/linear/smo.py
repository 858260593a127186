"""Linear SVM by SMO on the rows' products. A step costs nothing for each column, which suits few long rows."""

import math
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import compiled, on_demand
from marginserve.training.solvers.kernel.smo_steps import DIAGONAL, DOUBLE_ROUNDING, LINES, take_steps
from marginserve.training.solvers.linear.cholesky import new_matrix
from marginserve.training.solvers.linear.layout import UNSOLVED, Layout, State, certify
from marginserve.training.solvers.problem import GAP_TOLERANCE, Certificate, Problem, excess

ROUND_STEPS = 10  # For each row.


@on_demand(returns_like=(False, 0, UNSOLVED))
@compiled
def solve(
    layout: Layout, problem: Problem, state: State, products: Floats, max_steps: int, status: Any
) -> tuple[bool, int, Certificate]:
    """Returns whether it converged, the steps, and the certificate. It gives up once its pace is too slow."""
    count = len(problem.ids)
    table, slots = new_matrix(LINES, products.shape[1]), np.empty(count, np.int64)
    for row in range(count):
        slots[row], table[DIAGONAL, row] = row + 1, products[row, row] * (1 + DOUBLE_ROUNDING) + problem.softness[row]
        for column in range(row):
            products[column, row] = products[row, column]
    goal, steps, before = GAP_TOLERANCE, 0, np.inf
    while True:
        allowed = min(ROUND_STEPS * count, max_steps - steps)
        taken = take_steps(problem, state.multipliers, state.residuals, table, products, slots, None, goal, allowed)
        certificate = certify(layout, problem, state, True)
        state.plane[-1], over, steps = certificate.bias, excess(certificate), steps + taken + 1
        is_slow = taken == allowed and not math.log(over) * taken < math.log(before / over) * (max_steps - steps)
        if over <= 1 or is_slow or steps >= max_steps or not goal > 1e-12 or status.is_stopped:
            return over <= 1, steps, certificate
        status.iterations, status.violation, before = steps, certificate.violation, over
        if taken < allowed:  # The goal was met, but the duality gap needs a tighter one.
            goal *= 0.3 / over
