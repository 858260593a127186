"""One request through a WSGI app, in a thread, as PEP 3333 has it."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from marginserve.serving.http.server.heads import Head

_STATUS = re.compile(r"[2-5]\d\d [^\0\r\n]*", re.ASCII)
_FIELD = re.compile(r"[\w!#$%&'*+.^`|~-]+: [^\0\r\n]*", re.ASCII)
_OURS = frozenset({"connection", "keep-alive", "transfer-encoding", "upgrade", "date"})
_CONSTANTS = {
    "SCRIPT_NAME": "",
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "http",
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}

log = logging.getLogger("marginserve")


class CallerGone(ConnectionError):
    pass


class Outlet(Protocol):
    def send(self, head: str | None, pieces: list[bytes], is_last: bool, closes: bool) -> None:
        """`head` lacks the headers that the server adds. Waits for the previous send, and may raise CallerGone."""

    def fail(self, error: BaseException, has_begun: bool) -> None: ...


def make_environ(head: Head, body: bytes, more: Mapping[str, Any]) -> dict[str, Any]:
    environ = {**_CONSTANTS, **head.environ, **more, "wsgi.input": io.BytesIO(body), "wsgi.errors": sys.stderr}
    if head.length != 0:
        environ["CONTENT_LENGTH"] = str(len(body))
    return environ


def run_app(app: Callable[..., Iterable[bytes]], environ: dict[str, Any], outlet: Outlet) -> None:
    response = _Response(environ, outlet)
    try:
        chunks = app(environ, response.start)
        try:
            for chunk in chunks:
                response.write(chunk)
                if response.has_ended:
                    break
            response.end()
        finally:
            if hasattr(chunks, "close"):
                chunks.close()
    except CallerGone:
        pass
    except BaseException as error:  # Even sys.exit() ends only this thread, and the caller is still waiting.
        if response.has_ended:
            log.error("The app failed after its reply", exc_info=error)
        else:
            outlet.fail(error, response.has_begun)


class _Response:
    def __init__(self, environ: dict[str, Any], outlet: Outlet) -> None:
        self._outlet, self._is_head_only = outlet, environ["REQUEST_METHOD"] == "HEAD"
        self._can_chunk = environ["SERVER_PROTOCOL"] == "HTTP/1.1"
        self._head: str | None = None
        self._left: int | None = None  # Of the body, if its length is known.
        self.has_begun = self.has_ended = False

    def start(self, status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Callable[[bytes], None]:
        if exc_info and self.has_begun:
            raise exc_info[1].with_traceback(exc_info[2])
        if self._head is not None and not exc_info:
            raise RuntimeError("start_response was called twice")
        lines = [f"{name}: {value}" for name, value in headers if name.lower() not in _OURS]
        if not _STATUS.fullmatch(status) or not all(map(_FIELD.fullmatch, lines)):
            raise ValueError("the reply's status or one of its headers is not valid")
        self._left = next((int(value) for name, value in headers if name.lower() == "content-length"), None)
        if self._is_head_only or status[:3] in ("204", "304"):
            self._left = 0
        elif self._left is None and self._can_chunk:
            lines.append("Transfer-Encoding: chunked")
        self._head = "\r\n".join([f"HTTP/1.1 {status}", *lines])
        self._head.encode("latin-1")  # It fails here, where the app can still be told.
        return self.write

    def write(self, chunk: bytes) -> None:
        if not isinstance(chunk, bytes):
            raise TypeError("a reply's body must be bytes")
        if not chunk or self.has_ended:
            return
        if self._left is None:
            self._send([b"%x\r\n" % len(chunk), chunk, b"\r\n"] if self._can_chunk else [chunk], False)
        else:
            chunk = chunk[: self._left]
            self._left -= len(chunk)
            self._send([chunk], not self._left)

    def end(self) -> None:
        if not self.has_ended:
            self._send([b"0\r\n\r\n"] if self._left is None and self._can_chunk else [], True)

    def _send(self, pieces: list[bytes], is_last: bool) -> None:
        if self._head is None:
            raise RuntimeError("the app gave a body before it called start_response")
        head, self.has_begun, self.has_ended = None if self.has_begun else self._head, True, is_last
        # Only closing can tell the client that a body is shorter than its stated length.
        self._outlet.send(head, pieces, is_last, closes=is_last and bool(self._left))
