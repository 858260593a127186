"""`marginserve serve`."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from marginserve.cli.flags import F, store_flag
from marginserve.errors import OptionError
from marginserve.serving.settings import Settings, read_keys

_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def _setting(flag: str, **details: Any) -> Callable[[F], F]:
    name = flag.removeprefix("--").replace("-", "_")
    details.setdefault("default", getattr(Settings, name, None))
    return click.option(flag, envvar=f"MARGINSERVE_{name.upper()}", show_envvar=True, **details)


@click.command()
@_setting("--bind", help="HOST:PORT, or unix:PATH.")
@_setting("--workers", type=int, show_default="one for each usable CPU")
@_setting("--app", metavar="MODULE:NAME", help="Your own app, made with create_app(), to run in place of ours.")
@_setting("--default-model", help="The model for requests that name none.")
@_setting("--api-keys-file", type=click.Path(path_type=Path), help="One key a line. Or set MARGINSERVE_API_KEYS=A,B.")
@_setting("--max-body-mb", type=float, help="The largest body, after any decompression.")
@_setting("--max-reply-mb", type=float, help="The largest reply to a batch.")
@_setting("--max-rows", type=int, help="The most rows in one request.")
@_setting("--max-depth", type=int, help="The deepest nesting of JSON.")
@_setting("--client-timeout", type=float, help="Seconds after which an idle or stalled connection is dropped.")
@_setting("--drift-window", type=float, help="Seconds of recent traffic that drift is measured on.")
@_setting("--access-log", is_flag=True, help="Log every request, not only those that fail.")
@_setting("--prediction-log", type=click.Path(path_type=Path), metavar="DIR", help="Write every answer to this folder.")
@_setting("--prediction-log-mb", type=float, help="Past this size, the log's oldest files are removed.")
@_setting("--log-features", is_flag=True, help="Put the rows' feature values in the prediction log too.")
@store_flag
def serve(app: str | None, api_keys_file: Path | None, **flags: Any) -> None:
    """Serve the store's live models over HTTP."""
    if sys.platform == "win32":
        raise OptionError(
            "`serve` needs gunicorn, which does not run on Windows. Serve this store from WSL or from a container."
        )
    settings = Settings(**flags, api_keys=read_keys(api_keys_file))
    for name in _THREAD_VARIABLES:  # The workers already fill the cores. This must precede NumPy's import.
        os.environ.setdefault(name, "1")
    from marginserve.serving.http.server.launcher import launch

    launch(settings, app)
