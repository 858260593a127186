"""Python's arrays, sparse matrices and dataframes, encoded for a schema."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Matrix, dense, sparse
from marginserve.core.schema import GAP, Feature, NamedSchema, Schema, find_columns
from marginserve.errors import DataError, shorten


def bind(schema: Schema, source: Any) -> Matrix:
    """A dataframe binds by name. Anything else binds by position."""
    if is_frame(source) and isinstance(schema, NamedSchema):
        names = list(source.columns)
        found = find_columns(schema.names, [str(name) for name in names])
        return encode_columns(schema, [column_values(source[names[position]]) for position in found])
    if isinstance(schema, NamedSchema) and schema.categorical:
        cells = np.atleast_2d(np.asarray(source, dtype=object))
        _check_shape(schema, cells.shape)
        return encode_columns(schema, list(cells.T))
    rows = sparse(source) if is_sparse(source) else np.atleast_2d(numbers(source, "X"))
    _check_shape(schema, rows.shape)
    return dense(rows) if isinstance(schema, NamedSchema) else sparse(rows)


def is_frame(source: Any) -> bool:
    return hasattr(source, "columns")


def is_sparse(source: Any) -> bool:
    return hasattr(source, "tocsr")


def column_values(column: Any) -> NDArray[Any]:
    """A pandas or Polars column as an array, with None or NaN for each gap."""
    values = np.asarray(column)
    if values.dtype == object and hasattr(column, "isna"):
        return np.where(column.isna(), None, values)  # type: ignore[call-overload, no-any-return]
    return values


def numbers(source: Any, what: str) -> Floats:
    try:
        if np.iscomplexobj(source):
            raise TypeError("it holds complex numbers")
        return np.asarray(source, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must hold real numbers in rows of one length: {error}.") from None


def encode_columns(schema: NamedSchema, columns: list[NDArray[Any]]) -> Floats:
    rows = np.empty((len(columns[0]), schema.width))
    for position, (feature, values) in enumerate(zip(schema.features, columns, strict=True)):
        rows[:, position] = _encode(feature, values)
    return rows


def _encode(feature: Feature, values: NDArray[Any]) -> Floats:
    if feature.categories is None:
        return numbers(values, f"Column {shorten(feature.name)}")
    cells = values.tolist()
    codes = {cell: feature.code(cell) for cell in set(cells)}
    return np.array([codes.get(cell, GAP) for cell in cells])


def _check_shape(schema: Schema, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[1] != schema.width:
        raise DataError(f"The model takes rows of {schema.width} features, but X has the shape {shape}.")
