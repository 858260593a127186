"""The gunicorn worker: uvicorn's, with limits on slow clients and long headers that it lacks."""

import asyncio
from http import HTTPStatus
from typing import Any

import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn_worker import UvicornWorker

from marginserve.serving.refusals import Refusal

MAX_HEAD_BYTES = 65_536
BYTES_PER_SECOND = 32_768  # An upload at least this quick is never cut off.


class GuardedProtocol(HttpToolsProtocol):
    """A connection is dropped once the server has waited `timeout_keep_alive` seconds for its client."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes: int | None = 0  # None once the head is complete.
        self._waited, self._unsent = 0.0, 0
        self._tick = min(1.0, self.timeout_keep_alive / 4)
        self._timer = self.loop.call_later(self._tick, self._check_progress)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            # Java's client offers HTTP/2 like this by default, and the parser would then skip the body.
            if (offer := data.find(b"\r\nUpgrade: h2c\r\n", 0, 2048)) >= 0 and offer < data.find(b"\r\n\r\n"):
                data = data[:offer] + data[offer + len(b"\r\nUpgrade: h2c") :]
        elif not self.cycle.response_complete:
            self._waited = max(0.0, self._waited - len(data) / BYTES_PER_SECOND)
        super().data_received(data)
        if self._head_bytes and self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(Refusal(431, f"The request's line and headers are over {MAX_HEAD_BYTES:,} bytes."))

    def on_message_begin(self) -> None:
        self._waited = 0.0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._head_bytes = None

    def on_message_complete(self) -> None:
        self._head_bytes, self._waited = 0, 0.0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(Refusal(400, "The request is not valid HTTP."))

    def _refuse(self, refusal: Refusal) -> None:
        if not self.transport.is_closing():
            body, status = orjson.dumps(refusal.body), HTTPStatus(refusal.status)
            head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
            self.transport.write(f"{head}content-length: {len(body)}\r\nconnection: close\r\n\r\n".encode() + body)
            self.transport.close()

    def _check_progress(self) -> None:
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        is_ours = cycle is not None and not (cycle.more_body or cycle.response_complete or unsent)
        sent, self._unsent = max(0, self._unsent - unsent), unsent
        self._waited = 0.0 if is_ours else max(0.0, self._waited + self._tick - sent / BYTES_PER_SECOND)
        if self._waited > self.timeout_keep_alive + self._tick:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(self._tick, self._check_progress)


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: dict[str, Any] = {  # noqa: RUF012
        "http": GuardedProtocol,
        "loop": "uvloop",
        "ws": "none",
        "lifespan": "off",
        "interface": "asgi3",
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
    }
