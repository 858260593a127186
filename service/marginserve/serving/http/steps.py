"""Slow work is a generator that stops every few milliseconds, so that a server can share its time between requests."""

from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias, TypeVar

STEP_SECONDS = 0.005
SMALL_BYTES = 16_384  # A body of this size is read at once, and is never turned away for lack of room.

T = TypeVar("T")

_background = ThreadPoolExecutor(2, "background")


class Outlook(NamedTuple):
    """What work says of itself when it stops."""

    seconds: float  # An estimate of what is left to do.
    held_bytes: int = 0  # What it keeps in memory while it waits, beside the request's body.
    awaited: Future[Any] | None = None  # It cannot go on before this is done.


Steps: TypeAlias = Generator[Outlook, None, T]


def in_background(function: Callable[[], T], held_bytes: int) -> Steps[T]:
    """For what cannot be cut into steps."""
    running = _background.submit(function)
    try:
        yield Outlook(0, held_bytes, running)
        return running.result()
    finally:
        running.cancel()
        del running  # An exception refers to this frame.


def run_to_end(steps: Steps[T]) -> T:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: T = end.value
        return result
