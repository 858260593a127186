"""Raw rows, with their places in the file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from marginserve.core.features.features import Encoded, Features
from marginserve.core.matrix import Ints
from marginserve.core.raw.columns import Column
from marginserve.core.raw.spelling import find_columns
from marginserve.errors import Fault, shorten


@dataclass(frozen=True, eq=False)
class Batch(ABC):
    lines: Ints  # Where each row is in the file.
    unit: str  # What the user's editor calls a row.

    def __len__(self) -> int:
        return len(self.lines)

    @abstractmethod
    def take(self, rows: Ints) -> Self: ...

    @abstractmethod
    def column(self, position: int) -> Column: ...

    @abstractmethod
    def read(self, features: Features) -> tuple[Encoded, list[Fault]]: ...

    def spelling(self, feature: str | None, row: int) -> str:
        return ""

    def sentences(self, fault: Fault) -> Iterator[str]:
        """One for each of the fault's rows."""
        for row in fault.rows.tolist():
            text = self.spelling(fault.feature, row)
            yield f"On {self.unit} {self.lines[row]}, {fault.sentence()}" + f" It is {shorten(text)}." * bool(text)


class TableCells(Protocol):
    def columns(self, positions: Sequence[int]) -> Sequence[Column]:
        """Several at once are quicker to parse."""

    def take(self, rows: Ints) -> "TableCells":
        """`rows` ascend."""


@dataclass(frozen=True, eq=False)
class TableBatch(Batch):
    names: Sequence[str]
    cells: TableCells

    def take(self, rows: Ints) -> Self:
        return replace(self, lines=self.lines[rows], cells=self.cells.take(rows))

    def column(self, position: int) -> Column:
        return self.cells.columns([position])[0]

    def read(self, features: Features) -> tuple[Encoded, list[Fault]]:
        return features.read(features.named_cells(self.names, self.cells.columns))

    def spelling(self, feature: str | None, row: int) -> str:
        return self.column(find_columns([feature], self.names)[0]).spelling(row) if feature else ""


def sound_rows(count: int, faults: Sequence[Fault]) -> Ints:
    is_sound = np.ones(count, dtype=bool)
    for fault in faults:
        is_sound[fault.rows] = False
    return np.flatnonzero(is_sound)
