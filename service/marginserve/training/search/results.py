"""What a search found, as the manifest keeps it."""

from dataclasses import dataclass
from typing import Any

FOLDS = 5


@dataclass(frozen=True)
class Trial:
    """One candidate, in the last race that it ran."""

    values: dict[str, Any]  # The options that were searched.
    score: float | None  # Over the folds that it ran. None if it could not be fitted.
    folds: int
    rows: int | None = None  # Of the sample that the folds were cut from.
    error: str | None = None


@dataclass(frozen=True)
class Search:
    metric: str
    folds: int  # That the winner ran.
    trials: list[Trial]
    best: dict[str, Any]
    held_out_rows: int | None = None  # That the winner's score is of.
    tie: str | None = None  # Why the winner was preferred to a candidate that scored a little better.
