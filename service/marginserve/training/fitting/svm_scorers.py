"""Gather the SVM's boundaries into one scorer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.scorers import KernelScorer, LinearScorer
from marginserve.core.support import Support
from marginserve.training.fitting.task import Task
from marginserve.training.solvers.linear.solver import Weights


def linear_scorer(task: Task, weights: Sequence[Weights]) -> LinearScorer:
    """The weights stay sparse where a dense matrix would be mostly zeros."""
    shape = task.vectors.shape[1], len(weights)
    starts = np.cumsum([0, *(len(each.columns) for each in weights)])
    # Dense weights score faster. That is worth more memory when they grow with the classes, but not with the pairs.
    cells_per_value = 16 if len(weights) <= len(task.classes) else 2
    is_small = shape[0] * shape[1] <= max(100_000, cells_per_value * starts[-1])
    if is_small or len(weights) == 1 or isinstance(task.vectors, np.ndarray):
        planes = np.zeros(shape)
        for number, (columns, values) in enumerate(weights):
            planes[:, number][columns] = values
        return LinearScorer(planes)
    from scipy.sparse import csc_array

    index: Any = np.int32 if max(starts[-1], shape[0]) < 2**31 else np.int64
    columns, values = (np.concatenate(parts) for parts in zip(*weights, strict=True))
    by_column: Any = csc_array((values, columns.astype(index), starts.astype(index)), shape).tocsr()
    by_column.has_canonical_format = True  # Which spares a pass over all the columns to find out.
    return LinearScorer(by_column)


def kernel_scorer(task: Task, kernel: Kernel, supports: Sequence[Support]) -> KernelScorer:
    """Each support vector is kept once, for all the pairs that use it."""
    rows = np.concatenate([support.rows for support in supports])
    is_used = np.zeros(len(task.labels), dtype=bool)
    is_used[rows] = True
    used = np.flatnonzero(is_used)
    used = used[np.argsort(task.labels[used], kind="stable")]
    place = np.empty(len(task.labels), dtype=np.int64)
    place[used] = np.arange(len(used))
    own = task.labels[rows]
    rival = np.repeat([sum(pair) for pair in task.pairs], [len(support.rows) for support in supports]) - own
    coefficients = np.zeros((len(used), len(task.classes) - 1))
    coefficients[place[rows], rival - (rival > own)] = np.concatenate([each.multipliers for each in supports])
    class_starts = np.searchsorted(task.labels[used], np.arange(len(task.classes) + 1))
    return KernelScorer(kernel, task.vectors[used], class_starts, coefficients)
