"""What a fit leaves beside its boundaries: the support vectors, and the evidence that it is optimal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints


class Support(NamedTuple):
    """The support vectors of one boundary."""

    rows: Ints  # Positions among the training rows.
    multipliers: Floats  # α·y


@dataclass(frozen=True, eq=False)
class Supports(Sequence[Support]):
    """A `Support` for each boundary, kept in three arrays: 200 classes have 19,900 boundaries."""

    starts: Ints  # (boundaries + 1,)
    rows: Ints
    multipliers: Floats

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return tuple(self[each] for each in at)
        span = slice(self.starts[at], self.starts[at + 1])
        return Support(self.rows[span], self.multipliers[span])


NO_SUPPORTS = Supports(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True)
class Evidence:
    """How a fit ended. Over several boundaries, counts and objectives add up and errors are the worst."""

    solver: str
    converged: bool
    iterations: int
    reason: str
    kkt_violation: float | None = None
    duality_gap: float | None = None  # Relative to the primal objective.
    primal_objective: float | None = None
    dual_objective: float | None = None
