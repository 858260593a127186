"""`marginserve predict` and `marginserve evaluate`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from marginserve.cli.flags import from_flags, json_flag, reading_flags, store_flag
from marginserve.cli.output import say, say_json

if TYPE_CHECKING:
    from marginserve.data.scoring_file import ScoringFile
    from marginserve.store.versions import Stored

version_flag = click.option("--version", type=click.IntRange(1), help="By default the live one.")


@click.command()
@click.argument("name")
@click.argument("data", type=click.Path(path_type=Path, readable=False))
@click.option("--id", "id_column", metavar="COLUMN", help="Copy this column to the output.")
@version_flag
@reading_flags
@store_flag
def predict(id_column: str | None, **flags: Any) -> None:
    """Score every row of DATA, as CSV on standard output."""
    from marginserve.data.formats import naming
    from marginserve.data.predictions_csv import predictions_csv

    stored, file = _open(flags)
    with naming(file.path):
        for number, rows in enumerate(file.batches(stored.model.schema, id_column)):
            ids = None if id_column is None or rows.extra is None else rows.extra.alias(id_column)
            sys.stdout.buffer.write(predictions_csv(rows.predict(stored.model), ids, number == 0))
    _say_notes(file)


@click.command()
@click.argument("name")
@click.argument("data", type=click.Path(path_type=Path, readable=False))
@click.option("--label", metavar="COLUMN", help="By default the one that training used.")
@version_flag
@reading_flags
@store_flag
@json_flag
def evaluate(label: str | None, as_json: bool, **flags: Any) -> None:
    """Measure a model on the labelled rows of DATA."""
    from marginserve.data.formats import naming
    from marginserve.training import evaluation
    from marginserve.training.report.text import evaluation_report

    stored, file = _open(flags)
    model, dropped = stored.model, bool(stored.manifest["options"]["classes"])
    with naming(file.path):
        confusion: Any = sum(
            evaluation.count_confusions(labels, rows.predict(model).class_index, len(model.classes))
            for rows, labels in file.labelled_batches(model.schema, model.classes, label, dropped)
        )
    result = asdict(evaluation.evaluate(confusion, model.classes))
    _say_notes(file)
    if as_json:
        say_json({"name": stored.name, "version": stored.version, **result})
    else:
        say(evaluation_report(result, f"{stored.name} version {stored.version}: accuracy"))


def _open(flags: dict[str, Any]) -> tuple["Stored", "ScoringFile"]:
    from marginserve.data.scoring_file import ScoringFile
    from marginserve.data.settings import Reading
    from marginserve.data.training_file import Source
    from marginserve.store.versions import Store

    stored = Store(flags["store"]).load(flags["name"], flags["version"])
    # What means a gap belongs to the data. How a file is written is its own affair.
    missing = (*stored.manifest["options"]["missing"], *(flags["missing"] or ()))
    reading = from_flags(Reading, flags | {"missing": missing})
    return stored, ScoringFile(flags["data"], reading, Source(**stored.manifest["source"]), [])


def _say_notes(file: "ScoringFile") -> None:
    for note in file.notes:
        say(f"Note: {note}", err=True)
