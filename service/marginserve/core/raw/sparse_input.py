"""A caller's sparse matrix. SciPy lets its indices be anything, and compiled code, SciPy's too, trusts them."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Sparse, sparse
from marginserve.errors import DataError


def checked_rows(source: Any) -> Sparse:
    """A matrix of any format, as rows with sorted, distinct columns."""
    from scipy.sparse import csr_array

    try:
        if source.format in ("csc", "bsr", "coo"):  # Converting these to rows follows their indices.
            source = type(source)(source)  # A constructor checks the arrays' lengths, and a COO matrix's indices.
            if source.format != "coo":
                _check_compressed(source)
        rows: Any = csr_array(source, dtype=np.float64)
        _check_compressed(rows)
    except ValueError as error:
        raise DataError(f"X is not a valid sparse matrix: {error}.") from None
    rows.has_canonical_format = _columns_ascend(rows)
    return sparse(rows)


def _check_compressed(matrix: Any) -> None:
    starts, indices = matrix.indptr, matrix.indices
    if np.count_nonzero(starts[1:] < starts[:-1]):
        raise ValueError("indptr must never decrease")
    limit = matrix.shape[0 if matrix.format == "csc" else -1]
    if matrix.format == "bsr":
        limit //= matrix.blocksize[1]
    # Read as unsigned, a negative index is a huge one, so one pass finds both faults.
    if len(indices) and np.maximum.reduce(indices.view(f"u{indices.itemsize}")) >= limit:
        stray = indices[(indices < 0) | (indices >= limit)][0]
        raise ValueError(f"its indices must be from 0 to {limit - 1}, but one is {stray}")


def _columns_ascend(rows: Sparse) -> bool:
    """Within each row. SciPy's own loop takes several times as long."""
    is_in_order = np.empty(len(rows.indices) + 1, bool)
    np.greater(rows.indices[1:], rows.indices[:-1], out=is_in_order[1:-1])
    is_in_order.put(rows.indptr, True)
    return int(np.count_nonzero(is_in_order)) == len(is_in_order)
