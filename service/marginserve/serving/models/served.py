"""A loaded version, and the rows that it is asked about."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

from marginserve.core.features.features import Encoded
from marginserve.core.model import Model
from marginserve.store.versions import Stored

T = TypeVar("T")
RowId: TypeAlias = str | int | float | None  # As the caller sent it.


@dataclass(frozen=True, eq=False)
class Served(Stored):
    stamp: int  # Tells a version from one that took its number after the store was emptied.
    _derived: dict[Callable[[Model], Any], Any] = field(default_factory=dict)

    def derived(self, make: Callable[[Model], T]) -> T:
        """`make(model)`, worked out once and kept for as long as this version is."""
        if make not in self._derived:
            self._derived[make] = make(self.model)
        found: T = self._derived[make]
        return found


class RawRows(Protocol):
    """As the caller sent them. Two versions may read them differently."""

    row_bytes: float  # What a row took in the request, on average.

    def __len__(self) -> int: ...

    def first(self, count: int) -> "RawRows":
        """A copy that keeps none of the other rows in memory."""

    def take(self, positions: list[int]) -> "RawRows": ...

    def ids(self, column: str) -> list[RowId]:
        """None for a row that has none. Raises a DataError."""

    def feature_values(self, served: Served) -> list[Any]:
        """Of rows that this version has read: each by feature, without the columns that it ignores."""

    def read(self, served: Served) -> Encoded:
        """Raises a DataError."""
