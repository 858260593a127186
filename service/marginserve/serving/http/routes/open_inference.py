"""The Open Inference Protocol (KServe V2) over REST, with the binary tensor extension."""

import math
from functools import partial
from importlib.metadata import version as package_version
from typing import Any

from flask import Flask

from marginserve.core.features.features import Features
from marginserve.core.model import Model
from marginserve.serving.http.call import Call
from marginserve.serving.http.reading.body import decoded
from marginserve.serving.http.reading.json_text import JsonReader, parsed_bytes
from marginserve.serving.http.reading.request_schemas import InferRequest
from marginserve.serving.http.reading.row_fields import Locate
from marginserve.serving.http.reading.row_sources import Columns, RowSource
from marginserve.serving.http.reading.tensors import read_tensor
from marginserve.serving.http.refusals import Refusal, invalid
from marginserve.serving.http.replies import Reply, json_reply
from marginserve.serving.http.routes.contract import VERSION, contract
from marginserve.serving.http.scoring import Question, find_model, parse_json, score
from marginserve.serving.http.signatures import open_inference_signature
from marginserve.serving.http.steps import Steps, in_background
from marginserve.serving.http.writing.columns import JSON_LENGTH, outputs_of, tensors_reply, write_tensors
from marginserve.serving.service import Service

_CELLS_AT = (("inputs", ..., "data"),)


def add_routes(app: Flask, service: Service) -> None:
    schema, settings, registry = InferRequest(), service.settings, service.registry
    reader = JsonReader(settings)

    @app.get("/v2")
    @contract("ServerMetadata")
    def v2_server() -> Reply:
        """The server's name, version and extensions."""
        version = package_version("marginserve")
        return json_reply({"name": "marginserve", "version": version, "extensions": ["binary_tensor_data"]})

    @app.get("/v2/health/live")
    @contract("V2Health", is_open=True, is_instant=True)
    def v2_live() -> Reply:
        """The process answers."""
        return json_reply({"live": True})

    @app.get("/v2/health/ready")
    @contract("V2Health", is_open=True, is_instant=True)
    def v2_ready() -> Reply:
        """There is a model to serve."""
        registry.require_ready()
        return json_reply({"live": True, "ready": True})

    @app.get("/v2/models/<name>/ready")
    @app.get(f"/v2/models/<name>/versions/{VERSION}/ready")
    @contract("ModelReady")
    def v2_model_ready(name: str, version: int | None = None) -> Reply:
        """The model can be served."""
        return json_reply({"name": registry.find(name, version).name, "ready": True})

    @app.get("/v2/models/<name>")
    @app.get(f"/v2/models/<name>/versions/{VERSION}")
    @contract("ModelMetadata")
    def v2_model(name: str, version: int | None = None) -> Reply:
        """A model's tensors."""
        model = registry.find(name, version).model
        versions = [str(number) for number in registry.store.versions(name)]
        signature = open_inference_signature(model)
        return json_reply({"name": name, "versions": versions, "platform": "marginserve", **signature})

    @app.post("/v2/models/<name>/infer")
    @app.post(f"/v2/models/<name>/versions/{VERSION}/infer")
    @contract("InferReply", InferRequest)
    def v2_infer(call: Call, name: str, version: int | None = None) -> Steps[Reply]:
        """Score one tensor of rows, or one tensor for each feature."""
        content = yield from decoded(call, settings.max_body_bytes)
        served = yield from find_model(service, name, version, len(content))
        head, binary = _split(content, call)
        document = yield from parse_json(reader, head, _CELLS_AT)
        check = partial(schema.check, document)
        body = (yield from in_background(check, parsed_bytes(len(head)))) if _has_many_tensors(document) else check()
        all_binary = _parameter(body, "binary_data_output", False)
        wanted = _wanted_outputs(served.model, body.get("outputs") or [], all_binary)
        rows, locate = _read_rows(served.model.features, body["inputs"], binary)
        likeliest = int("probabilities" in wanted)
        question = Question(served, version is not None, rows, locate, len(content), likeliest, by_column=True)
        write = partial(write_tensors, wanted=wanted, all_binary=all_binary)
        served, slices = yield from score(service, call, question, write)
        return tensors_reply(served, body.get("id") or "", slices)


def _has_many_tensors(document: Any) -> bool:
    """So many that checking them takes longer than a step."""
    return type(document) is dict and type(tensors := document.get("inputs")) is list and len(tensors) > 200


def _split(content: bytes, call: Call) -> tuple[bytes, memoryview]:
    length = call.environ.get("HTTP_INFERENCE_HEADER_CONTENT_LENGTH", str(len(content)))
    if not (length.isdecimal() and len(length) < 12 and int(length) <= len(content)):
        raise Refusal(400, f"{JSON_LENGTH} must be the length of the JSON at the start of the body.")
    return content[: int(length)], memoryview(content)[int(length) :]


def _parameter(holder: dict[str, Any], name: str, default: Any = None) -> Any:
    return (holder.get("parameters") or {}).get(name, default)


def _wanted_outputs(model: Model, outputs: list[Any], all_binary: bool) -> dict[str, bool]:
    """For each, whether it goes as bytes."""
    for at, output in enumerate(outputs):
        if output["name"] not in (names := [*outputs_of(model.sample_prediction), "id", "version"]):
            raise invalid((f"outputs[{at}].name", f"must be one of {', '.join(names)}"))
    return {output["name"]: _parameter(output, "binary_data", all_binary) for output in outputs}


def _read_rows(features: Features, tensors: list[Any], binary: memoryview) -> tuple[RowSource, Locate]:
    name, shape = tensors[0]["name"], tensors[0]["shape"]
    is_feature = name.isdecimal() if features.sparse else name in features.names
    by_column = len(tensors) > 1 or (is_feature and shape[1:] in ([], [1]))
    # One tensor with a single dimension is one row, unless rows have a single feature.
    count = shape[0] if len(shape) == 2 or (shape and (by_column or features.count == 1)) else 1
    columns: dict[str, RowSource] = {}
    for at, tensor in enumerate(tensors):
        if by_column and (math.prod(tensor["shape"]) != count or tensor["name"] in columns):
            raise invalid((f"inputs[{at}]", f"must be a feature of its own, with the shape [{count}] or [{count}, 1]"))
        size = _parameter(tensor, "binary_data_size")
        if size is not None and size > len(binary):
            raise invalid((f"inputs[{at}].parameters.binary_data_size", "is more than the bytes after the JSON"))
        columns[tensor["name"]] = read_tensor(tensor, count, None if size is None else binary[:size], f"inputs[{at}]")
        binary = binary[size or 0 :]
    if len(binary):
        raise invalid(("inputs", "leave some of the bytes after the JSON unused"))
    return (
        (Columns(features, columns), "rows[{}]".format) if by_column else (columns[name], "inputs[0].data[{}]".format)
    )
