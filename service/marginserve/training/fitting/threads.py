"""Threads for the solvers, which release the GIL, and a way to stop them."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache
from typing import Self, TypeAlias, TypeVar

import joblib
import numpy as np

from marginserve.training.solvers.batch import STATUS
from marginserve.training.solvers.code_cache import announce_compiling

T = TypeVar("T")

# Takes one line about how far a fit has got. Any thread may call it, and often.
Progress: TypeAlias = Callable[[str], None]

# With fewer stored values than this, a fit is over before threads would pay.
MIN_THREADED_SIZE = 10_000


@cache
def usable_cpus() -> int:
    return int(joblib.cpu_count())


class Threads:
    """While compiled code runs in the threads, the calling thread stays free to hear Ctrl-C."""

    def __init__(self, progress: Progress | None = None, inline: bool = False) -> None:
        """`inline` keeps all work on the calling thread, for when it is one of many already."""
        self.count = 1 if inline else usable_cpus()
        self._inline = inline
        self._progress = progress
        self._pools: list[ThreadPoolExecutor] = []
        self._announcing = announce_compiling(progress) if progress else nullcontext()
        self.status = np.zeros(1, STATUS)  # Shared with compiled code.

    def __enter__(self) -> Self:
        self._announcing.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.status["is_stopped"] = True  # Threads that are still busy end at their next step or `report`.
        self._announcing.__exit__(None, None, None)
        for pool in self._pools:
            pool.shutdown(wait=False, cancel_futures=True)

    def would_pay(self, size: int) -> bool:
        return not self._inline and size >= MIN_THREADED_SIZE

    def runner(
        self, size: int, while_waiting: Callable[[], None] | None = None
    ) -> Callable[[Sequence[Callable[[], T]]], list[T]]:
        """A function that runs jobs on data with `size` stored values, and returns their results in order.

        While threads run them, it calls `while_waiting` ten times a second.
        """
        if not self.would_pay(size):
            return _run_all
        pool = ThreadPoolExecutor(self.count)
        self._pools.append(pool)

        def run(jobs: Sequence[Callable[[], T]]) -> list[T]:
            step = len(jobs) // (16 * self.count) + 1  # Handing a job to a thread can take longer than a small job.
            futures = [pool.submit(_run_all, jobs[at : at + step]) for at in range(0, len(jobs), step)]
            return [result for future in futures for result in _result(future, while_waiting)]

        return run

    def report(self, describe: Callable[[], str]) -> None:
        if self.status["is_stopped"][0]:
            raise CancelledError
        if self._progress:
            self._progress(describe())


def _run_all(jobs: Sequence[Callable[[], T]]) -> list[T]:
    return [job() for job in jobs]


def _result(future: Future[T], while_waiting: Callable[[], None] | None) -> T:
    # Importing Polars makes an endless wait deaf to Ctrl-C, so this one wakes now and then.
    while True:
        with suppress(TimeoutError):
            return future.result(0.1)
        if while_waiting:
            while_waiting()
