"""The SVM problem for one boundary, and the evidence that a solution is optimal.

    minimise ½‖w‖² + Σ Cᵢ·max(0, 1 - yᵢ·(w·xᵢ + b)),   or the same with each max(...) squared

The solvers work with signed multipliers βᵢ = αᵢ·yᵢ, so that w = Σ βᵢ·xᵢ, Σ βᵢ = 0 and
lowerᵢ <= βᵢ <= upperᵢ, and with residuals rᵢ = yᵢ - w·xᵢ. A row's pull is rᵢ - softnessᵢ·βᵢ. At the optimum,
no row whose β can rise has a larger pull than a row whose β can fall, and b lies between the two groups.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import compiled, larger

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
    softness: Floats  # What the dual adds to the kernel's diagonal: 1/(2Cᵢ) for the squared loss, else 0.

    @classmethod
    def of(cls, ids: Ints, signs: Floats, costs: Floats, is_squared: bool) -> Self:
        """`costs` are the Cᵢ, all above 0."""
        bounds = signs * (np.inf if is_squared else costs)
        softness = 0.5 / costs if is_squared else np.zeros(len(ids))
        return cls(ids, signs, np.minimum(bounds, 0.0), np.maximum(bounds, 0.0), softness)

    def part(self, places: Ints) -> "Problem":
        return Problem(*(field[places] for field in self))  # type: ignore[arg-type]

    @property
    def is_squared(self) -> bool:
        return bool(self.softness[0] > 0)

    @property
    def is_hard(self) -> bool:
        return not self.is_squared and math.isinf(self.upper[0] - self.lower[0])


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
    def stretched_violation(self) -> float:
        """The most that the violation can be once w, b and the multipliers are stretched."""
        return self.violation * self.stretch + 2 * abs(self.stretch - 1)

    @property
    def excess(self) -> float:
        """How many times over the linear solvers' tolerances this is."""
        return max(self.gap / GAP_TOLERANCE, self.stretched_violation / KKT_TOLERANCE, self.imbalance / 1e-9)

    @property
    def is_optimal(self) -> bool:
        return self.excess <= 1 and math.isfinite(self.dual)


@dataclass(frozen=True, eq=False)
class Solution:
    """With `residuals` and `plane`, a problem with a larger C can start from here."""

    solver: str
    converged: bool
    iterations: int
    multipliers: Floats
    certificate: Certificate
    residuals: Floats
    plane: Floats | None = None  # From the linear solvers: w in their own columns, followed by b.


@compiled
def snap_to_bounds(problem: Problem, multipliers: Floats, largest_kernel: float) -> None:
    """Put on its bound each multiplier that misses it by rounding, provided that no score would notice."""
    total = 0.0
    for at in range(len(multipliers)):
        total += abs(multipliers[at])
    slack = min(1e-9 * total / len(multipliers), 1e-8 / largest_kernel)
    for at in range(len(multipliers)):
        value, lower, upper = multipliers[at], problem.lower[at], problem.upper[at]
        nearest = lower if value - lower < upper - value else upper
        multipliers[at] = nearest if abs(value - nearest) < slack and not problem.softness[at] else value


@compiled
def measure(
    problem: Problem, multipliers: Floats, residuals: Floats, norm_squared: float, dual_norm_squared: float
) -> Fields:
    """The fields of a Certificate, given ‖w‖² and ‖Σ βᵢ·xᵢ‖², which agree at the optimum."""
    _, signs, lower, upper, softness = problem
    total = balance = softening = free_sum = 0.0
    highest, lowest, free_count = -np.inf, np.inf, 0
    for at in range(len(signs)):
        multiplier = multipliers[at]
        total += abs(multiplier)
        balance += multiplier
        softening += softness[at] * multiplier * multiplier
        pull = residuals[at] - softness[at] * multiplier
        can_rise, can_fall = multiplier < upper[at], multiplier > lower[at]
        highest = larger(highest, pull if can_rise else -np.inf)
        lowest = -larger(-lowest, -pull if can_fall else -np.inf)
        free_sum += pull if can_rise & can_fall else 0.0
        free_count += can_rise & can_fall
    bias = free_sum / free_count if free_count else (highest + lowest) / 2
    loss = worst = fullest = score_range = 0.0
    for at in range(len(signs)):
        shortfall, bound = signs[at] * (residuals[at] - bias), upper[at] - lower[at]
        cost = shortfall / (2 * softness[at]) if softness[at] else bound
        loss += cost * shortfall if shortfall > 0 else 0.0
        worst, fullest = larger(worst, shortfall), larger(fullest, abs(multipliers[at]) / bound)
        score_range = larger(score_range, abs(signs[at] - residuals[at] - signs[0] + residuals[0]))
    primal, stretch = norm_squared / 2 + loss, 1.0
    # A huge or infinite C turns a shortfall of mere rounding into a large loss. A longer w has none.
    clearing = 1 / (1 - worst - 1e-13)
    if clearing > 0 and fullest * clearing < 1 and norm_squared / 2 * clearing * clearing < primal:
        primal, stretch = norm_squared / 2 * clearing * clearing, clearing
    dual, imbalance = total - (dual_norm_squared + softening) / 2, abs(balance) / total if total else 0.0
    # Where the optimum is w = 0, what is left of it is rounding, and distances measured by it would be absurd.
    if norm_squared < 1e-14 * total and score_range < 1e-6:
        norm_squared = 0.0
    return bias, larger(highest - lowest, 0.0), primal, dual, norm_squared, imbalance, stretch
