"""Callers that wrk cannot be: ones that come at a fixed rate, whatever the replies, and ones that never read."""

import asyncio
import os
import re
import resource
import time
from contextlib import suppress
from typing import NamedTuple

import uvloop

from benchmarks.load import CORES


class Outcome(NamedTuple):
    status: int  # 0 if the connection failed.
    seconds: float
    ended: float


def run(coroutine):
    """On the core that the server is not on."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.sched_setaffinity(0, CORES[-1:])
    try:
        return uvloop.run(coroutine)
    finally:
        os.sched_setaffinity(0, CORES)


class Callers:
    """They share a pool of connections. Leaving the block hangs up on all that are still waiting."""

    def __init__(self, server, call):
        self._port, self._request = int(server.url.rpartition(":")[2]), call.as_bytes()
        self._idle, self._writers, self._tasks, self.outcomes = [], [], [], []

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
                    self._start(self._call())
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
        self.outcomes.append(Outcome(status, time.perf_counter() - started, time.perf_counter()))
