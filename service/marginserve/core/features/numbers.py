"""Features that hold a quantity. The part has their values, with NaN for a gap."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import NoneType
from typing import Any, Self

import numpy as np

from marginserve.core.binning import ODD_BIN, decile_edges
from marginserve.core.features.kind import Kind, Summary, json_type
from marginserve.core.features.scaling import Scaling, check_magnitude
from marginserve.core.matrix import Floats, Ints, Mask, Matrix, all_finite, dense
from marginserve.core.raw.cells import NUMBER_TYPES, Cells
from marginserve.core.raw.number_text import gap_numbers
from marginserve.core.raw.spelling import fold
from marginserve.errors import Fault
from marginserve.options import Options

NOT_A_NUMBER = "is not a finite number"
AMBIGUOUS = "has a mark that could be decimal or between thousands (--decimal says which)"


@dataclass(frozen=True, eq=False)
class Numbers(Kind):
    key = "number"
    option = "numeric"
    json_types = NUMBER_TYPES | {NoneType}

    fills: Floats | None = None  # What a gap counts as: the median. None if no feature may have gaps.
    scaling: Scaling = field(default_factory=Scaling)

    def read(self, cells: Cells) -> tuple[Floats, list[Fault]]:
        values, codes = dense(cells.plain_numbers()), gap_numbers(self.gap_words)
        if all_finite(values) and not (codes and np.isin(values, codes).any()):
            return values, []
        is_odd, values, faults = ~np.isfinite(values), values.copy(), []
        for at in np.flatnonzero((is_odd | np.isin(values, codes) if codes else is_odd).any(axis=0)).tolist():
            values[:, at], words, ambiguous = cells.column(at).as_numbers(self.gap_words)
            values[words, at] = 0
            problems = {NOT_A_NUMBER: words, AMBIGUOUS: ambiguous}
            faults += [Fault(rows, self.names[at], problem) for problem, rows in problems.items() if rows.size]
        return values, faults + self._gap_faults(self.gaps(values))

    def type_fault(self, at: int, value: Any) -> str | None:
        is_gap = type(value) is str and fold(value) in self.gap_words
        return None if type(value) in self.json_types or is_gap else f"must be a number, not {json_type(value)}"

    def gaps(self, part: Floats) -> Mask:
        return np.isnan(part)

    def blank(self) -> Floats:
        return np.zeros((1, len(self.names)))

    def learn(self, part: Floats, options: Options) -> Self:
        fills = None
        if any(self.nullable):
            fills = np.zeros(len(self.names))
            for at in np.flatnonzero(self.nullable).tolist():
                present = part[~np.isnan(part[:, at]), at]
                fills[at] = np.median(present) if present.size else 0.0
        filled = replace(self, fills=fills).filled(part) if fills is not None else part
        check_magnitude(filled)
        return replace(self, fills=fills, scaling=Scaling.learn(filled, options.scale or "standard"))

    def filled(self, part: Floats) -> Floats:
        return part if self.fills is None else np.where(np.isnan(part), self.fills, part)

    def vectorise(self, part: Floats) -> Matrix:
        return self.scaling.apply(self.filled(part))

    @cached_property
    def owners(self) -> Ints:
        return np.arange(len(self.names))

    def column_name(self, column: int) -> str:
        return self.names[column]

    def linear(self, weights: Matrix) -> Callable[[Floats], Floats]:
        scores = self.scaling.linear(dense(weights))
        return scores if self.fills is None else lambda part: scores(self.filled(part))

    def hashable_values(self, part: Floats) -> Matrix:
        return part

    def summarise(self, part: Floats) -> Summary:
        """`ranges` has the 1st and 99th percentiles."""
        columns = [column[~np.isnan(column)] for column in np.sort(part.T, axis=1)]
        marks = np.array([_percentiles(values) for values in columns])
        edges = np.array([decile_edges(values) for values in columns])
        return {"medians": marks[:, 1].copy(), "ranges": marks[:, ::2].copy(), "edges": edges}

    def usual(self, summary: Summary, at: int) -> dict[str, Any]:
        return {"typical": float(summary["medians"][at]), "range": summary["ranges"][at].tolist()}

    def drift_bins(self, summary: Summary, part: Floats, watched: Ints) -> Ints:
        values = part[:, watched]
        return np.where(np.isnan(values), ODD_BIN, (values[:, :, None] > summary["edges"][watched]).sum(axis=2))

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | {"scaling": vars(self.scaling)}

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> Self:
        return super().from_plain(data | {"scaling": Scaling(**data["scaling"])})


def _percentiles(ordered: Floats) -> Floats:
    count = len(ordered)
    return ordered[[count // 100, count // 2, -1 - count // 100]] if count else np.zeros(3)
