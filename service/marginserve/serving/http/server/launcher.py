"""Start gunicorn."""

import gc
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import joblib
import orjson
from gunicorn.app.base import BaseApplication
from gunicorn.errors import AppImportError
from gunicorn.util import import_app, parse_address

from marginserve.errors import OptionError, StoreError
from marginserve.serving.app import Launch, create_app
from marginserve.serving.http.catalogue import example_request
from marginserve.serving.http.server.shared import Loaded
from marginserve.serving.http.server.shortcut import is_untouched
from marginserve.serving.http.server.worker import EXIT_SECONDS, FINISH_SECONDS, Worker
from marginserve.serving.settings import Settings
from marginserve.serving.watch.logs import LOGGING
from marginserve.serving.watch.metric_files import use_seat
from marginserve.store.log_folder import LogFolder
from marginserve.store.versions import Store


def launch(settings: Settings, app_name: str | None = None) -> None:
    """`app_name` is a user's app, as gunicorn takes it: MODULE:NAME, or MODULE:FACTORY()."""
    _check_address(settings.bind)
    if settings.prediction_log:
        LogFolder(settings.prediction_log, settings.prediction_log_mb).check_writable()
    # A new folder each time: the workers' counters add up in it, and must start from zero.
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="marginserve-")
    master = os.getpid()
    try:
        _Application(settings, app_name, folder).run()
    finally:
        if os.getpid() == master:  # Workers leave through here too.
            shutil.rmtree(folder, ignore_errors=True)


def _check_address(bind: str) -> None:
    try:
        address = parse_address(bind)
    except RuntimeError as error:
        raise OptionError(f"--bind takes HOST:PORT or unix:PATH: {error}") from None
    if bind.isdecimal():
        raise OptionError(
            f"--bind takes HOST:PORT, such as 127.0.0.1:{bind}, or 0.0.0.0:{bind} to reach it from elsewhere."
        )
    if isinstance(address, tuple) and not 0 <= address[1] <= 65535:
        raise OptionError(f"--bind has the port {address[1]}, but ports go from 1 to 65535.")


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, app_name: str | None, folder: str) -> None:
        self.settings, self._app_name, self._folder = settings, app_name, folder
        super().__init__()

    def load_config(self) -> None:
        config = {
            "bind": self.settings.bind,
            "workers": self.settings.workers or joblib.cpu_count(),  # It heeds affinity and cgroup quotas.
            "worker_class": Worker,
            "graceful_timeout": FINISH_SECONDS + EXIT_SECONDS,
            "logconfig_dict": LOGGING,
            "control_socket_disable": True,
            "proc_name": "marginserve",
            "pre_fork": _give_seat,
            "post_fork": lambda _server, worker: use_seat(Path(self._folder), worker.seat),
            "worker_tmp_dir": self._folder,
            "when_ready": self._greet,
        }
        for name, value in config.items():
            self.cfg.set(name, value)

    def load(self) -> Loaded:
        loaded = self._load_app()
        sys.setswitchinterval(0.001)  # The longest that a thread keeps the event loop waiting.
        # A batch makes thousands of short-lived lists, and the collector would keep stopping to look at them.
        gc.freeze()
        gc.set_threshold(20_000)
        # Once glibc has freed a block this large, it stops handing smaller ones back after every request.
        bytes(2**23)
        return loaded

    def _load_app(self) -> Loaded:
        Launch.settings = self.settings
        if not self._app_name:
            app = create_app()
            return Loaded(app, app, is_untouched(app))
        sys.path.insert(0, str(Path.cwd()))
        wsgi = import_app(self._app_name)
        if not Launch.app:
            raise AppImportError(f"--app {self._app_name} never called marginserve.serving.app.create_app().")
        return Loaded(wsgi, Launch.app, is_plain=False)

    def _greet(self, server: Any) -> None:
        url, store = str(server.LISTENERS[0]).replace("0.0.0.0", "127.0.0.1"), Store(self.settings.store)
        advice = "There is no model yet. `marginserve train` makes some, and they go live without a restart."
        for name in store.names()[-1:]:
            with suppress(StoreError):
                body = orjson.dumps(example_request(store.load(name))).decode()
                key = ' -H "X-API-Key: $KEY"' if self.settings.api_keys else ""
                is_printable = len(body) < 2000 and body.isprintable()
                call = f"/predict -d {shlex.quote(body)}" if is_printable else f"/models/{name}"
                where = f"--unix-socket {shlex.quote(url[5:])} localhost" if url.startswith("unix:") else url
                advice = f"Try it:\n\n  curl{key} {where}{call}"
        print(f"\nmarginserve is at {url}. {advice}\n", flush=True)


def _give_seat(server: Any, worker: Any) -> None:
    taken = {other.seat for other in server.WORKERS.values()}
    worker.seat = next(seat for seat in count() if seat not in taken)
