"""Blocks of rows on all the cores that BLAS may use.

BLAS would share out only the matrix products, and leave the rest of each block to one core. Taking its number of
threads means that whatever limits BLAS, such as a serving worker or OMP_NUM_THREADS, limits this too.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

LEAST_COST = 3e7  # In multiplications. Less is over before threads would pay.

T = TypeVar("T")

_in_use = threading.Lock()  # BLAS has one limit for the whole process.


def spread(work: Callable[[int], T], starts: Sequence[int], cost: float) -> list[T]:
    """`work` for each of the starts, in order."""
    if cost < LEAST_COST or not _in_use.acquire(blocking=False):
        return list(map(work, starts))
    try:
        threads = min((library.num_threads for library in _blas().lib_controllers), default=1)
        if not 1 < threads <= len(starts):
            return list(map(work, starts))
        context = copy_context()  # It has NumPy's errstate.
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda start: context.copy().run(work, start), starts))
    finally:
        _in_use.release()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
