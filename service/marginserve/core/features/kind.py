"""What every kind of feature does.

One object stands for all of a model's features of its kind, so that a row of thirty numbers costs one NumPy call
and not thirty. Raw cells are read into a *part*, which has a row for each row. A part becomes the *vectors* that the
solvers see.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from marginserve.core.matrix import Floats, Ints, Mask, Matrix, product
from marginserve.core.raw.cells import Cells, RowCells
from marginserve.core.raw.columns import Column
from marginserve.core.raw.spelling import Spellings
from marginserve.core.record import Record
from marginserve.errors import Fault
from marginserve.options import Options

Part: TypeAlias = Any  # A NumPy or SciPy array, or something with their `shape` and rows, and its own `joined`.
Summary: TypeAlias = dict[str, Any]  # Arrays that tell what the training rows were like. No row can be recovered.

NO_GAPS = "has no value, and training had no gaps there (--nullable allows them)"


@dataclass(frozen=True, eq=False)
class Kind(Record, ABC):
    key: ClassVar[str]  # In model files and descriptions.
    option: ClassVar[str | None] = None  # The option that names columns of this kind.
    tensor_type: ClassVar[str] = "FP64"  # In the Open Inference Protocol.
    json_types: ClassVar[frozenset[type]]  # What a request may always hold. `type_fault` judges the rest.
    needs_spelling: ClassVar[bool] = False  # A reader must not turn its cells into numbers.
    can_warn: ClassVar[bool] = False

    names: tuple[str, ...]
    nullable: tuple[bool, ...]
    gap_words: frozenset[str]

    # From raw values to a part.

    @classmethod
    def discover(cls, names: Sequence[str], columns: Sequence[Column], spellings: Spellings) -> Self:
        """Ready to read these columns, gaps included, and then to `learn`."""
        return cls(tuple(names), (True,) * len(names), spellings.gap_words)

    @abstractmethod
    def read(self, cells: Cells) -> tuple[Part, list[Fault]]:
        """What the part holds for a row with a fault means nothing."""

    @abstractmethod
    def type_fault(self, at: int, value: Any) -> str | None:
        """Why a request may not hold this JSON value. Requests are typed, so "30" is not a number there."""

    def takes_types(self, cells: RowCells) -> bool:
        if cells.types <= self.json_types:
            return True
        odd = ((at, value) for at, value in enumerate(cells.values) if type(value) not in self.json_types)
        return not any(self.type_fault(at % cells.width, value) for at, value in odd)

    @abstractmethod
    def gaps(self, part: Part) -> Mask:
        """With the shape (rows, features)."""

    def unseen(self, part: Part) -> dict[str, Ints]:
        """By feature, the rows whose value training never saw."""
        return {}

    def outliers(self, part: Part) -> dict[str, Ints]:
        """By feature, the rows whose value is far outside the training range."""
        return {}

    @abstractmethod
    def blank(self) -> Part:
        """Any one row that can be scored."""

    def mixed(self, part: Part, other: Part, is_other: Mask) -> Part:
        """`part`, with the marked cells taken from `other`. The last two may have one row for all."""
        return np.where(is_other, other, part)

    # From a part to vectors.

    @abstractmethod
    def learn(self, part: Part, options: Options) -> Self:
        """Ready to vectorise, having seen the training rows. It reads raw values as it did before."""

    @abstractmethod
    def vectorise(self, part: Part) -> Matrix: ...

    @cached_property
    @abstractmethod
    def owners(self) -> Ints:
        """For each column of the vectors, the feature that it comes from."""

    @property
    def width(self) -> int:
        """Of the vectors."""
        return len(self.owners)

    @abstractmethod
    def column_name(self, column: int) -> str: ...

    def linear(self, weights: Matrix) -> Callable[[Part], Floats]:
        """`vectorise(part) @ weights`, by the shortest way that the kind knows."""
        return lambda part: product(self.vectorise(part), weights)

    def contributions(self, part: Part, weights: Floats) -> list[dict[str, float]]:
        """For each row, what each feature adds to `vectorise(part) @ weights`."""
        by_feature = np.zeros((self.width, len(self.names)))
        by_feature[np.arange(self.width), self.owners] = weights
        table = product(self.vectorise(part), by_feature).tolist()
        return [dict(zip(self.names, row, strict=True)) for row in table]

    def base_term(self, weights: Floats) -> float:
        """The part of `vectorise(part) @ weights` that is in no feature's contribution."""
        return 0.0

    # What others need to know.

    def describe(self, at: int) -> dict[str, Any]:
        """One feature, as JSON data."""
        return {"name": self.names[at], "type": self.key, "nullable": self.nullable[at]}

    @abstractmethod
    def hashable_values(self, part: Part) -> Matrix:
        """A number for each cell, which is the same in every file that holds the same value."""

    def copy_keys(self, part: Part) -> Matrix:
        """A number for each cell, which a slightly altered copy of it shares. It is never saved."""
        return self.hashable_values(part)

    @abstractmethod
    def summarise(self, part: Part) -> Summary: ...

    @abstractmethod
    def usual(self, summary: Summary, at: int) -> dict[str, Any]:
        """One feature's `typical` value, and what else the summary tells callers, as JSON data."""

    @abstractmethod
    def drift_bins(self, summary: Summary, part: Part, watched: Ints) -> Ints:
        """The bin of each cell of the `watched` features. See `binning`."""

    def to_plain(self) -> dict[str, Any]:
        """Primitives and numeric arrays, for the model file."""
        return self.field_values() | {"gap_words": sorted(self.gap_words)}

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> Self:
        values: dict[str, Any] = data | {"gap_words": frozenset(data["gap_words"])}
        return cls(**values)

    def _gap_faults(self, gaps: Mask) -> list[Fault]:
        refused = self._rows_by_feature(gaps & ~np.array(self.nullable))
        return [Fault(rows, name, NO_GAPS) for name, rows in refused.items()]

    def _rows_by_feature(self, is_marked: Mask) -> dict[str, Ints]:
        """The rows of the marked cells, for each feature that has any."""
        return {self.names[at]: np.flatnonzero(is_marked[:, at]) for at in np.flatnonzero(is_marked.any(axis=0))}


def json_type(value: Any) -> str:
    names = {str: "a string", bool: "a boolean", dict: "an object", int: "a number", float: "a number"}
    return "null" if value is None else names.get(type(value), "a list")
