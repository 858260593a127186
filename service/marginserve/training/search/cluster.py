"""Where a search's jobs run: on threads here, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import joblib
from threadpoolctl import threadpool_limits

from marginserve.errors import MarginserveError
from marginserve.training.fitting.threads import MIN_THREADED_SIZE, Threads

WAIT_SECONDS = 10

# Runs the jobs side by side, and returns their results in order.
Parallel: TypeAlias = Callable[[Sequence[partial[Any]]], list[Any]]


@contextmanager
def parallel_jobs(scheduler: str | None) -> Iterator[Parallel]:
    if scheduler is None:
        # The solvers release the GIL, so threads do, and they share the rows without copying them.
        # They are not joblib's, which look for results only every 10 ms: longer than a small round takes.
        with threadpool_limits(1), Threads() as threads:
            yield threads.runner(MIN_THREADED_SIZE)
        return
    try:
        from distributed import Client
        from distributed.exceptions import WorkerStartTimeoutError
    except ImportError:
        raise MarginserveError('--scheduler needs Dask. Install the extra: pip install ".[dask]".') from None
    try:
        client = Client(scheduler, timeout=WAIT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise MarginserveError(f"There is no Dask scheduler at {scheduler}: {error}.") from None
    with client:
        try:
            client.wait_for_workers(1, WAIT_SECONDS)
        except WorkerStartTimeoutError:
            raise MarginserveError(
                f"The Dask scheduler at {scheduler} has no workers. Start one with `dask worker`."
            ) from None
        with joblib.parallel_config(backend="dask"), joblib.Parallel(-1, batch_size=1) as parallel:
            # joblib sends a large argument to the workers once, if it can see it.
            yield lambda jobs: parallel(joblib.delayed(job.func)(*job.args) for job in jobs)
