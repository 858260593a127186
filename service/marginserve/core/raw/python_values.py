"""What Python callers pass: arrays, sparse matrices, dictionaries and dataframes. No dataframe library is loaded."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats
from marginserve.core.raw.columns import ArrayColumn, Column
from marginserve.errors import DataError


def is_frame(source: Any) -> bool:
    return hasattr(source, "shape") and hasattr(source, "columns")


def is_sparse(source: Any) -> bool:
    return hasattr(source, "tocsr")


def as_records(source: Any) -> Sequence[dict[Any, Any]]:
    """A dictionary, which is one row, or a list of them. Empty for anything else."""
    rows = source if isinstance(source, list | tuple) else [source]
    if not (rows and isinstance(rows[0], dict)):
        return []
    if not all(isinstance(row, dict) for row in rows):
        raise DataError("Some rows of X are dictionaries and some are not. Give them all in one way.")
    return rows


def record_keys(records: Sequence[dict[Any, Any]]) -> list[Any]:
    """Those that any row has, in order."""
    first = records[0].keys()
    return list(dict.fromkeys(chain(first, *(row for row in records[1:] if row.keys() != first))))


def record_values(records: Sequence[dict[Any, Any]], keys: Sequence[Any]) -> list[Any]:
    """One row after another. A row that lacks a key has a gap there."""
    return list(chain.from_iterable(map(row.get, keys) for row in records))


def frame_names(frame: Any) -> list[str]:
    return [str(name).strip() for name in frame.columns]


def frame_series(frame: Any, at: int) -> Any:
    series = frame[frame.columns[at]] if hasattr(frame, "iloc") else frame.to_series(at)
    return frame.iloc[:, at] if len(series.shape) > 1 else series  # pandas lets two columns have one name.


def frame_column(frame: Any, at: int, decimal: str = ".") -> Column:
    series = frame_series(frame, at)
    is_category = str(series.dtype).lower().startswith(("categor", "enum", "dictionary"))
    return ArrayColumn(column_values(series), decimal, is_category)


def column_values(series: Any) -> NDArray[Any]:
    """With None or NaN for each gap."""
    if not hasattr(series, "to_list"):
        return np.asarray(series)
    values: NDArray[Any] = series.to_numpy()
    # Gaps turn whole numbers into floats, which would merge long codes.
    is_rounded = values.dtype.kind == "f" and "float" not in str(series.dtype).lower() and (abs(values) > 2**53).any()
    if values.ndim > 1 or is_rounded:
        values = np.fromiter(series.to_list(), object, len(series))
    if values.dtype == object and hasattr(series, "isna"):
        values = np.where(series.array.isna(), None, values)  # type: ignore[call-overload]
    return values


def real_numbers(source: Any, what: str) -> Floats:
    try:
        if np.iscomplexobj(source):
            raise TypeError("it holds complex numbers")
        return np.asarray(source, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{what} must hold real numbers in rows of one length: {error}.") from None
