"""One client's connection: httptools parses HTTP/1.1, and each whole request goes to the WSGI app."""

import asyncio
import io
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from functools import partial
from typing import Any, TypeAlias, cast
from urllib.parse import unquote_to_bytes

import httptools

from marginserve.serving.http.offloading import TooSlowForLoop, on_event_loop
from marginserve.serving.http.refusals import Refusal
from marginserve.serving.settings import Settings

MAX_HEAD_BYTES = 65_536
INLINE_BYTES = 2**20  # A larger body always goes to a thread.
SMALL_BYTES = 16_384  # A body this small is never turned away for lack of room.
BYTES_PER_SECOND = 32_768  # A transfer at least this quick is never cut off.
THREADS = 3

Environ: TypeAlias = dict[str, Any]

_BLANK: Environ = {
    "REQUEST_METHOD": "GET",
    "SCRIPT_NAME": "",
    "PATH_INFO": "",
    "SERVER_NAME": "localhost",
    "SERVER_PORT": "80",
    "SERVER_PROTOCOL": "HTTP/1.1",
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "http",
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
    "marginserve.keep_alive": False,
}
_KEYS = {b"CONTENT-LENGTH": "CONTENT_LENGTH", b"CONTENT-TYPE": "CONTENT_TYPE", b"HOST": "HTTP_HOST"}
_H2C_OFFER = b"\r\nUpgrade: h2c"


class Shared:
    """What a worker's connections have in common."""

    def __init__(self, app: Any, settings: Settings) -> None:
        self.app, self.timeout, self.body_limit = app, settings.client_timeout, settings.max_body_bytes
        self.room = max(8 * self.body_limit, 2**26)  # For all the bodies in memory.
        self.threads = ThreadPoolExecutor(THREADS)
        self.connections: set[Connection] = set()
        self.is_draining = False
        self.update_date()

    def update_date(self) -> None:
        self.date = f"Date: {formatdate(usegmt=True)}"

    def answer(self, environ: Environ, body: bytes) -> bytes:
        started: list[Any] = []
        environ["wsgi.input"] = io.BytesIO(body)
        chunks = self.app(environ, lambda status, headers, _=None: started.extend((status, headers)))
        if self.is_draining:
            environ["marginserve.keep_alive"] = False
        ending = "\r\n" if environ["marginserve.keep_alive"] else "Connection: close\r\n\r\n"
        head = "\r\n".join([f"HTTP/1.1 {started[0]}", *map(": ".join, started[1]), self.date, ending])
        return b"".join([head.encode("latin-1"), *chunks])


class Connection(asyncio.Protocol):
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._parser: Any = httptools.HttpRequestParser(self)
        self._environ: Environ | None = None  # Of the request being received. None while the rest is discarded.
        self._url, self._body = b"", io.BytesIO()
        self._head_bytes: int | None = 0  # None while a body is arriving.
        self._waiting: deque[tuple[Environ, bytes]] = deque()  # Whole requests, in order.
        self._is_in_thread = self._is_write_blocked = False
        self._waited, self._unsent = 0.0, 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._shared.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.connections.discard(self)
        self._stop_receiving()

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            # Java's client offers HTTP/2 like this by default, and the parser would then skip the body.
            if 0 <= data.find(_H2C_OFFER, 0, 2048) < data.find(b"\r\n\r\n"):
                data = data.replace(_H2C_OFFER, b"", 1)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            pass  # The request is answered as it stands, and the connection closed.
        except httptools.HttpParserError:
            self._waiting.append((_refused(400, "The request is not valid HTTP."), b""))
        if (self._head_bytes or 0) > MAX_HEAD_BYTES:
            self._waiting.append((_refused(431, f"The request's head is over {MAX_HEAD_BYTES:,} bytes."), b""))
        self._answer_waiting()

    def eof_received(self) -> bool:
        """A client that only closed its sending side still gets the answer that it waits for."""
        return self._is_in_thread

    def pause_writing(self) -> None:
        self._is_write_blocked = True

    def resume_writing(self) -> None:
        self._is_write_blocked = False
        self._answer_waiting()

    def check_progress(self, seconds: float) -> None:
        """Drop a client that has kept the server waiting too long, to send or to receive."""
        unsent = self._transport.get_write_buffer_size()
        sent, self._unsent = max(0, self._unsent - unsent), unsent
        self._waited = 0.0 if self._is_in_thread else max(0.0, self._waited + seconds - sent / BYTES_PER_SECOND)
        is_idle = self._environ is None and self._waited > seconds and not unsent
        if self._waited > self._shared.timeout + seconds or (is_idle and self._shared.is_draining):
            self._transport.abort()

    # httptools calls these.

    def on_message_begin(self) -> None:
        self._environ, self._url, self._waited = _BLANK.copy(), b"", 0.0

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._environ is not None and self._head_bytes is not None:  # Not a trailer.
            name = name.upper()
            key = _KEYS.get(name) or "HTTP_" + name.decode("latin-1").replace("-", "_")
            self._environ[key] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        environ, parser, url = self._environ, self._parser, httptools.parse_url(self._url)
        assert environ is not None
        self._head_bytes, path = None, url.path or b"/"
        environ["REQUEST_METHOD"] = parser.get_method().decode()
        environ["PATH_INFO"] = (unquote_to_bytes(path) if b"%" in path else path).decode("latin-1")
        is_lasting = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        environ["marginserve.keep_alive"] = is_lasting and not parser.should_upgrade()
        if int(environ.get("CONTENT_LENGTH", 0)) > self._shared.body_limit:
            self._finish_request()  # The app refuses it by its length alone.
        elif "HTTP_EXPECT" in environ and not (self._waiting or self._is_in_thread):
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        if self._environ is None:
            return
        self._shared.room -= self._body.write(chunk)
        self._waited = max(0.0, self._waited - len(chunk) / BYTES_PER_SECOND)
        if self._shared.room < 0 and self._body.tell() > SMALL_BYTES:
            self._environ["marginserve.refusal"] = Refusal(503, "Too many large requests are in progress: try again.")
            self._finish_request()
        elif self._body.tell() > self._shared.body_limit:
            self._finish_request()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        self._finish_request()

    def _finish_request(self) -> None:
        if self._environ is not None:
            if body := self._body.getvalue():
                self._environ["CONTENT_LENGTH"] = str(len(body))
            self._waiting.append((self._environ, body))
            self._environ, self._body = None, io.BytesIO()

    def _stop_receiving(self) -> None:
        self._shared.room += self._body.tell() + sum(len(body) for _, body in self._waiting)
        self._parser, self._environ, self._body = None, None, io.BytesIO()
        self._waiting.clear()

    def _answer_waiting(self) -> None:
        transport = self._transport
        while self._waiting and not (self._is_in_thread or self._is_write_blocked or transport.is_closing()):
            environ, body = self._waiting.popleft()
            reply = self._answer_inline(environ, body)
            if reply is None:
                self._is_in_thread = True
                job = asyncio.wrap_future(self._shared.threads.submit(self._shared.answer, environ, body))
                job.add_done_callback(partial(self._answered_in_thread, environ, len(body)))
            else:
                self._send(environ, len(body), reply)
        # Requests sent ahead of their turn wait in the client's buffers, not here.
        if bool(self._waiting) == transport.is_reading() and not transport.is_closing():
            (transport.pause_reading if self._waiting else transport.resume_reading)()

    def _answer_inline(self, environ: Environ, body: bytes) -> bytes | None:
        if len(body) > INLINE_BYTES or "HTTP_CONTENT_ENCODING" in environ:
            return None
        on_event_loop.set(True)
        try:
            return self._shared.answer(environ, body)
        except TooSlowForLoop as signal:
            signal.__traceback__ = None  # Flask's frame refers back to it, and the cycle would keep the rows.
            return None

    def _answered_in_thread(self, environ: Environ, size: int, job: "asyncio.Future[bytes]") -> None:
        self._is_in_thread = False
        self._send(environ, size, job.result())
        self._answer_waiting()

    def _send(self, environ: Environ, size: int, reply: bytes) -> None:
        self._shared.room += size
        self._waited = 0.0
        if not self._transport.is_closing():
            self._transport.write(reply)
            if environ["marginserve.keep_alive"]:
                return
            if self._head_bytes == 0:
                self._transport.close()
            else:  # The client is still sending. Closing now would reset the connection and lose it the reply.
                self._stop_receiving()
                self._transport.write_eof()


def _refused(status: int, sentence: str) -> Environ:
    """A request in name only. The app renders, counts and logs its refusal like any other."""
    return _BLANK | {"marginserve.refusal": Refusal(status, sentence)}
