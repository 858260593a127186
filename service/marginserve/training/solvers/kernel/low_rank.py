"""A way out for kernel problems on which SMO crawls.

SMO needs millions of steps when C is huge and the kernel matrix is nearly singular. Such a matrix is L·Lᵀ
for a narrow L, and the linear SVM on the rows of L has the same multipliers.
"""

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.kernel.kernel_rows import (
    Points,
    aligned_lines,
    kernel_row,
    load_panel,
    new_panel,
    padded,
    self_kernel,
)
from marginserve.training.solvers.rows import inner_product


@compiled
def factor_kernel(points: Points, ids: Ints, max_rank: int) -> tuple[Floats, bool]:
    """Cholesky's method with pivoting. Returns L, and whether `max_rank` columns were enough."""
    count = len(ids)
    panel = new_panel(points, ids, count)
    load_panel(points, ids, panel)
    line = aligned_lines(1, padded(count), points.values)[0]
    factor, unexplained, floor = np.zeros((count, max_rank)), np.empty(count), 0.0
    for at in range(count):
        unexplained[at] = self_kernel(points, ids[at])
        floor = max(floor, 1e-14 * unexplained[at])
    for rank in range(max_rank):
        pivot = 0
        for at in range(count):
            pivot = at if unexplained[at] > unexplained[pivot] else pivot
        if unexplained[pivot] <= floor:
            return factor[:, : max(rank, 1)], True
        kernel_row(points, ids[pivot], ids, panel, line)
        root = np.sqrt(unexplained[pivot])
        for at in range(count):
            factor[at, rank] = (line[at] - inner_product(factor[at, :rank], factor[pivot])) / root
            unexplained[at] -= factor[at, rank] ** 2
        unexplained[pivot] = 0.0
    return factor, max_rank == count
