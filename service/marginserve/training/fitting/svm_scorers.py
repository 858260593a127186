"""Gather the SVM's boundaries into one scorer."""

from typing import Any

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Floats, Ints, Matrix, csr, starts_of
from marginserve.core.scorers import KernelScorer, LinearScorer
from marginserve.core.support import Supports
from marginserve.training.fitting.task import Task, order_by_class
from marginserve.training.solvers.linear.methods import Weights


def linear_scorer(task: Task, weights: Weights) -> LinearScorer:
    """The weights stay sparse where a dense matrix would be mostly zeros."""
    sizes, columns, values = weights
    shape = task.vectors.shape[1], len(sizes)
    # Dense weights score faster. That is worth more memory when they grow with the classes, but not with the pairs.
    cells_per_value = 16 if len(sizes) <= len(task.classes) else 2
    is_small = shape[0] * shape[1] <= max(100_000, cells_per_value * len(values))
    if is_small or len(sizes) == 1 or isinstance(task.vectors, np.ndarray):
        planes = np.zeros(shape)
        planes[columns, np.arange(len(sizes), dtype=np.int32).repeat(sizes)] = values
        return LinearScorer(planes)
    from scipy.sparse import csc_array

    starts = starts_of(sizes)
    index: Any = np.int32 if max(starts[-1], shape[0]) < 2**31 else np.int64
    by_column: Any = csc_array((values, columns.astype(index), starts.astype(index)), shape).tocsr()
    by_column.has_canonical_format = True  # Which spares a pass over all the columns to find out.
    return LinearScorer(by_column)


def kernel_scorer(task: Task, kernel: Kernel, supports: Supports) -> KernelScorer:
    """Each support vector is kept once, for all the pairs that use it."""
    rows, class_count = supports.rows, len(task.classes)
    used = np.bincount(rows).nonzero()[0] if class_count > 2 else rows
    labels = task.labels.take(used)
    order = order_by_class(labels)
    used, class_starts = used.take(order), starts_of(np.bincount(labels, minlength=class_count))
    coefficients = _by_rival(task, supports, used) if class_count > 2 else supports.multipliers.take(order)[:, None]
    return KernelScorer(kernel, _take_rows(task.vectors, used), class_starts, coefficients)


def _by_rival(task: Task, supports: Supports, used: Ints) -> Floats:
    """The multipliers of the rows `used`, with a column for each class but their own."""
    place = np.empty(len(task.labels), dtype=np.int64)
    place[used] = np.arange(len(used))
    own = task.labels.take(supports.rows)
    rival = (task.pairs[:, 0] + task.pairs[:, 1]).repeat(supports.starts[1:] - supports.starts[:-1]) - own
    coefficients = np.zeros((len(used), len(task.classes) - 1))
    coefficients[place.take(supports.rows), rival - (rival > own)] = supports.multipliers
    return coefficients


def _take_rows(vectors: Matrix, rows: Ints) -> Matrix:
    """`vectors[rows]`. SciPy's indexing takes longer than solving a small problem."""
    if isinstance(vectors, np.ndarray):
        return vectors.take(rows, axis=0)
    firsts = vectors.indptr.take(rows)
    sizes = vectors.indptr[1:].take(rows) - firsts
    starts = starts_of(sizes)
    places = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(sizes)
    return csr(vectors.data.take(places), vectors.indices.take(places), starts.astype(firsts.dtype), vectors.shape[1])
