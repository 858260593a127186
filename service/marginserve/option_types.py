"""How an option is declared, and the types that its value can have.

A type takes the value as Python or a recipe gives it, or as the text of a flag.
"""

import csv
import difflib
import io
import math
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from functools import cache
from typing import Any, ClassVar, Protocol

from marginserve.errors import OptionError, shorten


class ValueType(Protocol):
    @property
    def metavar(self) -> str: ...

    def parse(self, value: Any) -> Any:
        """Raises a ValueError that says what the value must be."""


class Inherited(Enum):
    """How a new version gets the live one's value of an option."""

    AS_GIVEN = auto()  # From its manifest. Declare so any option that says what the data means, or what is wanted.
    FROM_MODEL = auto()  # Callers rely on it, so it counts even if it was inferred, and in a recipe too.


@dataclass(frozen=True)
class Option:
    type: ValueType
    help: str
    default: Any = None
    shown_default: str | None = None  # In words, where the default depends on the data.
    # It has no effect unless each of these other options has one of the values listed.
    needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    searched: bool = False  # `train` takes several values, and chooses between them.
    inherited: Inherited | None = None

    def parse(self, name: str, value: Any) -> Any:
        try:
            return self.type.parse(value)
        except (ValueError, OverflowError) as error:
            raise OptionError(f"{name} must be {error}, not {shorten(value)}.") from None

    def applies(self, chosen: Mapping[str, Any]) -> bool:
        return all(chosen[name] in values for name, values in self.needs.items())


def option(default: Any, kind: ValueType, help: str, **details: Any) -> Any:
    """A field of an `OptionGroup`. It becomes a flag, a key of recipes and a keyword in Python."""
    return field(default=default, metadata={"option": Option(kind, help, default, **details)})


class OptionGroup:
    """A frozen dataclass of options, which checks and converts its values."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    @cache
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}

    def __post_init__(self) -> None:
        values = vars(self)
        for name, declared in self.declared().items():
            if values[name] is not declared.default:
                values[name] = declared.default if values[name] is None else declared.parse(name, values[name])


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            # C is the only option in capitals.
            close = difflib.get_close_matches(name.upper() if len(name) == 1 else name.lower(), known, 1)
            raise OptionError(f"{shorten(name)} is not an option." + (f" Did you mean {close[0]}?" if close else ""))


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(values: Mapping[str, Any]) -> str:
    """These options, as they are typed in a POSIX shell."""
    words = []
    for name, value in values.items():
        if isinstance(value, bool):
            words.append(flag_name(name if value else f"no_{name}"))
        else:
            words += [flag_name(name), _as_text(value)]
    return shlex.join(words)


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{key}={_as_text(item)}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        csv.writer(line := io.StringIO()).writerow(value)
        return line.getvalue().removesuffix("\r\n")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Text:
    metavar: str = "TEXT"

    def parse(self, value: Any) -> str:
        if isinstance(value, list | tuple | set | Mapping):
            raise ValueError("one value")
        return str(value)


COLUMN = Text("COLUMN")  # A name, or a position from 1.


class Switch:
    metavar = ""

    def parse(self, value: Any) -> bool:
        if value not in (True, False):
            raise ValueError("true or false")
        return bool(value)


class Choice:
    def __init__(self, *choices: str) -> None:
        self.choices, self.metavar = choices, "|".join(choices)

    def parse(self, value: Any) -> str:
        if not isinstance(value, str) or value.strip().lower() not in self.choices:
            raise ValueError(f"one of {', '.join(map(repr, self.choices))}")
        return value.strip().lower()


@dataclass(frozen=True)
class Number:
    least: float
    most: float
    or_infinite: bool = False
    metavar = "NUMBER"

    def parse(self, value: Any) -> float:
        number = _as_number(value, float)
        if not (self.least <= number <= self.most or (self.or_infinite and number == math.inf)):
            raise ValueError(f"a number from {self.least:g} to {self.most:g}{' or inf' * self.or_infinite}")
        return float(number)


@dataclass(frozen=True)
class Whole:
    least: int
    most: int
    metavar = "N"

    def parse(self, value: Any) -> int:
        number = _as_number(value, int if isinstance(value, str) or hasattr(value, "__index__") else float)
        if not isinstance(number, int) or not self.least <= number <= self.most:
            raise ValueError(f"a whole number from {self.least} to {self.most}")
        return number


class Threshold:
    metavar = "0.3|recall=0.8|precision=0.9"

    def parse(self, value: Any) -> str:
        measure, _, number = str(value).replace(" ", "").lower().rpartition("=")
        share = _as_number(number, float)
        if measure not in ("", "recall", "precision") or not (0 < share < 1 or (share == 1 and measure)):
            raise ValueError("a probability between 0 and 1, or recall=R or precision=P")
        return f"{measure}={share}".removeprefix("=")


class Floors:
    """What a version must reach. Log loss alone is better when lower, so its bound is a ceiling."""

    metavar = "recall>=0.8,auc>=0.85"
    SHARES = ("accuracy", "balanced_accuracy", "auc", "average_precision", "f1", "recall", "precision")

    def parse(self, value: Any) -> tuple[str, ...]:
        bounds = tuple("".join(str(part).lower().split()) for part in several(value))
        for measure, sign, number in map(self.split, bounds):
            is_floor = measure in self.SHARES and sign == ">=" and 0 <= number <= 1
            if not is_floor and not (measure == "log_loss" and sign == "<=" and 0 < number < math.inf):
                raise ValueError(f"like 'auc>=0.85', from 0 to 1 for {', '.join(self.SHARES)}; or like 'log_loss<=0.4'")
        return bounds

    @staticmethod
    def split(bound: str) -> tuple[str, str, float]:
        measure, sign, number = bound.partition("<=" if "<=" in bound else ">=")
        return measure, sign, _as_number(number, float)


class Names:
    metavar = "A,B"

    def parse(self, value: Any) -> tuple[str, ...]:
        return tuple(map(str, several(value)))


class ClassWeights:
    metavar = "balanced|A=2,B=1"

    def parse(self, value: Any) -> str | dict[str, float]:
        if not isinstance(value, Mapping):
            parts = [str(part).rpartition("=") for part in several(value)]
            if [weight.lower() for *_, weight in parts] == ["balanced"]:
                return "balanced"
            value = {label.strip(): weight for label, _, weight in parts}
        try:
            return {str(label): Number(1e-6, 1e6).parse(weight) for label, weight in value.items()}
        except ValueError as error:
            raise ValueError(f"balanced, or classes and weights such as yes=5,no=1, each weight {error}") from None


def several(value: Any) -> list[Any]:
    """The items of a list. In text they stand between commas, quoted as in CSV if one holds a comma."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, Iterable) else [value]
    records = csv.reader(io.StringIO(value, newline=""), skipinitialspace=True)
    parts = [part.strip() for record in records for part in record]
    if not any(parts):
        raise ValueError("one value or more")
    return [part for part in parts if part]


def _as_number(value: Any, convert: type[float] | type[int]) -> float:
    """NaN, which is in no range, for what is not a number."""
    try:
        return math.nan if isinstance(value, bool) else convert(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
