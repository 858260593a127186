"""Flags that several commands share."""

import csv
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Several(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """Values between commas, quoted as in CSV if one holds a comma."""

    def __init__(self, name: str, each: Any = click.STRING) -> None:
        self.name, self._each = name, each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Any, ...]:
        if isinstance(value, tuple):
            return value
        parts = [part.strip() for record in csv.reader(value.splitlines(), skipinitialspace=True) for part in record]
        if not any(parts):
            self.fail("it is empty.", param, ctx)
        return tuple(self._each.convert(part, param, ctx) for part in parts if part)


NAMES = Several("A,B")

store_flag = click.option(
    "--store",
    type=click.Path(path_type=Path, readable=False),
    default="models",
    envvar="MARGINSERVE_STORE",
    show_envvar=True,
    help="The folder of models.",
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the report.")


def reading_flags(command: F) -> F:
    for flag in (
        click.option("--sheet", help="The sheet of a workbook. By default the first that holds a table."),
        click.option("--missing", type=NAMES, help="More words that mean a gap."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
        click.option("--encoding", help="The text encoding, such as cp1250."),
    ):
        command = flag(command)
    return command


def from_flags(kind: type[T], flags: dict[str, Any]) -> T:
    """A dataclass from the flags that were given and share its fields' names."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: flags[name] for name in names if flags.get(name) is not None})
