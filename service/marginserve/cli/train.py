"""`marginserve train`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from marginserve.cli.flags import NAMES, Several, from_flags, json_flag, reading_flags, store_flag
from marginserve.cli.output import exit_at_once_on_interrupt, report_error, say, say_json
from marginserve.cli.recipes import EXAMPLES, read_recipes, recipe_arguments
from marginserve.errors import MarginserveError, OptionError
from marginserve.options import ALGORITHMS, KERNELS, SCALES, Options

if TYPE_CHECKING:
    from marginserve.training.recipe import Recipe

SEARCHABLE = ("kernel", "C", "gamma", "learning_rate")
# These steer the command. Every other flag describes a model, and can be a key of a recipe.
RUN_FLAGS = ("name", "store", "recipes", "force", "if_empty", "scheduler", "as_json")
_ONLY_FOR = {
    "svm": ("C", "gamma", "degree", "coef0", "memory_mb"),
    "perceptron": ("learning_rate", "epochs", "averaged"),
}


@click.command()
@click.argument("data", required=False)
@click.option("--name", help="The model's name. By default the file's. Without DATA, the one recipe to train.")
@click.option(
    "--label", metavar="COLUMN", help="A name, or a position from 1. By default label, class, target or the last."
)
@click.option("--features", type=NAMES, help="Use these columns only, in this order.")
@click.option("--ignore", type=NAMES, help="Leave these columns out.")
@click.option("--categorical", type=NAMES, help="Treat these columns as categories, even if they hold numbers.")
@click.option("--nullable", type=NAMES, help="Let callers send null for these, though the file has no gaps there.")
@click.option("--classes", type=NAMES, help="Keep only the rows of these classes.")
@click.option("--positive", metavar="CLASS", help="Which of two classes gets positive scores.")
@click.option("--algorithm", type=click.Choice(ALGORITHMS), default=Options.algorithm)
@click.option("--kernel", type=Several("|".join(KERNELS), click.Choice(KERNELS)), show_default=Options.kernel)
@click.option(
    "--C",
    "C",
    type=Several("C", click.FLOAT),
    show_default="1",
    help="The cost of a margin error; inf for a hard margin.",
)
@click.option(
    "--gamma", type=Several("G", click.FLOAT), show_default="1 / (columns x variance)", help="For rbf and poly."
)
@click.option("--degree", default=Options.degree, help="For poly.")
@click.option("--coef0", default=Options.coef0, help="For poly.")
@click.option("--learning-rate", type=Several("RATE", click.FLOAT), show_default="1", help="For the perceptron.")
@click.option("--epochs", default=Options.epochs, help="The most passes that the perceptron makes.")
@click.option("--averaged", is_flag=True, help="Use the perceptron's mean weights, which wander less.")
@click.option("--scale", type=click.Choice(SCALES), show_default="standard; none for sparse rows")
@click.option("--class-weight", type=Several("balanced|A=2,B=1"), help="Make errors on some classes cost more.")
@click.option("--tune", is_flag=True, help="Search the kernel, C and gamma, or the learning rate, unless named.")
@click.option("--test", metavar="FILE", help="Test on this file, and train on all of DATA.")
@click.option("--test-fraction", default=0.2, help="The share of rows held out to test. 0 trains on every row.")
@click.option("--seed", default=Options.seed)
@click.option("--memory-mb", default=Options.memory_mb, help="The most that kernel values may take up.")
@reading_flags
@click.option(
    "--recipes",
    type=click.Path(path_type=Path),
    envvar="MARGINSERVE_RECIPES",
    show_envvar=True,
    help="Recipes to use in place of the store's recipes.toml.",
)
@click.option("--force", is_flag=True, help="Train an unchanged recipe again, and go live despite the gate.")
@click.option("--if-empty", is_flag=True, help="Do nothing if the store has a model.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the search on this Dask cluster.")
@store_flag
@json_flag
@click.pass_context
def train(context: click.Context, /, **flags: Any) -> None:
    """Train a model on DATA, and publish it.

    Without DATA, train every recipe in the store's recipes.toml, or else the Iris examples.
    Several values for --kernel, --C, --gamma or --learning-rate are searched by cross-validation.
    """
    exit_at_once_on_interrupt()
    from marginserve.cli.publishing import Publisher

    publisher = Publisher(flags["store"], flags["force"], flags["scheduler"], flags["as_json"])
    if flags["if_empty"] and publisher.store.names():
        return
    if flags["data"] is not None:
        name = flags["name"] or re.sub(r"[^A-Za-z0-9_-]+", "-", Path(flags["data"]).name.split(".")[0]).strip("-_")
        results = [publisher.train(_make_recipe(context, name, Path()))]
    elif given := [name for name in flags if name not in RUN_FLAGS and _was_given(context, name)]:
        raise OptionError(f"{_flag(given[0])} needs DATA. For a recipe, set it in recipes.toml.")
    else:
        path, recipes = read_recipes(flags["recipes"], flags["store"], flags["name"])
        results = []
        for name, table in recipes.items():
            try:
                results.append(publisher.refresh(_parse_recipe(context, name, table, path.parent)))
            except (MarginserveError, click.UsageError) as error:
                message = error.format_message() if isinstance(error, click.UsageError) else str(error)
                report_error(f"Recipe {name}: {message}")
                results.append({"name": name, "error": message})
    if flags["as_json"]:
        say_json(results[0] if flags["data"] or flags["name"] else {"models": results})
    if any(result.get("error") or (result["held_back"] and not result["unchanged"]) for result in results):
        sys.exit(1)


def _parse_recipe(context: click.Context, name: str, table: Any, folder: Path) -> "Recipe":
    """Through the command's own parser, so that a recipe cannot mean anything else than its flags."""
    keys = {parameter.name or "": parameter for parameter in train.params if parameter.name not in RUN_FLAGS}
    return _make_recipe(train.make_context("train", recipe_arguments(table, keys), context.parent), name, folder)


def _make_recipe(context: click.Context, name: str, folder: Path) -> "Recipe":
    from marginserve.data.settings import Reading, Selection
    from marginserve.store.versions import check_name
    from marginserve.training.recipe import Recipe

    flags = context.params
    check_name(name)
    _check_flags_apply(context)
    single = {key: value for key, value in flags.items() if key not in SEARCHABLE}
    return Recipe(
        name=name,
        data=EXAMPLES / "iris.csv" if flags["data"] == "example:iris" else folder / flags["data"],
        reading=from_flags(Reading, flags),
        selection=from_flags(Selection, flags),
        options=from_flags(Options, single | {"class_weight": _class_weight(flags["class_weight"])}),
        grid={key: flags[key] for key in SEARCHABLE if flags[key]},
        tune=flags["tune"],
        test=folder / flags["test"] if flags["test"] else None,
        test_fraction=flags["test_fraction"],
    )


def _check_flags_apply(context: click.Context) -> None:
    flags = context.params
    if flags["test"] and _was_given(context, "test_fraction"):
        raise OptionError("Give --test or --test-fraction, not both.")
    for algorithm, names in _ONLY_FOR.items():
        unused = [name for name in names if algorithm != flags["algorithm"] and _was_given(context, name)]
        if unused:
            say(f"Note: {_flag(unused[0])} has no effect without --algorithm {algorithm}.", err=True)
    if flags["gamma"] and flags["algorithm"] == "svm" and not (flags["kernel"] or flags["tune"]):
        say("Note: --gamma has no effect without --kernel rbf or --kernel poly.", err=True)


def _class_weight(parts: tuple[str, ...] | None) -> str | dict[str, float] | None:
    if parts is None or parts == ("balanced",):
        return parts and parts[0]
    try:
        return {part.rpartition("=")[0].strip(): float(part.rpartition("=")[2]) for part in parts}
    except ValueError:
        raise OptionError("--class-weight takes balanced, or classes and weights such as yes=5,no=1.") from None


def _was_given(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) is ParameterSource.COMMANDLINE


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
