"""Quick requests run on the worker's event loop, since a hop to a thread would cost more than they do.

Code that is about to do something slow says so here, before it has changed anything. The worker then runs
the request again in a thread, and the loop stays free for health checks.
"""

from contextvars import ContextVar

on_event_loop = ContextVar("on_event_loop", default=False)


class TooSlowForLoop(BaseException):
    """Not an Exception, so that no error handler takes it for a failure."""


def leave_event_loop() -> None:
    if on_event_loop.get():
        raise TooSlowForLoop
