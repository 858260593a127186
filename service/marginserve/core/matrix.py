"""Dense and sparse rows under one name. SciPy is slow to import, so only sparse rows load it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = "csr_array[np.float64, tuple[int, int]]"
Matrix: TypeAlias = "Floats | Sparse"

# The most cells (800 MB) that sparse rows may be spread into.
MAX_DENSE_CELLS = 100_000_000
# In a mask no larger, searching the bytes is over before NumPy's `all` or `any` has begun.
_FEW_CELLS = 2**15


def sparse(source: Any, shape: tuple[int, int] | None = None) -> Sparse:
    """Rows with sorted, distinct columns, from whatever `csr_array` accepts."""
    from scipy.sparse import csr_array

    is_ready = type(source) is csr_array and source.dtype == np.float64 and shape is None
    rows: Sparse = source if is_ready else csr_array(source, shape=shape, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()  # The arrays may be the caller's.
        rows.sum_duplicates()
    return rows


def csr(values: NDArray[Any], columns: NDArray[Any], starts: NDArray[Any], width: int) -> Sparse:
    """From arrays that are in order already, which are neither copied nor converted."""
    from scipy.sparse import csr_array

    return csr_array((values, columns, starts), shape=(len(starts) - 1, width))


def dense(rows: Matrix) -> Floats:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def product(left: Any, right: Any) -> Floats:
    return dense(left @ right)


def stack_rows(parts: Sequence[Any]) -> Matrix:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return sparse(vstack(parts))


def stack_columns(parts: Sequence[Matrix]) -> Matrix:
    """Sparse if any part is."""
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0]) if isinstance(parts[0], np.ndarray) else parts[0]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate([dense(part) for part in parts], axis=1)
    from scipy.sparse import hstack

    return sparse(hstack([sparse(part) for part in parts], format="csr"))


def stretched(rows: Matrix, factors: Floats | None) -> Matrix:
    """Each column times its factor."""
    if factors is None or isinstance(rows, np.ndarray):
        return rows if factors is None else dense(rows) * factors
    return sparse((rows.data * factors[rows.indices], rows.indices, rows.indptr), rows.shape)


def stored_values(rows: Matrix) -> Floats:
    return rows if isinstance(rows, np.ndarray) else rows.data


def starts_of(sizes: Ints) -> Ints:
    """Where parts of these sizes start if they are laid end to end, and then where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=starts[1:])
    return starts


def entry_rows(rows: Sparse) -> Ints:
    """The row that each stored value belongs to."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def all_finite(values: Floats) -> bool:
    mask = np.isfinite(values)
    return bool(mask.all()) if mask.size > _FEW_CELLS else 0 not in mask.tobytes()


def any_true(mask: Mask) -> bool:
    return bool(mask.any()) if mask.size > _FEW_CELLS else 1 in mask.tobytes()
