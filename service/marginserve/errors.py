"""The mistakes a user can make or meet. Each message gives the cause and, where there is one, the fix."""

from collections.abc import Sequence


class MarginserveError(Exception):
    """Shown to the user as a message, never as a traceback."""


class OptionError(MarginserveError, ValueError):
    """The call itself is wrong, whatever the data."""


class DataError(MarginserveError, ValueError):
    """A file or an array cannot be used as it is."""


class RowError(DataError):
    """One row cannot be scored. Each interface names the row in its own way."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(f"Row {row} (counting from 0): {reason}")
        self.row = row
        self.reason = reason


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
