"""Flags that several commands share, and those made from the declared options."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from marginserve.option_types import Option, OptionGroup, Switch, flag_name

F = TypeVar("F", bound=Callable[..., Any])

store_flag = click.option(
    "--store",
    type=click.Path(path_type=Path, readable=False),
    default="models",
    envvar="MARGINSERVE_STORE",
    show_envvar=True,
    help="The folder of models.",
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the report.")


def option_flags(*groups: type[OptionGroup]) -> Callable[[F], F]:
    """Each passes on its text, or None if it was not given. The option's own type reads the text."""

    def add(command: F) -> F:
        for group in reversed(groups):
            for name, declared in reversed(group.declared().items()):
                command = _flag(name, declared)(command)
        return command

    return add


def _flag(name: str, declared: Option) -> Callable[[F], F]:
    flag = flag_name(name)
    if isinstance(declared.type, Switch):
        spelling = f"{flag}/--no-{flag[2:]}" if declared.default is not False or declared.searched else flag
        return click.option(spelling, name, is_flag=True, default=None, help=declared.help)
    default = declared.shown_default or (None if declared.default in (None, ()) else declared.default)
    help_text = declared.help + (f"  [default: {default}]" if default is not None else "")
    return click.option(flag, name, metavar=declared.type.metavar, help=help_text)
