"""Tensors of the Open Inference Protocol, as JSON or as little-endian bytes after the JSON."""

import math
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from marginserve.core.features.features import Features
from marginserve.serving.http.refusals import invalid

_INTEGERS = {f"{sign}INT{8 * size}": f"<{sign.lower() or 'i'}{size}" for sign in ("", "U") for size in (1, 2, 4, 8)}
DATATYPES = {"FP16": "<f2", "FP32": "<f4", "FP64": "<f8", **_INTEGERS, "BOOL": "?", "BYTES": "O"}

# Flat. An array holds nothing but numbers; a list may hold anything, and is checked with its rows.
TensorData: TypeAlias = NDArray[np.float64] | list[Any]


def read_cells(tensor: dict[str, Any], content: memoryview | None, path: str) -> TensorData:
    """`content` is the tensor's share of the binary data, if it has one."""
    shape, datatype, data = tensor["shape"], tensor["datatype"], tensor.get("data")
    if (content is None) == (data is None):
        raise invalid((f"{path}.data", "or parameters.binary_data_size must be given, but not both"))
    count = math.prod(shape)
    cells = _flatten(data, shape) if content is None else _from_bytes(content, datatype, count)
    if cells is None or len(cells) != count:
        raise invalid((f"{path}.data", f"does not hold {datatype} values in the shape {shape}"))
    return cells


def join_columns(features: Features, columns: dict[str, TensorData]) -> Any:
    """Columns of one length, as rows."""
    all_numbers = all(isinstance(cells, np.ndarray) and cells.ndim == 1 for cells in columns.values())
    if all_numbers and columns.keys() == set(features.names):
        return np.column_stack([columns[name] for name in features.names])
    lists = [cells.tolist() if isinstance(cells, np.ndarray) else cells for cells in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def describe_output(name: str, values: NDArray[Any], as_bytes: bool) -> tuple[dict[str, Any], bytes]:
    datatype = datatype_of(values)
    tensor: dict[str, Any] = {"name": name, "datatype": datatype, "shape": list(values.shape)}
    if not as_bytes:
        return tensor | {"data": values.tolist() if datatype == "BYTES" else values.ravel()}, b""
    if datatype == "BYTES":
        texts = values.tolist()
        packed = {text: len(text.encode()).to_bytes(4, "little") + text.encode() for text in set(texts)}
        content = b"".join(map(packed.__getitem__, texts))
    else:
        content = values.astype(DATATYPES[datatype], copy=False).tobytes()
    return tensor | {"parameters": {"binary_data_size": len(content)}}, content


def datatype_of(values: NDArray[Any]) -> str:
    return {"i": "INT64", "f": "FP64", "b": "BOOL"}.get(values.dtype.kind, "BYTES")


def _flatten(data: Any, shape: list[int]) -> TensorData | None:
    if isinstance(data, np.ndarray):
        return data.ravel() if data.ndim == 1 or list(data.shape) == shape else None
    if type(data[0]) is not list:
        return list(data)
    is_even = len(shape) == 2 and all(type(row) is list and len(row) == shape[1] for row in data)
    return list(chain.from_iterable(data)) if is_even else None


def _from_bytes(content: memoryview, datatype: str, count: int) -> TensorData | None:
    if datatype == "BYTES":
        return _strings(content, count)
    if len(content) != count * np.dtype(DATATYPES[datatype]).itemsize:
        return None
    if datatype == "BOOL":
        return [byte != 0 for byte in content]
    with np.errstate(invalid="ignore"):  # A signalling NaN is a NaN like any other here.
        return np.frombuffer(content, DATATYPES[datatype]).astype(np.float64, copy=False)


def _strings(content: memoryview, count: int) -> list[Any] | None:
    """Each is four bytes of length and then UTF-8."""
    texts: list[str] = []
    end = 0
    while end + 4 <= len(content) and len(texts) < count:
        start = end + 4
        end = start + int.from_bytes(content[end:start], "little")
        try:
            texts.append(str(content[start:end], "utf-8"))
        except UnicodeDecodeError:
            return None
    return texts if end == len(content) else None
