"""Where a search's jobs run: on threads here, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from marginserve.errors import MarginserveError
from marginserve.training.fitting.threads import usable_cpus

WAIT_SECONDS = 10


@contextmanager
def parallel_jobs(scheduler: str | None) -> Iterator[Any]:
    """A `joblib.Parallel`."""
    if scheduler is None:
        # The solvers release the GIL, so threads do, and they share the rows without copying them.
        with threadpool_limits(1), joblib.Parallel(usable_cpus(), backend="threading", batch_size=1) as parallel:
            yield parallel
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
            yield parallel
