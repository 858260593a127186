"""recipes.toml: a table for each model, whose keys are the options of `marginserve train`."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from marginserve.errors import DataError, OptionError, listing, shorten
from marginserve.release.recipe import EXAMPLES, Recipe
from marginserve.store.versions import RECIPES_FILE


class RecipeFile:
    """Each recipe is checked only when it is asked for, so that a bad one does not stop the others."""

    def __init__(self, path: Path | None, store: Path) -> None:
        """By default the store's file, or else the examples."""
        self._path = path or (store if (store / RECIPES_FILE).exists() else EXAMPLES) / RECIPES_FILE
        try:
            self._tables: dict[str, Any] = tomllib.loads(self._path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise DataError(f"{self._path} cannot be read as TOML in UTF-8: {error}") from None
        if not self._tables:
            raise DataError(f'{self._path} has no recipes. Add a table such as [churn] with data = "churn.csv".')

    def names(self, only: str | None = None) -> list[str]:
        if only is not None and only not in self._tables:
            raise OptionError(
                f"There is no recipe {shorten(only)}, only {listing(list(self._tables))}. Did you leave out DATA?"
            )
        return list(self._tables) if only is None else [only]

    def recipe(self, name: str, **overrides: Any) -> Recipe:
        table = self._tables[name]
        if not isinstance(table, dict) or not isinstance(table.get("data"), str):
            raise OptionError('it must be a table that names its file, such as data = "churn.csv".')
        given = {key.replace("-", "_"): value for key, value in table.items() if key != "data" and value != []}
        return replace(Recipe.of(name, table["data"], given | overrides, self._path.parent), inherits=False)
