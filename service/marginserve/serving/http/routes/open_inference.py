"""The Open Inference Protocol (KServe V2) over REST, with the binary tensor extension."""

import math
from functools import lru_cache
from importlib.metadata import version as package_version
from typing import Any

import numpy as np
from flask import Flask, request

from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.core.raw.spelling import spell
from marginserve.serving.http.body import LARGE_BYTES, check_row_count, parse_json, read_body
from marginserve.serving.http.refusals import Refusal, invalid
from marginserve.serving.http.replies import Reply, json_reply
from marginserve.serving.http.request_schemas import InferRequest
from marginserve.serving.http.routes.contract import VERSION, contract
from marginserve.serving.http.row_fields import RequestRows
from marginserve.serving.http.scoring import find_model, score
from marginserve.serving.http.tensors import TensorData, datatype_of, describe_output, join_columns, read_cells
from marginserve.serving.models.answer import Answer
from marginserve.serving.service import Service
from marginserve.serving.settings import Settings

JSON_LENGTH = "Inference-Header-Content-Length"


def add_routes(app: Flask, service: Service) -> None:
    schema, settings, registry = InferRequest(), service.settings, service.registry

    def check(head: bytes) -> dict[str, Any]:
        return schema.check(parse_json(head, settings))

    # A client of the binary extension sends the same JSON before every batch.
    check_short = lru_cache(maxsize=64)(check)

    @app.get("/v2")
    @contract("ServerMetadata")
    def v2_server() -> Reply:
        """The server's name, version and extensions."""
        version = package_version("marginserve")
        return json_reply({"name": "marginserve", "version": version, "extensions": ["binary_tensor_data"]})

    @app.get("/v2/health/live")
    @contract("V2Health", is_open=True)
    def v2_live() -> Reply:
        """The process answers."""
        return json_reply({"live": True})

    @app.get("/v2/health/ready")
    @contract("V2Health", is_open=True)
    def v2_ready() -> Reply:
        """There is a model to serve."""
        registry.require_ready()
        return json_reply({"live": True, "ready": True})

    @app.get("/v2/models/<name>/ready")
    @app.get(f"/v2/models/<name>/versions/{VERSION}/ready")
    @contract("ModelReady")
    def v2_model_ready(name: str, version: int | None = None) -> Reply:
        """The model can be served."""
        return json_reply({"name": find_model(service, name, version).name, "ready": True})

    @app.get("/v2/models/<name>")
    @app.get(f"/v2/models/<name>/versions/{VERSION}")
    @contract("ModelMetadata")
    def v2_model(name: str, version: int | None = None) -> Reply:
        """A model's tensors."""
        model = find_model(service, name, version).model
        versions = [str(number) for number in registry.store.versions(name)]
        return json_reply({"name": name, "versions": versions, "platform": "marginserve", **_signature(model)})

    @app.post("/v2/models/<name>/infer")
    @app.post(f"/v2/models/<name>/versions/{VERSION}/infer")
    @contract("InferReply", InferRequest)
    def v2_infer(name: str, version: int | None = None) -> Reply:
        """Score one tensor of rows, or one tensor for each feature."""
        served, environ = find_model(service, name, version), request.environ
        head, binary = _split(read_body(environ, settings.max_body_bytes), environ)
        body = check_short(head) if binary and len(head) < LARGE_BYTES else check(head)
        _check_outputs(served.model, body)
        every_class = any(output["name"] == "probabilities" for output in body.get("outputs") or ())
        rows = _read_rows(served.model, body["inputs"], binary, settings)
        return _reply(score(service, served, rows, version is not None, every_class=every_class), body)


def _signature(model: Model) -> dict[str, Any]:
    inputs = [{"name": "features", "datatype": "FP64", "shape": [-1, model.features.count]}]
    if model.features.spelled:
        inputs = [
            {
                "name": kind.names[at],
                "datatype": "BOOL" if kind.describe(at)["type"] == "boolean" else kind.tensor_type,
                "shape": [-1],
            }
            for kind, at in model.features
        ]
    outputs = [
        {"name": name, "datatype": datatype_of(values), "shape": [-1, *values.shape[1:]]}
        for name, values in _outputs(model.sample_prediction).items()
    ]
    return {"inputs": inputs, "outputs": outputs}


def _outputs(prediction: Prediction) -> dict[str, Any]:
    """`probabilities`, with a column for each of the model's classes, is sent only when it is asked for by name."""
    table = prediction.table()
    return table if prediction.probabilities is None else table | {"probabilities": prediction.probabilities}


def _split(body: bytes, environ: dict[str, Any]) -> tuple[bytes, memoryview]:
    length = environ.get("HTTP_INFERENCE_HEADER_CONTENT_LENGTH", str(len(body)))
    if not (length.isdecimal() and len(length) < 12 and int(length) <= len(body)):
        raise Refusal(400, f"{JSON_LENGTH} must be the length of the JSON at the start of the body.")
    return body[: int(length)], memoryview(body)[int(length) :]


def _parameter(holder: dict[str, Any], name: str, default: Any = None) -> Any:
    return (holder.get("parameters") or {}).get(name, default)


def _read_rows(model: Model, tensors: list[Any], binary: memoryview, settings: Settings) -> RequestRows:
    features, shape = model.features, tensors[0]["shape"]
    name = tensors[0]["name"]
    is_feature = name.isdecimal() if features.sparse else name in features.names
    by_column = len(tensors) > 1 or (is_feature and shape[1:] in ([], [1]))
    # One tensor with a single dimension is one row, unless rows have a single feature.
    count = shape[0] if len(shape) == 2 or (shape and (by_column or features.count == 1)) else 1
    check_row_count(count, settings)
    columns: dict[str, TensorData] = {}
    for at, tensor in enumerate(tensors):
        if by_column and (math.prod(tensor["shape"]) != count or tensor["name"] in columns):
            raise invalid((f"inputs[{at}]", f"must be a feature of its own, with the shape [{count}] or [{count}, 1]"))
        size = _parameter(tensor, "binary_data_size")
        if size is not None and size > len(binary):
            raise invalid((f"inputs[{at}].parameters.binary_data_size", "is more than the bytes after the JSON"))
        columns[tensor["name"]] = read_cells(tensor, None if size is None else binary[:size], f"inputs[{at}]")
        binary = binary[size or 0 :]
    if len(binary):
        raise invalid(("inputs", "leave some of the bytes after the JSON unused"))
    if by_column:
        return RequestRows(join_columns(features, columns), "rows[{}]".format)
    (cells,) = columns.values()
    width = len(cells) // count
    rows = (
        cells.reshape(count, width)
        if isinstance(cells, np.ndarray)
        else [cells[at : at + width] for at in range(0, len(cells), width)]
    )
    return RequestRows(rows, "inputs[0].data[{}]".format)


def _check_outputs(model: Model, body: dict[str, Any]) -> None:
    for at, output in enumerate(body.get("outputs") or ()):
        if output["name"] not in (names := [*_outputs(model.sample_prediction), "id", "version"]):
            raise invalid((f"outputs[{at}].name", f"must be one of {', '.join(names)}"))


def _reply(answer: Answer, body: dict[str, Any]) -> Reply:
    served, count = answer.served, len(answer.prediction.score)
    table, all_as_bytes = _outputs(answer.prediction), _parameter(body, "binary_data_output", False)
    wanted = body.get("outputs") or [{"name": name} for name in [*table, *answer.row_columns()]]
    names = {each["name"] for each in wanted}
    if "id" in names:  # A tensor has one type, and no null.
        table["id"] = np.array(list(map(spell, answer.ids or [None] * count)), dtype=object)
    if "version" in names:
        table["version"] = np.array(answer.versions or [served.version] * count)
    outputs = [
        describe_output(each["name"], table[each["name"]], _parameter(each, "binary_data", all_as_bytes))
        for each in wanted
    ]
    reply = {"model_name": served.name, "model_version": str(served.version), "id": body.get("id") or ""}
    head = json_reply(reply | {"outputs": [tensor for tensor, _ in outputs]})
    if not any(content for _, content in outputs):
        return head
    mixed = Reply(b"".join([head.body, *(content for _, content in outputs)]), "application/octet-stream")
    mixed.headers.append((JSON_LENGTH, str(len(head.body))))
    return mixed
