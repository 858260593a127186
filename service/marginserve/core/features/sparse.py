"""Numbered features that are zero unless given, as in a LIBSVM file. A model that has them has no others.

The part is a sparse matrix. The features have no names, no gaps and no drift bins.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from marginserve.core.features.forms import Form, form_from_plain, form_to_plain, learn_form
from marginserve.core.features.kind import Kind, Summary, json_type
from marginserve.core.features.numbers import NOT_A_NUMBER
from marginserve.core.features.ramps import Ramps
from marginserve.core.features.scaling import check_magnitude
from marginserve.core.matrix import MAX_DENSE_CELLS, Floats, Ints, Mask, Matrix, Sparse, all_finite, entry_rows, sparse
from marginserve.core.raw.cells import NUMBER_TYPES, Cells
from marginserve.errors import DataError, Fault
from marginserve.options import Options


@dataclass(frozen=True, eq=False)
class SparseNumbers(Kind):
    key = "sparse"
    json_types = NUMBER_TYPES

    names: tuple[str, ...] = ()
    nullable: tuple[bool, ...] = ()
    gap_words: frozenset[str] = frozenset()
    count: int = 0
    first_index: int = 0
    form: Form | None = None  # Any form makes the rows dense.

    @property
    def last_index(self) -> int:
        return self.first_index + self.count - 1

    def read(self, cells: Cells) -> tuple[Sparse, list[Fault]]:
        rows = sparse(cells.plain_numbers())
        if all_finite(rows.data):
            return rows, []
        refused = np.unique(entry_rows(rows)[~np.isfinite(rows.data)])
        return rows, [Fault(refused, None, f"has a value that {NOT_A_NUMBER}")]

    def type_fault(self, at: int, value: Any) -> str | None:
        return None if type(value) in self.json_types else f"must be a number, not {json_type(value)}"

    def gaps(self, part: Sparse) -> Mask:
        return np.empty((part.shape[0], 0), dtype=bool)

    def blank(self) -> Sparse:
        return sparse((1, self.count))

    def learn(self, part: Sparse, options: Options) -> Self:
        check_magnitude(part)
        if options.scale in (None, "none"):
            return self if self.form is None else replace(self, form=None)
        if part.shape[0] * self.count > MAX_DENSE_CELLS:
            raise DataError(
                f"--scale {options.scale} would fill in all {part.shape[0]:,} x {self.count:,} cells of these sparse "
                f"rows, and the limit is {MAX_DENSE_CELLS:,}. Use --scale none."
            )
        return replace(self, form=learn_form(part.toarray(), options.scale))

    def vectorise(self, part: Sparse) -> Matrix:
        return part if self.form is None else self.form.apply(part.toarray())

    @cached_property
    def owners(self) -> Ints:
        return self.form.owners if isinstance(self.form, Ramps) else np.arange(self.count)

    @property
    def width(self) -> int:
        return len(self.owners) if self.form else self.count

    def column_name(self, column: int) -> str:
        if isinstance(self.form, Ramps):
            return f"{self.owners[column] + self.first_index}{self.form.column_suffix(column)}"
        return str(column + self.first_index)

    def contributions(self, part: Sparse, weights: Floats) -> list[dict[str, float]]:
        """Only of the features that are not zero."""
        vectors = sparse(self.vectorise(part))
        columns = self.owners[vectors.indices] if self.form else vectors.indices
        terms = (vectors.data * weights[vectors.indices], columns, vectors.indptr)
        return self.by_index(sparse(terms, (vectors.shape[0], self.count)))

    def by_index(self, table: Sparse) -> list[dict[str, float]]:
        """Each row of a table with a column for each feature, as a request would spell it."""
        names, values = list(map(str, (table.indices + self.first_index).tolist())), table.data.tolist()
        spans = pairwise(table.indptr.tolist())
        return [dict(zip(names[start:stop], values[start:stop], strict=True)) for start, stop in spans]

    def hashable_values(self, part: Sparse) -> Matrix:
        return part

    def summarise(self, part: Sparse) -> Summary:
        return {}

    def usual(self, summary: Summary, at: int) -> dict[str, Any]:
        return {"typical": 0.0}

    def drift_bins(self, summary: Summary, part: Sparse, watched: Ints) -> Ints:
        return np.empty((part.shape[0], 0), np.int64)

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | {"form": self.form and form_to_plain(self.form)}

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> Self:
        return super().from_plain(data | {"form": data["form"] and form_from_plain(data["form"])})
