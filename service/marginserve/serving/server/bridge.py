"""ASGI to WSGI. The event loop gathers each whole request first, so a slow client never holds the app.

A small request runs on the loop itself, since a hop to a thread would cost more than the work. A large one
runs in a thread, which leaves the loop free for health checks.
"""

import asyncio
import io
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from marginserve.serving.refusals import Refusal

INLINE_BYTES = 8192
THREADS = 3
BODIES_IN_MEMORY = 8  # Of the largest size. Past this, more large bodies are turned away.


class Bridge:
    def __init__(self, app: Any, max_body_bytes: int) -> None:
        self._app, self._limit = app, max_body_bytes
        self._threads = ThreadPoolExecutor(THREADS)
        self._room = max(BODIES_IN_MEMORY * max_body_bytes, 2**26)

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        environ = _environ(scope)
        size, chunks, held = int(environ.get("CONTENT_LENGTH", 0)), [], 0
        try:
            more = size <= self._limit  # The app refuses the rest by its length alone.
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    return
                chunks.append(message["body"])
                held += len(chunks[-1])
                self._room -= len(chunks[-1])
                is_crowded = self._room < 0 and held > INLINE_BYTES
                more = message["more_body"] and held <= self._limit and not is_crowded
                if is_crowded:
                    environ["marginserve.refusal"] = Refusal(503, "Too many large requests are in progress: try again.")
            environ["CONTENT_LENGTH"] = str(max(size, held))
            environ["wsgi.input"] = io.BytesIO(b"".join(chunks))
            chunks.clear()
            if INLINE_BYTES < held <= self._limit or "HTTP_CONTENT_ENCODING" in environ:
                status, headers, body = await asyncio.get_running_loop().run_in_executor(
                    self._threads, self._run, environ
                )
            else:
                status, headers, body = self._run(environ)
        finally:
            self._room += held
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _run(self, environ: dict[str, Any]) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        started: list[Any] = []
        body = b"".join(self._app(environ, lambda status, headers, _=None: started.extend((status, headers))))
        return int(started[0][:3]), [(name.encode(), value.encode("latin-1")) for name, value in started[1]], body


_CONSTANT = {
    "SCRIPT_NAME": "",
    "SERVER_NAME": "localhost",
    "SERVER_PORT": "80",
    "SERVER_PROTOCOL": "HTTP/1.1",
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "http",
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}
_KEYS = {b"content-length": "CONTENT_LENGTH", b"content-type": "CONTENT_TYPE", b"host": "HTTP_HOST"}


def _environ(scope: dict[str, Any]) -> dict[str, Any]:
    environ: dict[str, Any] = _CONSTANT.copy()
    environ["REQUEST_METHOD"] = scope["method"]
    environ["PATH_INFO"] = scope["path"].encode().decode("latin-1")
    environ["QUERY_STRING"] = scope["query_string"].decode("latin-1")
    for name, value in scope["headers"]:
        environ[_KEYS.get(name) or "HTTP_" + name.decode("latin-1").upper().replace("-", "_")] = value.decode("latin-1")
    return environ
