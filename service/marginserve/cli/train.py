"""`marginserve train`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from marginserve.cli.flags import json_flag, option_flags, store_flag
from marginserve.cli.output import as_dict, exit_at_once_on_interrupt, progress_line, report_error, say, say_json
from marginserve.errors import MarginserveError, OptionError
from marginserve.option_types import flag_name
from marginserve.options import DECLARED, GROUPS

if TYPE_CHECKING:
    from marginserve.release.publishing import Publisher
    from marginserve.release.recipe import Recipe


@click.command()
@click.argument("data", required=False)
@click.option("--name", help="The model's name. By default the file's. Without DATA, the one recipe to train.")
@click.option("--test", metavar="FILE", help="Test on this file, and train on all of DATA.")
@option_flags(*GROUPS)
@click.option(
    "--recipes",
    type=click.Path(path_type=Path),
    envvar="MARGINSERVE_RECIPES",
    show_envvar=True,
    help="Recipes to use in place of the store's recipes.toml.",
)
@click.option("--force", is_flag=True, help="Train an unchanged recipe again, and go live despite the gate.")
@click.option("--fresh", is_flag=True, help="Inherit nothing from the live version, such as its columns.")
@click.option("--if-empty", is_flag=True, help="Do nothing if the store has a model.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the search on this Dask cluster.")
@store_flag
@json_flag
def train(data: str | None, name: str | None, as_json: bool, **flags: Any) -> None:
    """Train a model on DATA, and publish it.

    Without DATA, train every recipe in the store's recipes.toml, or else the Iris examples.
    A search chooses the model, unless one of its options is named. Several values, as in --C 1,10, are searched.
    """
    exit_at_once_on_interrupt()
    from marginserve.release.publishing import Publisher
    from marginserve.release.recipe import Recipe
    from marginserve.release.recipe_file import RecipeFile
    from marginserve.store.versions import Store

    publisher = Publisher(Store(flags["store"]), flags["force"], flags["fresh"], flags["scheduler"])
    if flags["if_empty"] and publisher.store.names():
        return
    given = {key: flags[key] for key in ("test", *DECLARED) if flags[key] is not None}
    if data is not None:
        results = [_publish(publisher, Recipe.of(name, data, given), as_json)]
    elif misplaced := [key for key in given if key != "activate"]:
        raise OptionError(f"{flag_name(misplaced[0])} needs DATA. For a recipe, set it in recipes.toml.")
    else:
        file, results = RecipeFile(flags["recipes"], flags["store"]), []
        for each in file.names(name):
            try:
                results.append(_refresh(publisher, file.recipe(each, **given), as_json))
            except MarginserveError as error:
                report_error(f"Recipe {each}: {error}")
                results.append({"name": each, "error": str(error)})
    if as_json:
        say_json(results[0] if data or name else {"models": results})
    if any(result.get("error") or (result["held_back"] and not result["unchanged"]) for result in results):
        sys.exit(1)


def _refresh(publisher: "Publisher", recipe: "Recipe", is_quiet: bool) -> dict[str, Any]:
    manifest = None if publisher.force or publisher.fresh else publisher.find_unchanged(recipe)
    if manifest is None:
        return _publish(publisher, recipe, is_quiet)
    live = publisher.store.state(recipe.name).live
    if not is_quiet:
        standing = "" if live == manifest.version else f", which is not live ({live or 'none'} is)"
        say(f"{recipe.name}: unchanged since version {manifest.version}{standing}. --force trains it again.")
    return as_dict(manifest) | {"unchanged": True, "is_live": live == manifest.version}


def _publish(publisher: "Publisher", recipe: "Recipe", is_quiet: bool) -> dict[str, Any]:
    with progress_line(recipe.name) as progress:
        done = publisher.publish(recipe, progress)
    if not is_quiet:
        say(done.report if done.held_back else f"{done.report}\n{done.verdict}\n")
    if done.held_back:
        say(done.verdict, err=True)
    return as_dict(done.manifest) | {"unchanged": False, "is_live": done.is_live}
