"""A dataset from NumPy arrays, SciPy sparse matrices or dataframes."""

from functools import lru_cache
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.binding import column_values, encode_columns, is_frame, is_sparse, numbers
from marginserve.core.matrix import Ints, Matrix, all_finite, sparse
from marginserve.core.model import Label
from marginserve.core.schema import GAP_WORDS, Feature, NamedSchema, Schema, SparseSchema, category_text, fold
from marginserve.data.dataset import Dataset
from marginserve.data.labels import unify_numbers
from marginserve.errors import DataError, shorten


def from_arrays(X: Any, y: Any) -> Dataset:
    schema, rows = _from_frame(X) if is_frame(X) else _from_matrix(X)
    labels = column_values(y)
    if labels.shape not in ((rows.shape[0],), (rows.shape[0], 1)):
        raise DataError(f"X has {rows.shape[0]} rows, so y needs as many labels, not the shape {labels.shape}.")
    codes, meanings = _encode_labels(labels.ravel())
    if None in meanings:
        raise DataError("y has gaps (None or NaN). Leave those rows out.")
    return Dataset.labelled(schema, rows, codes, meanings)


def _from_matrix(X: Any) -> tuple[Schema, Matrix]:
    rows = sparse(X) if is_sparse(X) else numbers(X, "X")
    _check_shape(rows.shape)
    if not isinstance(rows, np.ndarray):
        return SparseSchema(rows.shape[1]), rows
    gapped = () if all_finite(rows) else tuple(np.flatnonzero(np.isnan(rows).any(axis=0)).tolist())
    return _numbered_schema(rows.shape[1], gapped), rows


@lru_cache(maxsize=4)  # Naming thousands of columns can take longer than fitting them.
def _numbered_schema(width: int, gapped: tuple[int, ...]) -> NamedSchema:
    has_gaps = set(gapped)
    return NamedSchema(tuple(Feature(f"x{at}", None, at in has_gaps) for at in range(width)))


def _from_frame(frame: Any) -> tuple[Schema, Matrix]:
    _check_shape(frame.shape)
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise DataError("Two columns of X have the same name. Rename one of them.")
    columns = [column_values(frame[name]) for name in frame.columns]
    schema = NamedSchema(tuple(_describe(name, values) for name, values in zip(names, columns, strict=True)))
    return schema, encode_columns(schema, columns)


def _describe(name: str, values: NDArray[Any]) -> Feature:
    if values.dtype.kind in "iuf":
        return Feature(name, None, bool(np.isnan(values).any()))
    distinct = set(values.tolist())
    present = [cell for cell in distinct if cell is not None and fold(str(cell)) not in GAP_WORDS]
    has_gaps = len(present) < len(distinct)
    if values.dtype.kind not in "mM":
        if all(isinstance(cell, Number) and not isinstance(cell, bool) for cell in present):
            return Feature(name, None, has_gaps)
        if all(isinstance(cell, str | bool) for cell in present):
            return Feature(name, tuple(sorted({category_text(cell) for cell in present})), has_gaps)
    raise DataError(f"Column {shorten(name)} must hold only numbers, only text or only booleans.")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise DataError(f"X must have rows and columns, but its shape is {shape}.")


def _encode_labels(labels: NDArray[Any]) -> tuple[Ints, list[Label | None]]:
    if labels.dtype == object:
        positions: dict[Any, int] = {}
        codes = np.array([positions.setdefault(label, len(positions)) for label in labels.tolist()])
        distinct = [label.item() if isinstance(label, np.generic) else label for label in positions]
    else:
        unique = np.unique(labels)
        codes, distinct = np.searchsorted(unique, labels), unique.tolist()
    present = [label for label in distinct if label is not None]
    if all(isinstance(label, str) for label in present) or all(isinstance(label, bool) for label in present):
        return codes, distinct
    if all(isinstance(label, Real) for label in present):
        return codes, unify_numbers(distinct)
    raise DataError("y must hold only text, only numbers or only booleans.")
