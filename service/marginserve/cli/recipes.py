"""recipes.toml: a table for each model, whose keys are the flags of `marginserve train`."""

import csv
import difflib
import io
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from marginserve.errors import DataError, OptionError, listing, shorten

EXAMPLES = Path(__file__).parent.parent / "examples"


def read_recipes(path: Path | None, store: Path, only: str | None) -> tuple[Path, dict[str, Any]]:
    path = path or (store if (store / "recipes.toml").exists() else EXAMPLES) / "recipes.toml"
    try:
        recipes = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DataError(f"{path} cannot be read as TOML in UTF-8: {error}") from None
    if not recipes:
        raise DataError(f'{path} has no recipes. Add a table such as [churn] with data = "churn.csv".')
    if only is not None and only not in recipes:
        raise OptionError(f"There is no recipe {shorten(only)}, only {listing(list(recipes))}. Did you leave out DATA?")
    return path, recipes if only is None else {only: recipes[only]}


def recipe_arguments(table: Any, parameters: Mapping[str, click.Parameter]) -> list[str]:
    if not isinstance(table, dict) or not isinstance(table.get("data"), str):
        raise OptionError('it must be a table that names its file, such as data = "churn.csv".')
    arguments = []
    for key, value in table.items():
        parameter = parameters.get(key.replace("-", "_"))
        if parameter is None:
            close = difflib.get_close_matches(key.upper() if len(key) == 1 else key.lower(), parameters, 1)
            raise OptionError(f"{shorten(key)} is not an option." + (f" Did you mean {close[0]}?" if close else ""))
        if isinstance(parameter, click.Option) and parameter.is_flag:
            if not isinstance(value, bool):
                raise OptionError(f"{key} must be true or false.")
            arguments += parameter.opts if value else parameter.secondary_opts
        elif key != "data" and value != []:
            arguments.append(f"{parameter.opts[0]}={_flag_text(value)}")
    return [*arguments, "--", table["data"]]


def _flag_text(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{label}={weight}" for label, weight in value.items()]
    if not isinstance(value, list):
        return str(value)
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(value)
    return text.getvalue()
