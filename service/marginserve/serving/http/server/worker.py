"""The gunicorn worker: an event loop that gathers whole requests, so that no slow client holds up the app."""

import asyncio
import os
import signal
import socket
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from gunicorn.workers import base

from marginserve.serving.http.server.connection import Connection
from marginserve.serving.http.server.shared import Shared
from marginserve.serving.watch.metric_files import make_folder

TICK_SECONDS = 0.25
FINISH_SECONDS = 30  # After SIGTERM, for the requests in flight.
EXIT_SECONDS = 2  # After those, to write the last of the prediction log. Then gunicorn kills the worker.
KERNEL_UNSENT_BYTES = 2**19


class Worker(base.Worker):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        make_folder(Path(os.environ["PROMETHEUS_MULTIPROC_DIR"]))  # gunicorn is about to make a file there.
        super().__init__(*arguments)

    def run(self) -> None:
        self._finish_seconds = FINISH_SECONDS
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, self._hurry)
        for listener in self.sockets:
            _limit_unsent(listener.sock)
        uvloop.run(self._serve())

    def _hurry(self, *_: Any) -> None:
        """gunicorn's own handler would exit from inside the loop, and leave threads waiting for it."""
        self.alive, self._finish_seconds = False, 0

    async def _serve(self) -> None:
        loop, shared = asyncio.get_running_loop(), Shared(self.wsgi, self.app.settings)
        servers = [
            await loop.create_server(partial(Connection, shared), sock=listener.sock, backlog=self.cfg.backlog)
            for listener in self.sockets
        ]
        self.log.info("Worker ready")
        while self.alive and self.ppid == os.getppid():
            await self._tick(shared)
        for server in servers:
            server.close()
        await self._finish(shared)

    async def _finish(self, shared: Shared) -> None:
        self.log.info("Worker finishing its requests")
        shared.is_draining, started = True, time.monotonic()
        while shared.connections and time.monotonic() < started + self._finish_seconds:
            await self._tick(shared)
        for connection in list(shared.connections):
            connection.drop()
        await asyncio.to_thread(shared.threads.shutdown)  # They need the loop until they end.

    async def _tick(self, shared: Shared) -> None:
        self.notify()
        await asyncio.sleep(TICK_SECONDS)
        shared.update_date()
        for connection in list(shared.connections):
            connection.check_progress(TICK_SECONDS)


def _limit_unsent(listener: socket.socket) -> None:
    """The kernel would take megabytes of a reply at once, and a slow reader would then look like a stalled one."""
    with suppress(AttributeError, OSError):  # Not every system has the option, and no unix socket does.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, KERNEL_UNSENT_BYTES)
