"""A list for each field, as TensorFlow Serving and the Open Inference Protocol answer."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from marginserve.core.prediction import Prediction
from marginserve.core.raw.spelling import spell
from marginserve.serving.http.reading.tensors import DATATYPES
from marginserve.serving.http.replies import JSON, Reply, list_pieces, to_json
from marginserve.serving.models.answer import Answer
from marginserve.serving.models.served import Served

JSON_LENGTH = "Inference-Header-Content-Length"

T = TypeVar("T")


def outputs_of(prediction: Prediction) -> dict[str, NDArray[Any]]:
    """`probabilities`, with a column for each of the model's classes, is there only if it was asked for."""
    table = prediction.table()
    return table if prediction.probabilities is None else table | {"probabilities": prediction.probabilities}


def datatype_of(values: NDArray[Any]) -> str:
    return {"i": "INT64", "f": "FP64", "b": "BOOL"}.get(values.dtype.kind, "BYTES")


def write_lists(answer: Answer) -> dict[str, bytes]:
    lists = {name: _json_list(values) for name, values in outputs_of(answer.prediction).items()}
    return lists | {name: to_json(values) for name, values in answer.row_columns().items()}


def outputs_reply(served: Served, slices: list[dict[str, bytes]]) -> Reply:
    pieces = [to_json({"model": served.name, "version": served.version})[:-1], b',"outputs":{']
    for name, lists in _by_field(slices).items():
        pieces += [b'"%b":' % name.encode(), *list_pieces(lists), b","]
    return Reply([*pieces[:-1], b"}}"], JSON)


class TensorSlice(NamedTuple):
    datatype: str
    shape: tuple[int, ...]
    is_binary: bool
    content: bytes  # Or else a JSON list.


def write_tensors(answer: Answer, wanted: dict[str, bool], all_binary: bool) -> dict[str, TensorSlice]:
    """`wanted` says for each output whether it goes as bytes. If it is empty, all are wanted."""
    table, count = outputs_of(answer.prediction), len(answer.prediction.score)
    wanted = wanted or dict.fromkeys([*table, *answer.row_columns()], all_binary)
    if "id" in wanted:  # A tensor has one type, and no null.
        table["id"] = np.array(list(map(spell, answer.ids or [None] * count)), dtype=object)
    if "version" in wanted:
        table["version"] = np.array(answer.versions or [answer.served.version] * count)
    return {name: _tensor_slice(table[name], is_binary) for name, is_binary in wanted.items()}


def tensors_reply(served: Served, request_id: str, slices: list[dict[str, TensorSlice]]) -> Reply:
    head = to_json({"model_name": served.name, "model_version": str(served.version), "id": request_id})
    pieces, binary = [head[:-1], b',"outputs":['], []
    for name, parts in _by_field(slices).items():
        shape = [sum([part.shape[0] for part in parts]), *parts[0].shape[1:]]
        tensor, contents = {"name": name, "datatype": parts[0].datatype, "shape": shape}, [p.content for p in parts]
        if parts[0].is_binary:
            pieces += [to_json(tensor | {"parameters": {"binary_data_size": sum(map(len, contents))}}), b","]
            binary += contents
        else:
            parts.clear()
            pieces += [to_json(tensor)[:-1], b',"data":', *list_pieces(contents), b"}", b","]
    pieces[-1] = b"]}"
    if not binary:
        return Reply(pieces, JSON)
    reply = Reply(pieces + binary, "application/octet-stream")
    reply.headers.append((JSON_LENGTH, str(sum(map(len, pieces)))))
    return reply


def _by_field(slices: list[dict[str, T]]) -> dict[str, list[T]]:
    """It empties the slices. A field that only a canary gives is left out."""
    names = [name for name in slices[0] if all(name in each for each in slices)] if slices[1:] else list(slices[0])
    return {name: [each.pop(name) for each in slices] for name in names}


def _json_list(values: NDArray[Any]) -> bytes:
    return to_json(values.tolist() if datatype_of(values) == "BYTES" else np.ascontiguousarray(values))


def _tensor_slice(values: NDArray[Any], is_binary: bool) -> TensorSlice:
    datatype = datatype_of(values)
    if not is_binary:
        content = _json_list(values.ravel())
    elif datatype == "BYTES":
        content = _packed_strings(values)
    else:
        content = values.astype(DATATYPES[datatype], copy=False).tobytes()
    return TensorSlice(datatype, values.shape, is_binary, content)


def _packed_strings(values: NDArray[Any]) -> bytes:
    """Each is four bytes of length and then UTF-8."""
    texts = values.tolist()
    if not any(texts):  # As warnings mostly are.
        return bytes(4 * len(texts))
    packed = {text: len(text.encode()).to_bytes(4, "little") + text.encode() for text in set(texts)}
    return b"".join(map(packed.__getitem__, texts))
