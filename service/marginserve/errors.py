"""The mistakes a user can make or meet. Each message gives the cause and, where there is one, the fix."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class MarginserveError(Exception):
    """Bad data, a wrong option, a refused fit or a damaged store. The message is written for the user."""


class OptionError(MarginserveError, ValueError):
    """The call itself is wrong, whatever the data."""


class DataError(MarginserveError, ValueError):
    """A file or an array cannot be used as it is."""


class Fault(NamedTuple):
    """Rows that cannot be scored, all for one reason. Each interface names a row in its own way."""

    rows: Any  # An array of positions, ascending.
    feature: str | None  # None if the fault is the whole row's.
    problem: str  # Follows the feature's name, and never quotes a value.

    def sentence(self) -> str:
        return f"{'the row' if self.feature is None else shorten(self.feature)} {self.problem}."


class RowError(DataError):
    """Some rows cannot be scored. The message names the first."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        first = min(self.faults, key=lambda fault: int(fault.rows[0]))
        return f"Row {first.rows[0]} (counting from 0): {first.sentence()}"


class FitError(MarginserveError):
    """The solver found no model that deserves to be used."""


class StoreError(MarginserveError):
    """The store, or a file in it, cannot be read or written."""


class ModelNotFoundError(StoreError):
    """The store has no such model or version."""


def shorten(value: object, limit: int = 60) -> str:
    """Quote a user's value for a message: short, on one line, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listing(values: Sequence[object], limit: int = 12) -> str:
    shown = ", ".join(shorten(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
