"""A worker's slow work. It runs on the event loop, a step at a time, between turns at the sockets.

Work waits in the lane of its cost, and the lanes take turns. So a request waits only behind others of its own size,
and each lane can say by itself that it is full.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from time import perf_counter
from typing import Any

from marginserve.serving.http.reading.body import seconds_to_read
from marginserve.serving.http.refusals import Refusal, overloaded
from marginserve.serving.http.server.room import Room
from marginserve.serving.http.steps import SMALL_BYTES, Outlook, Steps

# In seconds: the most that one job in a lane costs, and the cost of all its jobs at which it is full.
LANES = ((0.001, 0.25), (0.008, 0.25), (0.064, 1), (0.5, 3), (inf, 10))
TURN_SECONDS = 0.002  # Steps are run for this long at a time. While sockets are busy, they get as long.
ACCEPTING_SECONDS = 0.02  # The loop accepts only one connection each time round, so a burst of them gets longer.
MAX_PAUSE_SECONDS = 0.5

Likeness = tuple[str, int] | None


def likeness(path: str, size: int) -> Likeness:
    """Large requests to one path, of about one size, tend to cost the same. A small one says its cost at once."""
    return (path, size.bit_length()) if size > SMALL_BYTES else None


@dataclass(eq=False)
class Lane:
    most: float
    limit: float
    jobs: deque["Job"] = field(default_factory=deque)
    seconds: float = 0.0


@dataclass(eq=False, slots=True)
class Job:
    steps: Steps[Any]
    end: Callable[[Any], None]  # Takes what the steps returned, or the exception that they raised.
    likeness: Likeness
    lane: Lane | None = None
    seconds: float = 0.0  # What it counts for in its lane.
    held_bytes: int = 0
    most_seconds: float = 0.0  # The largest cost that it has declared.
    has_begun: bool = False  # It has had a turn.
    has_begun_in_lane: bool = False
    has_ended: bool = False


class Workload:
    def __init__(self, room: Room, lane_jobs: float = inf) -> None:
        self._room, self._lane_jobs, self._loop = room, lane_jobs, asyncio.get_running_loop()
        self._lanes = deque(Lane(*limits) for limits in LANES)  # It rotates.
        self._by_cost = list(self._lanes)
        self._usual: dict[Likeness, float] = {}
        self._is_running, self._last_turn, self._last_refusal = False, 0.0, 0.0
        self.has_received = self.has_accepted = False  # Since the loop last came round. Connections set these.

    def check_room(self, path: str, size: int) -> None:
        """Refuse a large request by its head, if it would be refused after it had been received and parsed."""
        usual = self._usual.get(likeness(path, size), 0.0)
        if self._is_full(self._lane_for(max(usual, seconds_to_read(size)))):
            raise _lane_is_full()

    def pause_before_refusal(self, size: int) -> float:
        """Callers that try again at once would otherwise keep the worker busy refusing them."""
        now = perf_counter()
        self._last_refusal = min(max(now, self._last_refusal) + 0.001 + size * 5e-9, now + MAX_PAUSE_SECONDS)
        return self._last_refusal - now

    def add(self, job: Job, outlook: Outlook) -> None:
        """The job's steps have just stopped, with this outlook."""
        try:
            self._place(job, outlook)
        except Refusal as refusal:
            self.stop(job, refusal)

    def stop(self, job: Job, refusal: Refusal) -> None:
        if not job.has_ended:
            self._step(job, refusal.with_traceback(None))

    def _place(self, job: Job, outlook: Outlook) -> None:
        if outlook.seconds > job.most_seconds:
            job.most_seconds = outlook.seconds
            if job.has_begun:
                self._remember(job)
        lane = self._lane_for(job.most_seconds)
        if lane is not job.lane or outlook.awaited:
            self._leave(job)
            if lane.jobs or outlook.awaited:  # The first in a lane does not wait, and so needs no room.
                self._hold(job, outlook.held_bytes)
            if outlook.awaited:
                outlook.awaited.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._wake, job))
                return
            if self._is_full(lane):
                raise _lane_is_full()
            lane.jobs.append(job)
            job.lane, job.has_begun_in_lane = lane, False
            if not self._is_running:
                self._is_running = True
                self._loop.call_soon(self._run)
        seconds = max(outlook.seconds, min(self._expected_seconds(job), lane.most))
        lane.seconds += seconds - job.seconds
        job.seconds = seconds

    def _expected_seconds(self, job: Job) -> float:
        """Before its body is parsed, a job knows only the cost of that. So it is taken to cost what its like did."""
        return 0.0 if job.has_begun else self._usual.get(job.likeness, 0.0)

    def _hold(self, job: Job, size: int) -> None:
        if size and not self._room.fits(0, size):
            raise overloaded("too many large requests are in progress")
        job.held_bytes = size
        self._room.requests += size

    def _wake(self, job: Job) -> None:
        if not job.has_ended:
            self.add(job, Outlook(0, job.held_bytes))

    def _leave(self, job: Job) -> None:
        if job.lane:
            job.lane.jobs.remove(job)
            job.lane.seconds = job.lane.seconds - job.seconds if job.lane.jobs else 0.0
        self._room.requests -= job.held_bytes
        job.lane, job.seconds, job.held_bytes = None, 0.0, 0

    def _lane_for(self, seconds: float) -> Lane:
        for lane in self._by_cost:
            if seconds <= lane.most:
                break
        return lane

    def _is_full(self, lane: Lane) -> bool:
        return lane.seconds >= lane.limit or len(lane.jobs) >= self._lane_jobs

    def _run(self) -> None:
        started = perf_counter()
        for_sockets = ACCEPTING_SECONDS if self.has_accepted else TURN_SECONDS if self.has_received else 0
        if started >= self._last_turn + for_sockets:
            while (job := self._next_job()) and perf_counter() < started + TURN_SECONDS:
                self._lanes.rotate(-1)
                self._step(job, None if job.has_begun_in_lane else self._start(job))
            self._last_turn, self._is_running = perf_counter(), job is not None
        self.has_received = self.has_accepted = False
        if self._is_running:
            self._loop.call_soon(self._run)

    def _start(self, job: Job) -> Refusal | None:
        """At its first turn in a lane. Things may have filled up while it waited."""
        usual = self._expected_seconds(job)
        job.has_begun = job.has_begun_in_lane = True
        if self._room.is_full_of_replies():
            return overloaded("too many replies are unread")
        is_bound_further = job.lane and usual > job.lane.most
        return _lane_is_full() if is_bound_further and self._is_full(self._lane_for(usual)) else None

    def _next_job(self) -> Job | None:
        for _ in LANES:
            if self._lanes[0].jobs:
                return self._lanes[0].jobs[0]
            self._lanes.rotate(-1)
        return None

    def _step(self, job: Job, refusal: Refusal | None) -> None:
        try:
            outlook = job.steps.throw(refusal) if refusal else next(job.steps)
        except Exception as ending:
            self._leave(job)
            job.has_ended = True
            if not refusal:
                self._remember(job)
            job.end(ending.value if isinstance(ending, StopIteration) else ending)
        else:
            self.add(job, outlook)

    def _remember(self, job: Job) -> None:
        if job.likeness is None:
            return
        if len(self._usual) > 1000:  # Callers choose the paths.
            self._usual.clear()
        self._usual[job.likeness] = job.most_seconds


def _lane_is_full() -> Refusal:
    return overloaded("too many requests of this size are waiting")
