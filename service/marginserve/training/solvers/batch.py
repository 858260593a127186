"""Problems laid end to end, so that one call of compiled code solves many. 200 classes have 19,900."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import inlined, viewing, without_allocating
from marginserve.training.solvers.problem import Certificate, Problem, gap

SOLVER_NAMES = ("SMO", "SMO, then Newton", "Newton", "coordinate descent")
SMO, SMO_THEN_NEWTON, NEWTON, COORDINATE_DESCENT = range(len(SOLVER_NAMES))

# How one problem ended.
RESULT = np.dtype(
    [(name, np.int64) for name in ("solver", "converged", "iterations")]
    + [(name, np.float64) for name in ("bias", "violation", "gap", "primal", "dual", "norm_squared")],
    align=True,
)

# A kernel solver calls this between rounds with a boundary, its iterations and KKT violation. It raises to stop them.
Watcher: TypeAlias = Callable[[int, int, float], None]
# A linear solver stays in compiled code. It writes those three to an array of one such record, where another
# thread can read them, and can set `is_stopped`.
STATUS = np.dtype(
    [("boundary", np.int64), ("iterations", np.int64), ("violation", np.float64), ("is_stopped", np.int64)], align=True
)


class Batch(NamedTuple):
    """A solver starts from `multipliers` and `residuals`, and leaves its answers in them and in `results`."""

    first_boundary: int
    starts: Ints  # (problems + 1,): where each one's rows are in the next three.
    problems: Problem
    multipliers: Floats
    residuals: Floats
    results: Any  # A RESULT for each problem.

    @classmethod
    def of(cls, first_boundary: int, starts: Ints, problems: Problem, previous: "Batch | None" = None) -> Self:
        """`previous` has solved the same problems with a smaller C."""
        multipliers = previous.multipliers.copy() if previous else np.zeros(len(problems.ids))
        residuals = previous.residuals if previous else problems.signs
        return cls(first_boundary, starts, problems, multipliers, residuals.copy(), np.zeros(len(starts) - 1, RESULT))

    @classmethod
    def of_one(cls, boundary: int, problem: Problem, multipliers: Floats, residuals: Floats) -> Self:
        return cls(boundary, np.array([0, len(problem.ids)]), problem, multipliers, residuals, np.zeros(1, RESULT))

    def only(self, number: int) -> "Batch":
        """One of the problems. It shares this batch's arrays."""
        span = slice(*self.starts[number : number + 2])
        arrays = self.problems.part(span), self.multipliers[span], self.residuals[span]
        alone = self.of_one(self.first_boundary + number, *arrays)
        return alone._replace(results=self.results[number : number + 1])


@without_allocating
def list_pair_rows(members: Ints, class_starts: Ints, pairs: Ints, starts: Ints, ids: Ints, signs: Floats) -> None:
    """Fill the last three by merging the rows of each pair's classes. `members` has each class's rows, ascending."""
    end = 0
    for pair in range(len(pairs)):
        first, first_stop = class_starts[pairs[pair, 0]], class_starts[pairs[pair, 0] + 1]
        second, second_stop = class_starts[pairs[pair, 1]], class_starts[pairs[pair, 1] + 1]
        while first < first_stop or second < second_stop:
            one = members[first] if first < first_stop else len(members)
            other = members[second] if second < second_stop else len(members)
            is_first = one < other
            ids[end], signs[end] = one if is_first else other, 2.0 * is_first - 1
            first, second, end = first + is_first, second + 1 - is_first, end + 1
        starts[pair + 1] = end


@viewing
def unpack(batch: Batch, number: int) -> tuple[Problem, Floats, Floats]:
    """One problem, its multipliers and its residuals."""
    start, stop = batch.starts[number], batch.starts[number + 1]
    ids, signs, lower, upper, softness = batch.problems
    problem = Problem(ids[start:stop], signs[start:stop], lower[start:stop], upper[start:stop], softness[start:stop])
    return problem, batch.multipliers[start:stop], batch.residuals[start:stop]


@inlined
def record(result: Any, certificate: Certificate) -> None:
    result.bias, result.violation, result.gap = certificate.bias, certificate.violation, gap(certificate)
    result.primal, result.dual, result.norm_squared = certificate.primal, certificate.dual, certificate.norm_squared
