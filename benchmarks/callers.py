"""Callers that wrk cannot be: ones that come at a fixed rate, whatever the replies, and ones that never read."""

import asyncio
import os
import re
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, suppress
from operator import methodcaller
from typing import NamedTuple

import uvloop

from benchmarks.load import CORES

MAX_CONNECTIONS = 2000  # With all of them waiting, a caller at a fixed rate skips its turn.


class Outcome(NamedTuple):
    status: int  # 0 if the connection failed.
    seconds: float
    ended: float  # Seconds after the callers started.


def beside_probes(server, probe, seconds, groups):
    """Each group is a call, and what starts its callers. Returns their outcomes, and those of 50 probes a second.

    The probes have a process of their own, so that they do not wait for the other callers' loop.
    """
    with ProcessPoolExecutor(1) as pool:
        probes = pool.submit(_call_for, server, seconds, [(probe, methodcaller("at_rate", 50))])
        return _call_for(server, seconds, groups), probes.result()


def _call_for(server, seconds, groups):
    """On the core that the server is not on."""

    async def call():
        async with AsyncExitStack() as stack:
            started = [await stack.enter_async_context(Callers(server, each)) for each, _ in groups]
            for callers, (_, start) in zip(started, groups, strict=True):
                start(callers)
            await asyncio.sleep(seconds)
            return [outcome for callers in started for outcome in callers.outcomes]

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.sched_setaffinity(0, CORES[-1:])
    try:
        return uvloop.run(call())
    finally:
        os.sched_setaffinity(0, CORES)


class Callers:
    """They share a pool of connections. Leaving the block hangs up on all that are still waiting."""

    def __init__(self, server, call):
        self._port, self._request = int(server.url.rpartition(":")[2]), call.as_bytes()
        self._idle, self._writers, self._tasks, self.outcomes = [], [], [], []
        self._began = time.perf_counter()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for writer in self._writers:
            writer.transport.abort()

    def at_rate(self, rate):
        async def arrive():
            started, count = time.perf_counter(), 0
            while True:
                while count < rate * (time.perf_counter() - started):
                    count += 1
                    if self._idle or len(self._writers) < MAX_CONNECTIONS:
                        self._start(self._call())
                        await asyncio.sleep(0)
                await asyncio.sleep(0.001)

        self._start(arrive())

    def in_turn(self, count, reads=True, is_whole=True):
        """Each calls again as soon as it has its reply, or has been dropped."""

        async def keep_calling():
            while True:
                await (self._call() if reads else self._stall(is_whole))

        for _ in range(count):
            self._start(keep_calling())

    def _start(self, coroutine):
        self._tasks.append(asyncio.create_task(coroutine))

    async def _connect(self):
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers.append(writer)
        return reader, writer

    async def _stall(self, is_whole):
        with suppress(OSError):
            _, writer = await self._connect()
            writer.transport.pause_reading()
            writer.write(self._request if is_whole else memoryview(self._request)[:-3])
        await asyncio.sleep(3)

    async def _call(self):
        started, status = time.perf_counter(), 0
        with suppress(OSError, asyncio.IncompleteReadError):
            reader, writer = self._idle.pop() if self._idle else await self._connect()
            writer.write(self._request)
            head = await reader.readuntil(b"\r\n\r\n")
            left = int(re.search(rb"Content-Length: (\d+)", head)[1])
            while left:
                left -= len(await reader.readexactly(min(left, 2**20)))
            status = int(head[9:12])
            await writer.drain()
            self._idle.append((reader, writer))
        now = time.perf_counter()
        self.outcomes.append(Outcome(status, now - started, now - self._began))
