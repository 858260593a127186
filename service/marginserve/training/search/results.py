"""What a search found, as the manifest keeps it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Trial:
    """One candidate."""

    values: dict[str, Any]  # The options that were searched.
    score: float | None  # Over the folds that it ran. None if it could not be fitted.
    folds: int


@dataclass(frozen=True)
class Search:
    metric: str
    folds: int
    trials: list[Trial]
    best: dict[str, Any]
