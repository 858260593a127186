"""A request as the scoring views see it, whether it came through Flask's dispatch or the worker's shortcut."""

import random
import re
from collections.abc import Mapping
from time import perf_counter

_SANE_ID = re.compile(r"[\w.:/+=-]{1,128}", re.ASCII)


class Call:
    __slots__ = ("body", "environ", "id", "started")

    def __init__(self, environ: Mapping[str, str], body: bytes = b"") -> None:
        self.environ, self.body, self.started = environ, body, perf_counter()
        given = environ.get("HTTP_X_REQUEST_ID")
        self.id: str = given if given and _SANE_ID.fullmatch(given) else random.randbytes(12).hex()
