"""Everything that decides a model: the data, how to read it, and what to fit."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from marginserve.core.raw.python_values import is_frame
from marginserve.data.files import Data, sha256
from marginserve.errors import OptionError, shorten
from marginserve.option_types import check_names, flag_name, several
from marginserve.options import DECLARED, GROUPS, OF_THE_MODEL, Options, Reading, Selection, Validation
from marginserve.store.versions import check_name

EXAMPLES = Path(__file__).parent.parent / "examples"


@dataclass(frozen=True, eq=False)
class Recipe:
    name: str
    data: Data
    test: Data | None
    selection: Selection
    options: Options
    validation: Validation
    reading: Reading
    grid: Mapping[str, Sequence[Any]]  # The values named for the searched options. Several for one make a search.
    named: frozenset[str]  # The options that were given.
    inherits: bool = True  # A table of recipes.toml is the whole truth, so a key that is removed there is dropped.

    @classmethod
    def of(cls, name: str | None, data: Any, given: Mapping[str, Any], folder: Path = Path()) -> Self:
        """`given` has options, and perhaps `test`, as flags, a recipe file or Python give them. None is not given."""
        check_names(given, [*DECLARED, "test"])
        values = {key: value for key, value in given.items() if value is not None}
        data, test = _locate(data, folder), _locate(values.pop("test"), folder) if "test" in values else None
        if test is not None and "test_fraction" in values:
            raise OptionError("Give --test or --test-fraction, not both.")
        grid = {
            key: found for key in values if DECLARED[key].searched and (found := _searched_values(key, values[key]))
        }
        single = {key: value for key, value in values.items() if not DECLARED[key].searched}
        single |= {key: found[0] for key, found in grid.items()}
        groups: list[Any] = [
            group(**{key: single[key] for key in group.declared() if key in single}) for group in GROUPS
        ]
        selection, options, validation, reading = groups
        for key, found in grid.items():
            for value in found:
                replace(options, **{key: value})  # Refuses what does not go together.
        check_name(name := _default_name(data) if name is None else name)
        return cls(name, data, test, selection, options, validation, reading, grid, frozenset(single))

    def with_options(self, values: Mapping[str, Any]) -> Self:
        changed = {}
        for part in ("selection", "options", "validation", "reading"):
            group = getattr(self, part)
            changed[part] = replace(group, **{name: values[name] for name in group.declared() if name in values})
        return replace(self, **changed)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every option, as JSON data."""
        groups = (self.reading, self.selection, self.options, self.validation)
        values = {key: value for group in groups for key, value in asdict(group).items()}
        plain: dict[str, Any] = as_json_data(
            values | {key: found for key, found in self.grid.items() if len(found) > 1}
        )
        return plain

    @property
    def fixed(self) -> list[str]:
        """The options of the model that were named."""
        return sorted(self.named & OF_THE_MODEL)

    @property
    def is_open(self) -> bool:
        """Whether the other options of the model are searched."""
        return self.validation.tune or not self.fixed

    @property
    def refits(self) -> bool:
        if self.validation.refit is not None:
            return self.validation.refit
        return self.is_open and self.test is None

    def has_settings(self, recorded: Mapping[str, Any], fixed: list[str] | None) -> bool:
        """0.1.0 did not record what was `fixed`. `activate` makes no other model."""
        return fixed in (None, self.fixed) and self.agrees_on(self.settings.keys() - {"activate"}, recorded)

    def agrees_on(self, keys: Iterable[str], recorded: Mapping[str, Any]) -> bool:
        """A version from before an option existed was trained with its default."""
        return all(recorded.get(key, as_json_data(DECLARED[key].default)) == self.settings[key] for key in keys)

    @cached_property
    def hashes(self) -> tuple[str | None, str | None]:
        """Of the data and of the test data, where they are files."""
        return sha256(self.data), sha256(self.test)

    def idle_notes(self) -> list[str]:
        """For each option that was given but can have no effect."""
        notes = []
        for key in sorted(self.named):
            for needed, values in DECLARED[key].needs.items():
                is_open = self.is_open and DECLARED[needed].searched and needed not in self.named
                if not is_open and not set(values) & set(self.grid.get(needed, [getattr(self.options, needed)])):
                    notes.append(f"{flag_name(key)} has no effect without {flag_name(needed)} {' or '.join(values)}.")
                    break
        return notes


def as_json_data(value: Any) -> Any:
    """JSON has no tuples, and no infinity for the hard margin's C."""
    if isinstance(value, Mapping):
        return {str(key): as_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_data(item) for item in value]
    return "inf" if isinstance(value, float) and math.isinf(value) else value


def _searched_values(key: str, given: Any) -> list[Any]:
    try:
        values = several(given)
    except ValueError as error:
        raise OptionError(f"{key} must be {error}, not {shorten(given)}.") from None
    return [DECLARED[key].parse(key, value) for value in values]


def _locate(data: Any, folder: Path) -> Data:
    if isinstance(data, str | os.PathLike):
        return EXAMPLES / "iris.csv" if data == "example:iris" else folder / data
    if not is_frame(data):
        raise OptionError(
            f"The data must be a file's path, or a pandas or Polars dataframe, not a {type(data).__name__}. "
            "`marginserve.fit` takes arrays."
        )
    return data


def _default_name(data: Data) -> str:
    if not isinstance(data, Path):
        raise OptionError('A dataframe has no file name to call the model by. Give one, such as name="churn".')
    return re.sub(r"[^A-Za-z0-9_-]+", "-", data.name.split(".")[0]).strip("-_")
