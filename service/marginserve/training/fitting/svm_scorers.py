"""Gather the SVM's boundaries into one scorer."""

from typing import Any

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import starts_of
from marginserve.core.scorers import KernelScorer, LinearScorer
from marginserve.core.support import Supports
from marginserve.training.fitting.task import Task
from marginserve.training.solvers.linear.methods import Weights


def linear_scorer(task: Task, weights: Weights) -> LinearScorer:
    """The weights stay sparse where a dense matrix would be mostly zeros."""
    sizes, columns, values = weights
    shape = task.vectors.shape[1], len(sizes)
    starts = starts_of(sizes)
    # Dense weights score faster. That is worth more memory when they grow with the classes, but not with the pairs.
    cells_per_value = 16 if len(sizes) <= len(task.classes) else 2
    is_small = shape[0] * shape[1] <= max(100_000, cells_per_value * len(values))
    if is_small or len(sizes) == 1 or isinstance(task.vectors, np.ndarray):
        planes = np.zeros(shape)
        for number, span in enumerate(map(slice, starts[:-1], starts[1:])):
            planes[:, number][columns[span]] = values[span]
        return LinearScorer(planes)
    from scipy.sparse import csc_array

    index: Any = np.int32 if max(starts[-1], shape[0]) < 2**31 else np.int64
    by_column: Any = csc_array((values, columns.astype(index), starts.astype(index)), shape).tocsr()
    by_column.has_canonical_format = True  # Which spares a pass over all the columns to find out.
    return LinearScorer(by_column)


def kernel_scorer(task: Task, kernel: Kernel, supports: Supports) -> KernelScorer:
    """Each support vector is kept once, for all the pairs that use it."""
    rows, class_count = supports.rows, len(task.classes)
    used = np.bincount(rows).nonzero()[0]
    used = used.take(task.labels.take(used).argsort(kind="stable"))
    place = np.empty(len(task.labels), dtype=np.int64)
    place[used] = np.arange(len(used))
    own = task.labels.take(rows)
    rival = task.pairs.sum(axis=1).repeat(supports.starts[1:] - supports.starts[:-1]) - own
    coefficients = np.zeros((len(used), class_count - 1))
    coefficients[place.take(rows), rival - (rival > own)] = supports.multipliers
    class_starts = task.labels.take(used).searchsorted(np.arange(class_count + 1))
    return KernelScorer(kernel, task.vectors[used], class_starts, coefficients)
