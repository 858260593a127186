"""`marginserve predict` and `marginserve evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from marginserve.cli.flags import json_flag, option_flags, store_flag
from marginserve.cli.output import as_dict, report_error, say, say_json
from marginserve.errors import OptionError, counted
from marginserve.options import Reading

if TYPE_CHECKING:
    from marginserve.release.scoring import ScoringRun

version_flag = click.option("--version", type=click.IntRange(1), help="By default the live one.")


@click.command()
@click.argument("name")
@click.argument("data", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--id", "ids", metavar="COLUMN", multiple=True, help="Copy this column to the output. It can be repeated."
)
@click.option("--probabilities", is_flag=True, help="Add a column for each class with its probability.")
@version_flag
@option_flags(Reading)
@store_flag
def predict(ids: tuple[str, ...], probabilities: bool, **flags: Any) -> None:
    """Score every row of DATA, as CSV on standard output."""
    run = _start(flags)
    for lines in run.predictions_csv(ids, probabilities):
        sys.stdout.buffer.write(lines)
    _finish(run, "Each has a line with no prediction.")


@click.command()
@click.argument("name")
@click.argument("data", type=click.Path(path_type=Path, readable=False))
@click.option("--label", metavar="COLUMN", help="By default the one that training used.")
@click.option(
    "--log", type=click.Path(path_type=Path), metavar="DIR", help="Measure the answers in this prediction log instead."
)
@click.option("--id", "id_column", metavar="COLUMN", help="With --log, DATA's column of ids. By default the model's.")
@version_flag
@option_flags(Reading)
@store_flag
@json_flag
def evaluate(label: str | None, log: Path | None, id_column: str | None, as_json: bool, **flags: Any) -> None:
    """Measure a model on the labelled rows of DATA. With --log, DATA needs only ids and their true labels."""
    if log:
        _evaluate_log(log, id_column, label, as_json, flags)
    elif id_column:
        raise OptionError("--id joins the labels to a prediction log, so it needs --log DIR.")
    else:
        _evaluate_rows(label, as_json, flags)


def _evaluate_log(log: Path, id_column: str | None, label: str | None, as_json: bool, flags: dict[str, Any]) -> None:
    from marginserve.release.live_accuracy import measure_log
    from marginserve.release.report.live import live_report
    from marginserve.store.versions import Store

    store, reading = Store(flags["store"]), _reading(flags)
    result = measure_log(store, flags["name"], flags["version"], log, flags["data"], reading, id_column, label)
    if as_json:
        say_json(as_dict(result))
    else:
        say(live_report(result))
    _say_notes(result.notes)


def _evaluate_rows(label: str | None, as_json: bool, flags: dict[str, Any]) -> None:
    from marginserve.release.report.text import evaluation_report

    run = _start(flags)
    result, manifest = run.evaluate(label), run.manifest
    if result and as_json:
        say_json({"name": manifest.name, "version": manifest.version, **as_dict(result)})
    elif result:
        say(evaluation_report(result, f"{manifest.name} version {manifest.version}: accuracy"))
        for warning in result.warnings:
            say(f"\nWarning: {warning}")
    _finish(run, "The figures leave them out.")


def _start(flags: dict[str, Any]) -> "ScoringRun":
    from marginserve.release.scoring import ScoringRun
    from marginserve.store.versions import Store

    return ScoringRun(Store(flags["store"]), flags["name"], flags["version"], flags["data"], _reading(flags))


def _reading(flags: dict[str, Any]) -> Reading:
    return Reading(**{name: flags[name] for name in Reading.declared()})


def _say_notes(notes: list[str]) -> None:
    for note in notes:
        say(f"Note: {note}", err=True)


def _finish(run: "ScoringRun", consequence: str) -> None:
    _say_notes(run.notes)
    if run.scorer.refused:
        say("\n".join(run.scorer.reasons), err=True)
        report_error(f"{run.path}: {counted(run.scorer.refused, 'row')} cannot be scored. {consequence}")
        sys.exit(1)
