"""The SVM problem for one pair of classes, and the evidence that a solution is optimal.

    minimise ½‖w‖² + Σ Cᵢ·max(0, 1 - yᵢ·(w·xᵢ + b))

The solvers work with signed multipliers βᵢ = αᵢ·yᵢ, so that w = Σ βᵢ·xᵢ, Σ βᵢ = 0 and
lowerᵢ <= βᵢ <= upperᵢ, and with residuals rᵢ = yᵢ - w·xᵢ. At the optimum, no row whose β can rise
has a larger residual than a row whose β can fall, and b lies between the two groups.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import compiled, inner, larger

KKT_TOLERANCE = 1e-3  # In units of the score. LIBSVM's default measure and value.
GAP_TOLERANCE = 5e-5  # Relative. The linear solvers meet both.

# Solvers call this between rounds with their iterations and KKT violation. It raises to stop them.
Watcher: TypeAlias = Callable[[int, float], None]
# A Certificate as compiled code returns it.
Fields: TypeAlias = tuple[float, float, float, float, float, float, float]


class Problem(NamedTuple):
    ids: Ints  # The rows that take part. The other arrays follow this order.
    signs: Floats
    lower: Floats
    upper: Floats

    def part(self, places: Ints) -> "Problem":
        return Problem(self.ids[places], self.signs[places], self.lower[places], self.upper[places])

    @property
    def is_hard(self) -> bool:
        return bool(np.isinf(self.upper[0] - self.lower[0]))


class Certificate(NamedTuple):
    bias: float
    violation: float
    primal: float
    dual: float
    norm_squared: float
    imbalance: float  # |Σβ| / Σ|β|
    stretch: float  # `primal` is that of w and b times this: 1, or the little more that clears every row.

    @property
    def gap(self) -> float:
        return max(0.0, 1 - self.dual / self.primal) if self.primal > 0 else 1.0

    @property
    def excess(self) -> float:
        """How many times over the linear solvers' tolerances this is."""
        return max(self.gap / GAP_TOLERANCE, self.violation / KKT_TOLERANCE, self.imbalance / 1e-9)

    @property
    def is_optimal(self) -> bool:
        return self.excess <= 1 and math.isfinite(self.dual)


@dataclass(frozen=True, eq=False)
class Solution:
    solver: str
    converged: bool
    iterations: int
    multipliers: Floats
    certificate: Certificate
    weights: Floats | None = None  # From the linear solvers.
    residuals: Floats | None = None  # From SMO, which can start its next problem from them.


@compiled
def measure(
    problem: Problem, multipliers: Floats, residuals: Floats, norm_squared: float, dual_norm_squared: float
) -> Fields:
    """The fields of a Certificate, given ‖w‖² and ‖Σ βᵢ·xᵢ‖², which agree at the optimum."""
    _, signs, lower, upper = problem
    count = len(signs)
    total = balance = 0.0
    for at in range(count):
        total += abs(multipliers[at])
        balance += multipliers[at]
    slack = 1e-9 * total / count  # A multiplier this near a bound is on it, but for rounding.
    highest, lowest, free_sum, free_count = -np.inf, np.inf, 0.0, 0
    for at in range(count):
        can_rise, can_fall = multipliers[at] < upper[at] - slack, multipliers[at] > lower[at] + slack
        highest = larger(highest, residuals[at] if can_rise else -np.inf)
        lowest = -larger(-lowest, -residuals[at] if can_fall else -np.inf)
        free_sum += residuals[at] if can_rise & can_fall else 0.0
        free_count += can_rise & can_fall
    bias = free_sum / free_count if free_count else (highest + lowest) / 2
    loss = worst = fullest = 0.0
    for at in range(count):
        shortfall, cost = signs[at] * (residuals[at] - bias), upper[at] - lower[at]
        loss += cost * shortfall if shortfall > 0 else 0.0
        worst, fullest = larger(worst, shortfall), larger(fullest, abs(multipliers[at]) / cost)
    primal, stretch = norm_squared / 2 + loss, 1.0
    # A huge or infinite C turns a shortfall of mere rounding into a large loss. A longer w has none.
    clearing = 1 / (1 - worst - 1e-13)
    if clearing > 0 and fullest * clearing < 1 and norm_squared / 2 * clearing**2 < primal:
        primal, stretch = norm_squared / 2 * clearing**2, clearing
    dual, imbalance = total - dual_norm_squared / 2, abs(balance) / total if total else 0.0
    # Where the optimum is w = 0, what is left of it is rounding, and distances measured by it would be absurd.
    if norm_squared < 1e-14 * total and _score_range(signs, residuals) < 1e-6:
        norm_squared = 0.0
    return bias, larger(highest - lowest, 0.0), primal, dual, norm_squared, imbalance, stretch


@inner
def _score_range(signs: Floats, residuals: Floats) -> float:
    highest, lowest = -np.inf, np.inf
    for at in range(len(signs)):
        highest, lowest = max(highest, signs[at] - residuals[at]), min(lowest, signs[at] - residuals[at])
    return highest - lowest
