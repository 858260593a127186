"""What a worker's connections have in common."""

from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from math import inf
from typing import Any, NamedTuple

from flask import Flask

from marginserve.serving.http.server.room import Room
from marginserve.serving.http.server.shortcut import Shortcut
from marginserve.serving.http.server.workload import LANES, Workload
from marginserve.serving.settings import Settings

PLAIN_THREADS = 4
LANE_THREADS = 100  # In an extended app each request has a thread, which waits while its steps take their turn.


class Loaded(NamedTuple):
    wsgi: Any  # What requests are given to. It may be middleware round `app`.
    app: Flask
    is_plain: bool  # Nothing has been added to it, so the shortcut may be taken.


class Shared:
    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        self.wsgi, self.is_plain, self.shortcut = loaded.wsgi, loaded.is_plain, Shortcut(loaded.app)
        self.timeout, self.body_limit, self.room = settings.client_timeout, settings.max_body_bytes, Room(settings)
        self.workload = Workload(self.room, inf if self.is_plain else LANE_THREADS)
        # There are always threads to spare for the requests that wait in no lane.
        self.threads = ThreadPoolExecutor(PLAIN_THREADS if self.is_plain else LANE_THREADS * (len(LANES) + 1))
        self.connections: set[Any] = set()
        self.is_draining = False
        self.update_date()

    def update_date(self) -> None:
        self.date = f"Date: {formatdate(usegmt=True)}"
