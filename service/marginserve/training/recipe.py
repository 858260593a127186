"""Everything that decides a model: the file, how to read it, and what to fit."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from marginserve.data.settings import Reading, Selection
from marginserve.errors import DataError, OptionError
from marginserve.options import Options


@dataclass(frozen=True)
class Recipe:
    name: str
    data: Path
    reading: Reading = field(default_factory=Reading)
    selection: Selection = field(default_factory=Selection)
    options: Options = field(default_factory=Options)
    # The values named for kernel, C, gamma and learning_rate. Several for one of them make a search.
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    tune: bool = False  # Also search those of the four that were not named.
    test: Path | None = None
    test_fraction: float = 0.2

    def __post_init__(self) -> None:
        if not 0 <= self.test_fraction < 1:
            raise OptionError(f"--test-fraction must be at least 0 and under 1, not {self.test_fraction}.")
        for name, values in self.grid.items():
            for value in values:
                replace(self.options, **{name: value})  # Checks it.

    @cached_property
    def settings(self) -> dict[str, Any]:
        """As JSON data. Two recipes with equal settings and equal files train the same model."""
        named = {name: values[0] if len(values) == 1 else values for name, values in self.grid.items()}
        parts = asdict(self.reading) | asdict(self.selection) | asdict(self.options) | named
        plain: dict[str, Any] = as_json_data(parts | {"tune": self.tune, "test_fraction": self.test_fraction})
        return plain

    @cached_property
    def hashes(self) -> dict[str, str | None]:
        return {"sha256": _sha256(self.data), "test_sha256": _sha256(self.test) if self.test else None}


def as_json_data(value: Any) -> Any:
    """JSON has no tuples, and no infinity for the hard margin's C."""
    if isinstance(value, Mapping):
        return {str(key): as_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_data(item) for item in value]
    return "inf" if isinstance(value, float) and math.isinf(value) else value


def _sha256(path: Path) -> str:
    if not path.is_file():
        raise DataError(
            f"{path}: {'It is a folder or a pipe. Name a file' if path.exists() else 'There is no such file'}."
        )
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"{path}: It cannot be read: {error.strerror}.") from None
