"""What a user can say about a file. Everything here is worked out from the file unless it is given."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """How the file is written."""

    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None  # "." or ","
    missing: tuple[str, ...] = ()  # More words that mean a gap.
    sheet: str | None = None


@dataclass(frozen=True)
class Selection:
    """Which parts of the file to learn from. A column is a name, or a position from 1."""

    label: str | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    nullable: tuple[str, ...] = ()  # May have gaps in service, though the file has none.
    classes: tuple[str, ...] = ()
