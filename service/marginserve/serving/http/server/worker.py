"""The gunicorn worker: an event loop that gathers whole requests, so that no slow client holds up the app."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from gunicorn.workers import base

from marginserve.serving.http.server.connection import Connection
from marginserve.serving.http.server.shared import Shared
from marginserve.serving.watch.metric_files import make_folder

TICK_SECONDS = 0.25


class Worker(base.Worker):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        make_folder(Path(os.environ["PROMETHEUS_MULTIPROC_DIR"]))  # gunicorn is about to make a file there.
        super().__init__(*arguments)

    def run(self) -> None:
        uvloop.run(self._serve())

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
        self.log.info("Worker finishing its requests")
        shared.is_draining, deadline = True, time.monotonic() + self.cfg.graceful_timeout
        while shared.connections and time.monotonic() < deadline:
            await self._tick(shared)

    async def _tick(self, shared: Shared) -> None:
        self.notify()
        await asyncio.sleep(TICK_SECONDS)
        shared.update_date()
        for connection in list(shared.connections):
            connection.check_progress(TICK_SECONDS)
