"""Input tensors of the Open Inference Protocol, as JSON or as little-endian bytes after the JSON."""

import math
from itertools import chain
from typing import Any

import numpy as np

from marginserve.serving.http.reading.long_json import MAX_VALUES, LongList, too_many_values
from marginserve.serving.http.reading.row_sources import RowSource, is_array
from marginserve.serving.http.refusals import Refusal, invalid

_INTEGERS = {f"{sign}INT{8 * size}": f"<{sign.lower() or 'i'}{size}" for sign in ("", "U") for size in (1, 2, 4, 8)}
DATATYPES = {"FP16": "<f2", "FP32": "<f4", "FP64": "<f8", **_INTEGERS, "BOOL": "?", "BYTES": "O"}


def read_tensor(tensor: dict[str, Any], count: int, content: memoryview | None, path: str) -> RowSource:
    """Its values as `count` rows. `content` is its share of the binary data, if it has one."""
    if (content is None) == (tensor.get("data") is None):
        raise invalid((f"{path}.data", "or parameters.binary_data_size must be given, but not both"))
    if content is None:
        return _JsonTensor(tensor, count, path)
    return (_PackedStrings if tensor["datatype"] == "BYTES" else _PackedNumbers)(tensor, count, path, content)


class _Tensor(RowSource):
    def __init__(self, tensor: dict[str, Any], count: int, path: str) -> None:
        self._shape, self._datatype, self._path = tensor["shape"], tensor["datatype"], path
        self.count, self._width, self.is_array = count, math.prod(self._shape) // count, False

    def cut(self, start: int, stop: int) -> Any:
        if self._width > MAX_VALUES:
            raise too_many_values()
        cells, width = self._cells(start, stop), self._width
        if len(cells) != (stop - start) * width:
            raise self._misshapen()
        if isinstance(cells, np.ndarray):
            return cells.reshape(-1, width)
        return [cells[at : at + width] for at in range(0, len(cells), width)]

    def unparsed_bytes(self, start: int, stop: int) -> int:
        return 0

    def _cells(self, start: int, stop: int) -> Any:
        """Of these rows, flat. An array holds nothing but numbers. A list is checked later, with its rows."""
        raise NotImplementedError

    def _misshapen(self) -> Refusal:
        return invalid((f"{self._path}.data", f"does not hold {self._datatype} values in the shape {self._shape}"))


class _JsonTensor(_Tensor):
    """Flat, or with a list for each row."""

    def __init__(self, tensor: dict[str, Any], count: int, path: str) -> None:
        super().__init__(tensor, count, path)
        self._data, self.is_array = tensor["data"], is_array(tensor["data"])
        if len(self._data) not in (count, count * self._width):
            raise self._misshapen()
        self._items_per_row = len(self._data) // count

    def unparsed_bytes(self, start: int, stop: int) -> int:
        step = self._items_per_row
        return self._data.text_bytes(start * step, stop * step) if type(self._data) is LongList else 0

    def _cells(self, start: int, stop: int) -> Any:
        items = self._data[start * self._items_per_row : stop * self._items_per_row]
        if not isinstance(items[0], list | np.ndarray):
            return items
        if isinstance(items, np.ndarray):
            if list(items.shape[1:]) != self._shape[1:]:
                raise self._misshapen()
            return items.ravel()
        if not all(type(row) is list and [len(row)] == self._shape[1:] for row in items):
            raise self._misshapen()
        return list(chain.from_iterable(items))


class _PackedNumbers(_Tensor):
    def __init__(self, tensor: dict[str, Any], count: int, path: str, content: memoryview) -> None:
        super().__init__(tensor, count, path)
        dtype = np.dtype(DATATYPES[self._datatype])
        if len(content) != count * self._width * dtype.itemsize:
            raise self._misshapen()
        self._values, self.is_array = np.frombuffer(content, dtype), self._datatype != "BOOL"

    def _cells(self, start: int, stop: int) -> Any:
        values = self._values[start * self._width : stop * self._width]
        if not self.is_array:
            return (values.view(np.uint8) != 0).tolist()
        with np.errstate(invalid="ignore"):  # A signalling NaN is a NaN like any other here.
            return values.astype(np.float64, copy=not values.flags.aligned)  # Or each later step would copy them.


class _PackedStrings(_Tensor):
    """Each is four bytes of length and then UTF-8, so they can only be read in order."""

    def __init__(self, tensor: dict[str, Any], count: int, path: str, content: memoryview) -> None:
        super().__init__(tensor, count, path)
        self._content, self._position = content, 0

    def _cells(self, start: int, stop: int) -> Any:
        content, end, wanted = self._content, self._position, (stop - start) * self._width
        texts: list[str] = []
        while end + 4 <= len(content) and len(texts) < wanted:
            begin = end + 4
            end = begin + int.from_bytes(content[end:begin], "little")
            try:
                texts.append(str(content[begin:end], "utf-8"))
            except UnicodeDecodeError:
                raise self._misshapen() from None
        if end > len(content) or (stop == self.count and end < len(content)):
            raise self._misshapen()
        self._position = end
        return texts
