"""The rows as the linear solvers see them, and the state that those solvers share."""

from typing import NamedTuple, Self

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.compacting import compact
from marginserve.training.solvers.jit import allocating, inner, on_demand, read_only
from marginserve.training.solvers.linear.links import penalise, plain_norm_squared, unpenalise
from marginserve.training.solvers.problem import Certificate, Problem, measure, snap_to_bounds
from marginserve.training.solvers.rows import Rows, add_row, dot, squared_norms

UNSOLVED = Certificate(0.0, 2.0, np.inf, 0.0, 0.0, 0.0, 1.0)

_compact = on_demand(returns_like=tuple(np.empty(0, kind) for kind in (np.int64, np.uint32, float, np.int64)))(compact)


class Layout(NamedTuple):
    rows: Rows
    links: Floats  # For each column.
    is_linked: bool
    norms: Floats  # Each row's ‖x‖².
    largest_norm: float
    typical_norm: float  # The median of those above 0, since a few huge rows would decide a mean.

    @classmethod
    def of(cls, rows: Rows, count: int, links: Floats) -> Self:
        norms = np.empty(count)
        largest = squared_norms(rows, norms)
        sample = np.sort(norms[:: count // 256 + 1])
        typical = float(sample[(len(sample) + sample.searchsorted(0.0, "right") - 1) // 2])
        return cls(rows, links, bool(np.count_nonzero(links)), norms, largest, typical)


@allocating
def narrowed(layout: Layout, ids: Ints) -> tuple[Layout, Ints, Ints]:
    """Some sparse rows with no links, less the columns that are empty in them; their new ids; and the columns left."""
    starts, columns, values, kept = _compact(layout.rows, len(layout.links), ids)
    norms, new_ids = np.empty(len(ids)), np.empty(len(ids), np.int64)
    for at in range(len(ids)):
        norms[at], new_ids[at] = layout.norms[ids[at]], at
    rows, links = (
        Rows(starts, read_only(columns), read_only(values), layout.rows.dense_width),
        layout.links[: len(kept)],
    )
    return Layout(rows, links, layout.is_linked, norms, layout.largest_norm, layout.typical_norm), new_ids, kept


class State(NamedTuple):
    multipliers: Floats
    residuals: Floats
    plane: Floats  # w followed by b.
    combination: Floats  # Σ βᵢ·xᵢ followed by Σ βᵢ, as of the last certificate.


@inner
def certify(layout: Layout, problem: Problem, state: State, rebuild: bool) -> Certificate:
    """Work the residuals out afresh, and measure them. With `rebuild`, w first becomes Σ βᵢ·xᵢ."""
    rows, links, ids, signs = layout.rows, layout.links, problem.ids, problem.signs
    multipliers, residuals, plane, combination = state
    snap_to_bounds(problem, multipliers, layout.largest_norm)
    norm_squared = 0.0 if rebuild else penalise(links, plane, combination)  # It uses `combination` only as room.
    for at in range(len(combination)):
        combination[at] = 0.0
    balance = 0.0
    for at in range(len(ids)):
        if multipliers[at]:
            add_row(rows, ids[at], multipliers[at], combination)
            balance += multipliers[at]
    combination[-1] = balance
    if rebuild:
        norm_squared = unpenalise(links, combination, plane)
    dual_norm_squared = norm_squared if rebuild else plain_norm_squared(links, combination)
    for at in range(len(ids)):
        residuals[at] = signs[at] - dot(rows, ids[at], plane)
    return measure(problem, multipliers, residuals, norm_squared, dual_norm_squared)
