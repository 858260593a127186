"""On a first search, compile the kernel solver on another core while this one compiles the linear solver.

numba compiles one function at a time in a process, so that takes a second process. It leaves the code on disk.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from marginserve.training.fitting.threads import usable_cpus
from marginserve.training.solvers.code_cache import is_missing_from_disk
from marginserve.training.solvers.kernel.working_sets import optimise

SMALLEST_FIT = "import marginserve; marginserve.fit([[0.0], [1.0]], [0, 1], kernel='rbf')"


@contextmanager
def compiling_ahead(kernels: Sequence[str]) -> Iterator[None]:
    """Nothing waits for the other process. If it is late or fails, this one compiles as it would have."""
    with ExitStack() as stack:
        if "linear" in kernels and len(kernels) > 1 and usable_cpus() > 1 and is_missing_from_disk(optimise):
            with suppress(OSError):
                stack.callback(stack.enter_context(_start()).kill)
        yield


def _start() -> "subprocess.Popen[bytes]":
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}  # To import this same package.
    command, nowhere = [sys.executable, "-P", "-c", SMALLEST_FIT], subprocess.DEVNULL
    return subprocess.Popen(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere)
