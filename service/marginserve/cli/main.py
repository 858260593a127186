"""The `marginserve` command."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from marginserve.cli.models import models
from marginserve.cli.output import report_error
from marginserve.cli.scoring import evaluate, predict
from marginserve.cli.serve import serve
from marginserve.cli.train import train
from marginserve.errors import MarginserveError, OptionError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MarginserveError as error:
            report_error(str(error))
            sys.exit(2 if isinstance(error, OptionError) else 1)
        except MemoryError:
            report_error("There is not enough memory for this file. Use fewer rows or --features.")
            sys.exit(1)


@click.group(
    cls=_Commands,
    commands=[train, predict, evaluate, models, serve],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(package_name="marginserve")
def cli() -> None:
    """From a labelled file to a monitored perceptron or SVM service.

    Start with `marginserve train`, then `marginserve serve`.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing makes a million lasting objects. By default the collector would keep going over them, even at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    cli(prog_name="marginserve")
