"""Writing to a terminal."""

import json
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

# Names and labels come from users' files, and must not be able to steer the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_CLEAR_LINE = "\r\x1b[K"


def say(text: str, err: bool = False) -> None:
    click.echo(_CONTROL.sub(lambda found: repr(found[0])[1:-1], text), err=err)


def say_json(data: Any) -> None:
    click.echo(json.dumps(data, allow_nan=False))


def as_dict(record: Any) -> dict[str, Any]:
    import msgspec

    fields: dict[str, Any] = msgspec.to_builtins(record)
    return fields


def report_error(message: str) -> None:
    say(f"Error: {message}", err=True)


@contextmanager
def progress_line(name: str) -> Iterator[Callable[[str], None] | None]:
    """On a terminal, one line that keeps up with a long fit. Quick fits show nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    started = shown = time.monotonic()

    def show(text: str) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown > 0.2:
            shown, line = now, f"{name}: {text} ({now - started:.0f} s)"
            click.echo(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], nl=False, err=True)

    try:
        yield show
    finally:
        shown = float("inf")
        click.echo(_CLEAR_LINE, nl=False, err=True)


def exit_at_once_on_interrupt() -> None:
    """A normal exit would wait for the solvers' threads. Publishing is atomic, so none is needed."""

    def stop(*_: object) -> None:
        os.write(2, b"\nInterrupted. No unfinished model was saved.\n")
        os._exit(130)

    signal.signal(signal.SIGINT, stop)
