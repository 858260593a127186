"""One whole request on its way to a reply: by the shortcut on the event loop, or through the app in a thread."""

import asyncio
import threading
from concurrent.futures import Future
from functools import partial
from typing import Any

from marginserve.serving.http.call import Call
from marginserve.serving.http.refusals import Refusal, overloaded
from marginserve.serving.http.routes.contract import RUN_KEY
from marginserve.serving.http.server import wsgi
from marginserve.serving.http.server.heads import Head
from marginserve.serving.http.server.sender import Sender
from marginserve.serving.http.server.shared import Shared
from marginserve.serving.http.server.workload import Job, likeness
from marginserve.serving.http.steps import Outlook, Steps


def answer(shared: Shared, sender: Sender, head: Head, body: bytes) -> "Queued | Threaded | None":
    """Returns what goes on working, unless the reply has been sent. Which way is settled before any of the app runs."""
    route = shared.shortcut.route(head.environ) if shared.is_plain else None
    if not (route and route.contract):
        return Threaded(shared, sender, head, body)
    steps = shared.shortcut.answer(route, Call(head.environ, body))
    try:
        outlook = next(steps)
    except StopIteration as end:
        sender.send_reply(end.value)
        return None
    return Queued(shared, Job(steps, sender.send_reply, likeness(head.environ["PATH_INFO"], len(body))), outlook)


class Queued:
    def __init__(self, shared: Shared, job: Job, outlook: Outlook) -> None:
        self._workload, self._job = shared.workload, job
        self._workload.add(job, outlook)

    def abandon(self) -> None:
        self._workload.stop(self._job, _caller_gone())


class Threaded:
    def __init__(self, shared: Shared, sender: Sender, head: Head, body: bytes) -> None:
        self._shared, self._sender, self._head, self._loop = shared, sender, head, asyncio.get_running_loop()
        self._likeness = likeness(head.environ["PATH_INFO"], len(body))
        self._queued: Queued | None = None
        self._is_abandoned, self._may_send = False, threading.Event()
        self._may_send.set()
        self._running = shared.threads.submit(self._run_app, body, sender.addresses)

    def abandon(self) -> None:
        self._is_abandoned = True
        self._running.cancel()
        self._may_send.set()
        if self._queued:
            self._queued.abandon()

    def _queue(self, job: Job, outlook: Outlook) -> None:
        self._queued = Queued(self._shared, job, outlook)
        if self._is_abandoned:
            self._queued.abandon()

    def _deliver(self, head: str | None, pieces: list[bytes], is_last: bool, closes: bool) -> None:
        self._queued = None
        self._sender.send(head, pieces, is_last, closes, self._may_send.set)

    def _fail(self, error: BaseException, has_begun: bool) -> None:
        reply = self._shared.shortcut.refuse(self._head.environ, error)
        if has_begun:  # A body that stops short is all that can still tell the client.
            self._sender.send(None, [], True, True)
        else:
            self._sender.send_reply(reply)

    # The rest runs in the request's thread.

    def _run_app(self, body: bytes, addresses: dict[str, str]) -> None:
        # Scoring is refused in its lane, and health checks never. Other routes go on for a while after scoring stops.
        if (
            self._shared.room.is_full_of_replies(times=1.5)
            and not self._shared.shortcut.route(self._head.environ).contract
        ):
            return self.fail(overloaded("too many replies are unread"), False)
        environ = wsgi.make_environ(self._head, body, addresses | {RUN_KEY: self._run_steps})
        return wsgi.run_app(self._shared.wsgi, environ, self)

    def _run_steps(self, steps: Steps[Any]) -> Any:
        try:
            outlook = next(steps)
        except StopIteration as end:
            return end.value
        outcome: Future[Any] = Future()
        self._loop.call_soon_threadsafe(self._queue, Job(steps, partial(_settle, outcome), self._likeness), outlook)
        try:
            return outcome.result()
        finally:
            del outcome  # An exception refers to this frame.

    def send(self, head: str | None, pieces: list[bytes], is_last: bool, closes: bool) -> None:
        self._may_send.wait()
        self._may_send.clear()
        if self._is_abandoned:
            self._may_send.set()
            raise wsgi.CallerGone
        self._loop.call_soon_threadsafe(self._deliver, head, pieces, is_last, closes)

    def fail(self, error: BaseException, has_begun: bool) -> None:
        self._loop.call_soon_threadsafe(self._fail, error, has_begun)


def _settle(outcome: Future[Any], value: Any) -> None:
    (outcome.set_exception if isinstance(value, Exception) else outcome.set_result)(value)


def _caller_gone() -> Refusal:
    """Nobody gets this reply, but it is counted and logged, under the status that nginx gives such requests."""
    return Refusal(499, "The caller hung up before the answer was ready.")
