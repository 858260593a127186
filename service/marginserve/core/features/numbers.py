"""Features that hold a quantity. The part has their values, with NaN for a gap."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import NoneType
from typing import Any, Self

import numpy as np

from marginserve.core.binning import decile_edges, value_bins
from marginserve.core.features.forms import Form, form_from_plain, form_to_plain, learn_form
from marginserve.core.features.kind import Kind, Summary, json_type
from marginserve.core.features.ramps import Ramps
from marginserve.core.features.scaling import Scaling, check_magnitude
from marginserve.core.matrix import Floats, Ints, Mask, Matrix, all_finite, any_true, dense
from marginserve.core.raw.cells import NUMBER_TYPES, Cells
from marginserve.core.raw.number_text import gap_numbers
from marginserve.core.raw.spelling import fold
from marginserve.errors import Fault
from marginserve.options import Options

NOT_A_NUMBER = "is not a finite number"
AMBIGUOUS = "has a mark that could be decimal or between thousands (--decimal says which)"
FEW_ROWS = 150  # Up to here, laying rows end to end costs more than it saves.
MANY_CELLS = 2**14  # From here on, it is quicker to look for outliers among the extremes first.


@dataclass(frozen=True, eq=False)
class Numbers(Kind):
    key = "number"
    option = "numeric"
    json_types = NUMBER_TYPES | {NoneType}

    fills: Floats | None = None  # What a gap counts as: the median. None if no feature may have gaps.
    form: Form = field(default_factory=Scaling)
    # The features whose gaps also have a column that is 1 or 0, after those of the form.
    flagged: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    limits: Floats | None = None  # (2, features). A value outside them is far from any that training saw.

    @property
    def can_warn(self) -> bool:  # type: ignore[override]
        return self.limits is not None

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
        fills, filled = None, part
        if any(self.nullable):
            fills, gapped = np.zeros(len(self.names)), np.array(self.nullable)
            fills[gapped] = _medians(part.T[gapped])
            filled = _filled(part, fills)
        limits = _extremes(filled)
        check_magnitude(limits)
        least, most = limits[0], limits[1]
        room = most - least
        if np.count_nonzero(room) < len(room):
            room = np.where(room, room, 1 + np.abs(most))
        least -= room
        most += room
        form, flagged = learn_form(filled, options.scale or "standard"), np.empty(0, np.int64)
        if fills is not None and not isinstance(form, Scaling):
            flagged = np.flatnonzero(np.isnan(part).any(axis=0))
        return replace(self, fills=fills, form=form, flagged=flagged, limits=limits)

    def outliers(self, part: Floats) -> dict[str, Ints]:
        if self.limits is None:
            return {}
        suspects = part if part.size < MANY_CELLS else _candidate_extremes(part)
        return self._rows_by_feature(self._is_far(part)) if any_true(self._is_far(suspects)) else {}

    def filled(self, part: Floats) -> Floats:
        return part if self.fills is None else _filled(part, self.fills)

    def vectorise(self, part: Floats) -> Matrix:
        vectors = self.form.apply(self.filled(part))
        return np.hstack([vectors, self.flags(part)]) if self.flagged.size else vectors

    def flags(self, part: Floats) -> Mask:
        return np.isnan(part.take(self.flagged, axis=1))

    @cached_property
    def owners(self) -> Ints:
        return np.append(self.form.owners if isinstance(self.form, Ramps) else np.arange(len(self.names)), self.flagged)

    def column_name(self, column: int) -> str:
        name = self.names[int(self.owners[column])]
        if column >= self._form_width:
            return f"{name} = (a gap)"
        return name + (self.form.column_suffix(column) if isinstance(self.form, Ramps) else "")

    def linear(self, weights: Matrix) -> Callable[[Floats], Floats]:
        of_form, of_flags = np.split(dense(weights), [self._form_width])
        scores = self.form.linear(of_form)
        if self.flagged.size:
            return lambda part: scores(self.filled(part)) + self.flags(part) @ of_flags
        return scores if self.fills is None else lambda part: scores(self.filled(part))

    def contributions(self, part: Floats, weights: Floats) -> list[dict[str, float]]:
        """Ramps count from their mean, as standardised numbers do, and not from the lowest value."""
        terms = (dense(self.vectorise(part)) - self._centre) * weights
        _, first_columns = np.unique(self.owners, return_index=True)
        table = np.add.reduceat(terms[:, : self._form_width], first_columns, axis=1)
        table[:, self.flagged] += terms[:, self._form_width :]
        return [dict(zip(self.names, row, strict=True)) for row in table.tolist()]

    def base_term(self, weights: Floats) -> float:
        return float(self._centre @ weights)

    def hashable_values(self, part: Floats) -> Matrix:
        return part

    def summarise(self, part: Floats) -> Summary:
        """`ranges` has the 1st and 99th percentiles."""
        columns = [column[~np.isnan(column)] for column in np.sort(part.T, axis=1)]
        marks = np.array([_low_middle_high(values) for values in columns])
        edges = np.array([decile_edges(values) for values in columns])
        return {"medians": marks[:, 1].copy(), "ranges": marks[:, ::2].copy(), "edges": edges}

    def usual(self, summary: Summary, at: int) -> dict[str, Any]:
        return {"typical": float(summary["medians"][at]), "range": summary["ranges"][at].tolist()}

    def drift_bins(self, summary: Summary, part: Floats, watched: Ints) -> Ints:
        return value_bins(part[:, watched], summary["edges"][watched])

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | {"form": form_to_plain(self.form)}

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> Self:
        return super().from_plain(data | {"form": form_from_plain(data["form"])})

    def _is_far(self, values: Floats) -> Mask:
        least, most = self._limit_rows
        return (values < least) | (values > most)

    @cached_property
    def _limit_rows(self) -> list[Floats]:
        assert self.limits is not None
        return np.split(self.limits, 2)

    @property
    def _form_width(self) -> int:
        return self.width - len(self.flagged)

    @cached_property
    def _centre(self) -> Floats:
        centre = np.zeros(self.width)
        if isinstance(self.form, Ramps):
            centre[: self._form_width] = self.form.centre
        return centre


def _filled(part: Floats, fills: Floats) -> Floats:
    return part if all_finite(part) else np.where(np.isnan(part), fills, part)


def _medians(columns: Floats) -> Floats:
    """Of each line's values apart from its gaps, or 0 if it has none. The lines are reordered."""
    if all_finite(columns):  # Then all have the same middle. NumPy is only quick to partition at one place.
        count = columns.shape[1]
        columns.partition(count // 2, axis=1)
        medians: Floats = (columns[:, : (count + 1) // 2].max(axis=1) + columns[:, count // 2]) / 2
        return medians
    columns.sort(axis=1)  # NaN goes last.
    counts, lines = np.count_nonzero(columns == columns, axis=1), np.arange(len(columns))
    return np.where(counts, (columns[lines, (counts - 1) // 2] + columns[lines, counts // 2]) / 2, 0.0)


def _extremes(rows: Floats) -> Floats:
    """Each column's least and largest value, with the shape (2, columns)."""
    if len(rows) > FEW_ROWS:
        rows = _candidate_extremes(rows)
    return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])  # Twice as quick as `min` and `max`.


def _candidate_extremes(rows: Floats) -> Floats:
    """A few rows with the same extremes, in one pass over memory."""
    count, width = rows.shape
    # NumPy is far quicker down a few long lines than down many short ones, so rows are laid end to end.
    per_line = max(1, min(math.isqrt(count // 2), 1024 // width))
    whole = count - count % per_line
    lines, candidates = rows[:whole].reshape(-1, per_line * width), [rows[whole:].ravel()]
    step = 2**17 // lines.shape[1] + 16
    for start in range(0, len(lines), step):
        block = lines[start : start + step]
        candidates += np.fmin.reduce(block), np.fmax.reduce(block)
    return np.concatenate(candidates).reshape(-1, width)


def _low_middle_high(ordered: Floats) -> Floats:
    count = len(ordered)
    return ordered[[count // 100, count // 2, -1 - count // 100]] if count else np.zeros(3)
