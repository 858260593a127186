"""The sending half of a connection: a reply's head and pieces, and the memory that they take until they are gone."""

import asyncio
import socket
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus

from marginserve.serving.http.replies import Reply
from marginserve.serving.http.server.shared import Shared

JOIN_BYTES = 2**16  # Pieces of less than this in all are copied into one write.

_STATUS_LINES = {each.value: f"HTTP/1.1 {each.value} {each.phrase}" for each in HTTPStatus} | {499: "HTTP/1.1 499 "}


class Sender:
    def __init__(self, shared: Shared, transport: asyncio.Transport, on_end: Callable[[], None]) -> None:
        """`on_end` is called when a whole reply has left."""
        self._shared, self._transport, self._on_end = shared, transport, on_end
        transport.set_write_buffer_limits(0)
        self.is_busy = False  # From a whole request until its reply has left.
        self.keeps_alive, self._is_head_only, self._request_bytes = True, False, 0
        self._has_begun = self._has_probed = False
        self._unsent = 0  # What the transport holds.
        self._on_drained: Callable[[], None] | None = None

    @cached_property
    def addresses(self) -> dict[str, str]:
        """As a WSGI environ has them. A unix socket has none."""
        local, remote = (self._transport.get_extra_info(side) for side in ("sockname", "peername"))
        if not (isinstance(local, tuple) and isinstance(remote, tuple)):
            return {"SERVER_NAME": "localhost", "SERVER_PORT": "80", "REMOTE_ADDR": ""}
        server = {"SERVER_NAME": local[0], "SERVER_PORT": str(local[1])}
        return server | {"REMOTE_ADDR": remote[0], "REMOTE_PORT": str(remote[1])}

    def expect_reply(self, keeps_alive: bool, is_head_only: bool, request_bytes: int) -> None:
        self.is_busy, self._has_begun = True, False
        self.keeps_alive, self._is_head_only, self._request_bytes = keeps_alive, is_head_only, request_bytes

    def send_reply(self, reply: Reply) -> None:
        head = "\r\n".join([_STATUS_LINES[reply.status], *map(": ".join, reply.headers)])
        self.send(head, [] if self._is_head_only else reply.pieces, True, False)

    def send(
        self, head: str | None, pieces: list[bytes], is_last: bool, closes: bool, then: Callable[[], None] | None = None
    ) -> None:
        """`then` is called when the pieces have left, unless they are the last."""
        if head and is_last and head[9:12] == "503" and "\r\nRetry-After" in head:
            pause = self._shared.workload.pause_before_refusal(self._request_bytes)
            asyncio.get_running_loop().call_later(pause, self._write, head, pieces, closes, self._end)
        else:
            self._write(head, pieces, closes, self._end if is_last else then)

    def drained(self) -> None:
        self._release()
        then, self._on_drained = self._on_drained, None
        if then:
            then()

    def lost(self) -> None:
        self._release()
        self._on_drained = None

    def has_caller_gone(self) -> bool:
        """After the end of the input. A caller that only closed its sending side is still waiting.

        Only a write tells them apart, and every reply begins with the same byte.
        """
        if not (self._has_begun or self._has_probed):
            self._has_probed = True
            self._transport.write(b"H")
        if self._transport.is_closing():
            return True
        return bool(self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

    def _write(self, head: str | None, pieces: list[bytes], closes: bool, then: Callable[[], None] | None) -> None:
        transport, shared = self._transport, self._shared
        if transport.is_closing():
            return
        if closes or shared.is_draining:
            self.keeps_alive = False
        if head:
            ending = "\r\n" if self.keeps_alive else "Connection: close\r\n\r\n"
            pieces = [f"{head}\r\n{shared.date}\r\n{ending}".encode("latin-1")[self._has_probed :], *pieces]
            self._has_begun, self._has_probed = True, False
        size = sum(map(len, pieces))
        if size < JOIN_BYTES:
            transport.write(b"".join(pieces))
        else:
            transport.writelines(pieces)
        if transport.get_write_buffer_size():
            self._unsent, self._on_drained = self._unsent + size, then
            shared.room.replies += size
        elif then:
            then()

    def _end(self) -> None:
        self.is_busy = False
        self._on_end()

    def _release(self) -> None:
        self._shared.room.replies -= self._unsent
        self._unsent = 0
