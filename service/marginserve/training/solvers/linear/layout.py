"""The rows as the linear solvers see them, and the state that those solvers share."""

from typing import NamedTuple, Self

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.compacting import compact
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.linear.links import penalise, unpenalise
from marginserve.training.solvers.problem import Certificate, Fields, Problem, Solution, measure, snap_to_bounds
from marginserve.training.solvers.rows import Rows, add_row, dot, squared_norms


class Layout:
    def __init__(self, rows: Rows, count: int, links: Floats, columns: Ints) -> None:
        """`columns` are the places of its columns in the layout that it is a part of."""
        self.rows, self.count, self.links, self.columns = rows, count, links, columns
        self.width, self.is_linked = len(columns), bool(np.count_nonzero(links))
        self.norms = np.empty(count)  # Each row's ‖x‖².
        self.largest_norm = squared_norms(rows, self.norms)
        # The median of those above 0, since a few huge rows would decide a mean.
        sample = np.sort(self.norms[:: count // 256 + 1])
        self.typical_norm = float(sample[(len(sample) + sample.searchsorted(0.0, "right") - 1) // 2])

    def part(self, ids: Ints) -> "Layout":
        """Some sparse rows, without the columns that are empty in them."""
        rows, kept = compact(self.rows, self.width, ids)
        return Layout(rows, len(ids), np.zeros(len(kept)), self.columns[kept])


class State(NamedTuple):
    multipliers: Floats
    residuals: Floats
    plane: Floats  # w followed by b.
    combination: Floats  # Σ βᵢ·xᵢ followed by Σ βᵢ, as of the last certificate.

    @classmethod
    def starting(cls, layout: Layout, problem: Problem, start: Solution | None) -> Self:
        size = layout.width + 1
        if start is None or start.plane is None:
            return cls(np.zeros(len(problem.ids)), problem.signs.copy(), np.zeros(size), np.zeros(size))
        state = cls(start.multipliers.copy(), start.residuals.copy(), start.plane.copy(), np.zeros(size))
        certify(layout, problem, state, rebuild=False)
        return state


def certify(layout: Layout, problem: Problem, state: State, rebuild: bool) -> Certificate:
    return Certificate(*assess(layout.rows, layout.links, layout.largest_norm, problem, state, rebuild))


@compiled
def assess(rows: Rows, links: Floats, largest_norm: float, problem: Problem, state: State, rebuild: bool) -> Fields:
    """Work the residuals out afresh, and measure them. With `rebuild`, w first becomes Σ βᵢ·xᵢ."""
    ids, signs = problem.ids, problem.signs
    multipliers, residuals, plane, combination = state
    snap_to_bounds(problem, multipliers, largest_norm)
    for at in range(len(combination)):
        combination[at] = 0.0
    balance = 0.0
    for at in range(len(ids)):
        if multipliers[at]:
            add_row(rows, ids[at], multipliers[at], combination)
            balance += multipliers[at]
    combination[-1] = balance
    scratch = plane if rebuild else np.empty(len(plane))
    norm_squared = dual_norm_squared = unpenalise(links, combination, scratch)
    if not rebuild:
        norm_squared = penalise(links, plane, scratch)
    for at in range(len(ids)):
        residuals[at] = signs[at] - dot(rows, ids[at], plane)
    return measure(problem, multipliers, residuals, norm_squared, dual_norm_squared)
