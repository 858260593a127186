"""The SVM problem for one boundary, and the evidence that a solution is optimal.

    minimise ½‖w‖² + Σ Cᵢ·max(0, 1 - yᵢ·(w·xᵢ + b)),   or the same with each max(...) squared

The solvers work with signed multipliers βᵢ = αᵢ·yᵢ, so that w = Σ βᵢ·xᵢ, Σ βᵢ = 0 and
lowerᵢ <= βᵢ <= upperᵢ, and with residuals rᵢ = yᵢ - w·xᵢ. A row's pull is rᵢ - softnessᵢ·βᵢ. At the optimum,
no row whose β can rise has a larger pull than a row whose β can fall, and b lies between the two groups.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import inlined, inner, larger

KKT_TOLERANCE = 1e-3  # In units of the score. LIBSVM's default measure and value.
GAP_TOLERANCE = 5e-5  # Relative. The linear solvers meet both.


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

    def part(self, places: Ints | slice) -> "Problem":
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


@inlined
def gap(certificate: Certificate) -> float:
    """The duality gap, relative to the primal objective."""
    return max(0.0, 1 - certificate.dual / certificate.primal) if certificate.primal > 0 else 1.0


@inlined
def stretched_violation(certificate: Certificate) -> float:
    """The most that the violation can be once w, b and the multipliers are stretched."""
    return certificate.violation * certificate.stretch + 2 * abs(certificate.stretch - 1)


@inner
def excess(certificate: Certificate) -> float:
    """How many times over the linear solvers' tolerances it is. At most 1 is optimal."""
    if not math.isfinite(certificate.dual):
        return math.inf
    worst = max(gap(certificate) / GAP_TOLERANCE, stretched_violation(certificate) / KKT_TOLERANCE)
    return max(worst, certificate.imbalance / 1e-9)


@inner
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


@inner
def measure(
    problem: Problem, multipliers: Floats, residuals: Floats, norm_squared: float, dual_norm_squared: float
) -> Certificate:
    """Given ‖w‖² and ‖Σ βᵢ·xᵢ‖², which agree at the optimum."""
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
    loss, worst, is_squared = 0.0, 0.0, softness[0] > 0
    for at in range(len(signs)):
        shortfall = signs[at] * (residuals[at] - bias)
        cost = shortfall / (2 * softness[at]) if is_squared else upper[at] - lower[at]
        loss += cost * shortfall if shortfall > 0 else 0.0
        worst = larger(worst, shortfall)
    primal, stretch = norm_squared / 2 + loss, 1.0
    # A huge or infinite C turns a shortfall of mere rounding into a large loss. A longer w has none.
    clearing = 1 / (1 - worst - 1e-13)
    stretched = norm_squared / 2 * clearing * clearing
    if clearing > 0 and stretched < primal and _has_room(problem, multipliers, clearing):
        primal, stretch = stretched, clearing
    dual, imbalance = total - (dual_norm_squared + softening) / 2, abs(balance) / total if total else 0.0
    # Where the optimum is w = 0, what is left of it is rounding, and distances measured by it would be absurd.
    if norm_squared < 1e-14 * total and _scores_are_alike(signs, residuals):
        norm_squared = 0.0
    return Certificate(bias, larger(highest - lowest, 0.0), primal, dual, norm_squared, imbalance, stretch)


@inlined
def _has_room(problem: Problem, multipliers: Floats, stretch: float) -> bool:
    beyond = 0
    for at in range(len(multipliers)):
        beyond += abs(multipliers[at]) * stretch >= problem.upper[at] - problem.lower[at]
    return not beyond


@inlined
def _scores_are_alike(signs: Floats, residuals: Floats) -> bool:
    unlike = 0
    for at in range(len(signs)):
        unlike += abs(signs[at] - residuals[at] - signs[0] + residuals[0]) > 1e-6
    return not unlike
