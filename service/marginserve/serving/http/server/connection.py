"""One client's connection. Each request is gathered whole before it is answered, and one is answered at a time."""

import asyncio
from typing import cast

from marginserve.serving.http.reading.body import too_large
from marginserve.serving.http.refusals import Refusal, overloaded
from marginserve.serving.http.server.bodies import Body
from marginserve.serving.http.server.exchange import Queued, Threaded, answer
from marginserve.serving.http.server.heads import HEAD_END, Head, check_unfinished, parse_head
from marginserve.serving.http.server.sender import Sender
from marginserve.serving.http.server.shared import Shared
from marginserve.serving.http.steps import SMALL_BYTES

BYTES_PER_SECOND = 32_768  # A transfer at least this quick is never cut off.
CROWDED_TIMEOUT = 1.0  # For a client that does not read, while unread replies fill their room.
REQUESTS_PER_TURN = 16  # Of those that a client sends ahead. Then other connections get theirs.
TURN_BYTES = 2**20


class Connection(asyncio.Protocol):
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._unread = b""
        self._body: Body | None = None  # While one is arriving.
        self._work: Queued | Threaded | None = None
        self._request_bytes = self._held = 0  # Of the current request, and of all that counts against the room.
        self._is_advancing = self._is_paused = self._has_ended_input = self._is_closing = False
        self._waited, self._buffered = 0.0, 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._sender = Sender(self._shared, self._transport, self._reply_has_left)
        self._shared.connections.add(self)
        self._shared.workload.has_accepted = True

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.connections.discard(self)
        self._sender.lost()
        if self._work:
            self._work.abandon()
        self._work, self._request_bytes = None, 0
        self._stop_receiving()

    def data_received(self, data: bytes) -> None:
        self._shared.workload.has_received = True
        if not self._is_closing:
            self._unread += data
            self._advance()

    def eof_received(self) -> bool:
        self._has_ended_input = True
        return self._sender.is_busy and not self._sender.has_caller_gone()

    def resume_writing(self) -> None:
        self._sender.drained()

    def check_progress(self, seconds: float) -> None:
        """Drop a client that has gone, or has kept the server waiting too long to send or to receive."""
        shared, sender, buffered = self._shared, self._sender, self._transport.get_write_buffer_size()
        sent, self._buffered = max(0, self._buffered - buffered), buffered
        is_our_turn = sender.is_busy and not buffered
        self._waited = 0.0 if is_our_turn else max(0.0, self._waited + seconds - sent / BYTES_PER_SECOND)
        timeout = (
            min(shared.timeout, CROWDED_TIMEOUT) if buffered and shared.room.is_full_of_replies() else shared.timeout
        )
        is_idle = not (sender.is_busy or self._unread or self._body) and self._waited > seconds
        has_gone = self._has_ended_input and is_our_turn and sender.has_caller_gone()
        if has_gone or self._waited > timeout + seconds or (is_idle and shared.is_draining):
            self.drop()

    def drop(self) -> None:
        self._transport.abort()

    def _advance(self) -> None:
        """Read on as far as can be, and answer what is whole."""
        if self._is_advancing or self._is_closing:
            return
        self._is_advancing, has_more = True, False
        try:
            for _ in range(REQUESTS_PER_TURN):
                if self._body and self._unread:
                    self._take_body(self._body, 0)
                    # The loop would read many megabytes from one socket before it looked at the next.
                    has_more = bool(self._body and (self._unread or self._body.size > TURN_BYTES))
                    if has_more:
                        break
                elif self._sender.is_busy or not self._unread or not self._take_head():
                    break
            else:
                has_more = True
            if self._held or self._unread or self._request_bytes:
                self._count_bytes()
        except Refusal as refusal:  # Where the next request begins cannot be known.
            self._refuse_and_close(refusal)
        self._is_advancing, has_more = False, has_more and not self._is_closing
        if has_more:
            asyncio.get_running_loop().call_soon(self._advance)
        elif self._has_ended_input and not self._sender.is_busy:
            self._transport.close()
        # Requests sent ahead of their turn wait in the client's buffers, not here.
        should_pause = has_more or (self._sender.is_busy and len(self._unread) > SMALL_BYTES)
        if should_pause != self._is_paused and not self._transport.is_closing():
            self._is_paused = should_pause
            (self._transport.pause_reading if should_pause else self._transport.resume_reading)()

    def _take_head(self) -> bool:
        """False if it has not all arrived."""
        unread = self._unread = self._unread.lstrip(b"\r\n")
        end = unread.find(HEAD_END) + len(HEAD_END)
        if end < len(HEAD_END):
            check_unfinished(unread)
            return False
        head, self._waited, self._request_bytes = parse_head(unread[:end]), 0.0, end
        if head.length is not None and head.length <= min(len(unread) - end, SMALL_BYTES, self._shared.body_limit):
            self._unread = unread[end + head.length :]
            self._answer(head, unread[end : end + head.length])
            return True
        self._body = body = Body(head)
        self._admit(body, head.length or 0)
        if head.expects_continue and body.is_kept and end == len(unread):
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if self._body:  # Unless the refusal ended the connection.
            self._take_body(body, end)
        return True

    def _admit(self, body: Body, size: int) -> None:
        """Refuse a body of this size without waiting for it, if there is no room for it or for its work."""
        shared, head = self._shared, body.head
        try:
            if size > shared.body_limit:
                raise too_large(shared.body_limit)
            if size > SMALL_BYTES and not shared.room.fits(self._held, size - body.size):
                raise overloaded("too many large requests are in progress")
            if size > SMALL_BYTES and not body.size:
                shared.workload.check_room(head.environ["PATH_INFO"], size)
        except Refusal as refusal:
            body.discard()
            # A client that asked first may send the body all the same, or may not.
            keeps_alive, self._request_bytes = head.keeps_alive and not head.expects_continue, 0
            self._sender.expect_reply(keeps_alive, head.environ["REQUEST_METHOD"] == "HEAD", size)
            self._sender.send_reply(shared.shortcut.refuse(head.environ, refusal))

    def _take_body(self, body: Body, start: int) -> None:
        before = body.size
        self._unread = body.take(self._unread, start)
        if body.is_kept:
            self._waited = max(0.0, self._waited - (body.size - before) / BYTES_PER_SECOND)
            self._request_bytes += body.size - before
            self._admit(body, body.size)
        if body.is_whole:
            content, self._body = body.content() if body.is_kept else None, None
            body.close()
            if content is not None:
                self._answer(body.head, content)

    def _answer(self, head: Head, body: bytes) -> None:
        self._sender.expect_reply(head.keeps_alive, head.environ["REQUEST_METHOD"] == "HEAD", len(body))
        work = answer(self._shared, self._sender, head, body)
        if self._sender.is_busy:
            self._work = work

    def _reply_has_left(self) -> None:
        self._work, self._request_bytes, self._waited = None, 0, 0.0
        if self._sender.keeps_alive:
            self._advance()
        elif (self._body or self._unread or self._is_closing) and not self._has_ended_input:
            self._stop_receiving()  # The client is still sending. Closing now would reset it, and lose it the reply.
            self._transport.write_eof()
        else:
            self._stop_receiving()
            self._transport.close()

    def _count_bytes(self) -> None:
        room, held = self._shared.room, len(self._unread) + self._request_bytes
        room.requests += held - self._held
        has_grown, self._held = held > self._held, held
        if has_grown and self._unread and not room.fits(held):
            raise overloaded("too many requests are arriving")

    def _refuse_and_close(self, refusal: Refusal) -> None:
        is_head_only, is_answered = self._unread.startswith(b"HEAD "), bool(self._body and not self._body.is_kept)
        environ = self._body.head.environ if self._body else {}
        self._stop_receiving()
        if self._sender.is_busy:
            self._sender.keeps_alive = False
        elif is_answered:
            self._transport.close()
        else:
            self._sender.expect_reply(False, is_head_only, 0)
            self._sender.send_reply(self._shared.shortcut.refuse(environ, refusal))

    def _stop_receiving(self) -> None:
        if self._body:
            self._body.close()
            self._request_bytes = 0
        self._unread, self._body, self._is_closing = b"", None, True
        self._count_bytes()
        if self._is_paused and not self._transport.is_closing():
            self._is_paused = False
            self._transport.resume_reading()
