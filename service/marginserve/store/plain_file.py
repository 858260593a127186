"""A joblib file of plain data, read without running anything that it names."""

import io
from typing import Any

import joblib
import numpy as np
from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler

from marginserve.errors import StoreError, shorten

_NUMBER_TYPES = ("f8", "f4", "i8", "i4", "u8")


def dumps(data: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    joblib.dump(data, buffer, protocol=4)
    return buffer.getvalue()


def loads(content: bytes) -> Any:
    try:
        return _Unpickler("", io.BytesIO(content), ensure_native_byte_order=True).load()
    except StoreError:
        raise
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        raise StoreError(f"it is damaged, or not a model file ({type(error).__name__})") from None


# The file never gets hold of NumPy's own classes: a crafted dtype or ndarray can point anywhere in memory.
class _NumberType:
    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]

    def resolve(self) -> np.dtype[Any]:
        if self.code not in _NUMBER_TYPES or self.byte_order not in ("<", ">"):
            raise StoreError("it holds an array of something other than numbers")
        return np.dtype(f"{self.byte_order}{self.code}")


class _Array(NumpyArrayWrapper):  # type: ignore[misc]
    def __setstate__(self, state: dict[str, Any]) -> None:
        shape, dtype = tuple(state["shape"]), _NumberType.resolve(state["dtype"])
        super().__init__(np.ndarray, shape, state["order"], dtype, False, state["numpy_array_alignment_bytes"])


class _Unpickler(NumpyUnpickler):  # type: ignore[misc]
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "joblib.numpy_pickle.NumpyArrayWrapper": _Array,
            "numpy.dtype": _NumberType,
            "numpy.ndarray": None,
        }
        if (path := f"{module}.{name}") not in stand_ins:
            raise StoreError(f"it is not a marginserve model: it asks to load {shorten(path)}, which was refused")
        return stand_ins[path]
