"""What was found in the training data. Later files for the same model are read in its light."""

from typing import NamedTuple

from msgspec import Struct

from marginserve.core.features.features import Features
from marginserve.core.prediction import Label


class Source(Struct):
    label: str | None = None  # None in the LIBSVM format, which has no columns.
    columns: list[str] = []
    left_out: dict[str, str] = {}  # Each column with the reason.
    usable: list[str] = []  # Those of them that --features would take.
    group: str | None = None  # The columns that the rows were split by.
    time: str | None = None
    notes: list[str] = []


class Contract(NamedTuple):
    """What the callers of a model rely on. Its successor's data is read to match."""

    features: Features
    classes: tuple[Label, ...]
    label: str | None  # Its column.
