"""KServe's V1 protocol, which is TensorFlow Serving's REST API."""

from functools import partial
from typing import Any

from flask import Flask

from marginserve.core.features.features import Features
from marginserve.serving.http.call import Call
from marginserve.serving.http.reading.body import decoded
from marginserve.serving.http.reading.json_text import JsonReader
from marginserve.serving.http.reading.request_schemas import V1Request, one_of
from marginserve.serving.http.reading.row_sources import LIST_TYPES, Columns, Listed, RowSource
from marginserve.serving.http.refusals import invalid
from marginserve.serving.http.replies import Reply, json_reply
from marginserve.serving.http.routes.contract import VERSION, contract
from marginserve.serving.http.scoring import Question, find_model, parse_json, score
from marginserve.serving.http.signatures import tensorflow_signature
from marginserve.serving.http.steps import Steps
from marginserve.serving.http.writing.columns import outputs_reply, write_lists
from marginserve.serving.http.writing.objects import lists_reply, write_apart, write_objects
from marginserve.serving.service import Service

_ROWS_AT = (("instances",), ("inputs",), ("inputs", ...))
_TENSOR = "features"  # The signature's name for whole rows.


def add_routes(app: Flask, service: Service) -> None:
    schema, settings, registry = V1Request(), service.settings, service.registry
    reader = JsonReader(settings, nan_is_null=True)  # TensorFlow Serving's JSON has NaN.

    def read_question(call: Call, name: str, version: int | None) -> Steps[Question]:
        text = yield from decoded(call, settings.max_body_bytes)
        served = yield from find_model(service, name, version, len(text))
        body = schema.check((yield from parse_json(reader, text, _ROWS_AT)))
        key = one_of(body, "instances", "inputs")
        rows, locate = _rows(body[key], served.model.features), f"{key}[{{}}]".format
        likeliest = body.get("probabilities", 0)
        return Question(served, version is not None, rows, locate, len(text), likeliest, by_column=key == "inputs")

    @app.get("/v1/models")
    @contract("V1Models")
    def v1_models() -> Reply:
        """The names of the live models."""
        return json_reply({"models": [name for name, slot in registry.slots.items() if slot.live]})

    @app.get("/v1/models/<name>")
    @app.get(f"/v1/models/<name>/versions/{VERSION}")
    @contract("V1Status")
    def v1_status(name: str, version: int | None = None) -> Reply:
        """Whether a model is ready."""
        served = registry.find(name, version)
        state = {
            "version": str(served.version),
            "state": "AVAILABLE",
            "status": {"error_code": "OK", "error_message": ""},
        }
        return json_reply({"name": name, "ready": True, "model_version_status": [state]})

    @app.get("/v1/models/<name>/metadata")
    @app.get(f"/v1/models/<name>/versions/{VERSION}/metadata")
    @contract("V1Metadata")
    def v1_metadata(name: str, version: int | None = None) -> Reply:
        """A model's tensors, as TensorFlow Serving describes them."""
        served = registry.find(name, version)
        signatures = {"signature_def": {"serving_default": tensorflow_signature(served.model)}}
        model_spec = {"name": name, "signature_name": "", "version": str(served.version)}
        return json_reply({"model_spec": model_spec, "metadata": {"signature_def": signatures}})

    @app.post("/v1/models/<name>:predict")
    @app.post(f"/v1/models/<name>/versions/{VERSION}:predict")
    @contract("V1Reply", V1Request)
    def v1_predict(call: Call, name: str, version: int | None = None) -> Steps[Reply]:
        """Score rows. `instances` gets `predictions`, and `inputs` gets `outputs`, by column."""
        question = yield from read_question(call, name, version)
        if question.by_column:
            return outputs_reply(*(yield from score(service, call, question, write_lists)))
        served, pieces = yield from score(service, call, question, partial(write_objects, likeliest=question.likeliest))
        return lists_reply(served, predictions=pieces)

    @app.post("/v1/models/<name>:explain")
    @app.post(f"/v1/models/<name>/versions/{VERSION}:explain")
    @contract("V1Explained", V1Request)
    def v1_explain(call: Call, name: str, version: int | None = None) -> Steps[Reply]:
        """Score rows, and say what makes up each score."""
        question = yield from read_question(call, name, version)
        question.explained, question.by_column = True, False
        served, pieces = yield from score(service, call, question, partial(write_apart, likeliest=question.likeliest))
        predictions, explanations = map(list, zip(*pieces, strict=True))
        pieces.clear()
        return lists_reply(served, predictions=predictions, explanations=explanations)


class _Instances(Listed):
    """The protocol lets a row of one value be that value, and a row be given under its tensor's name."""

    def __init__(self, items: Any, features: Features) -> None:
        super().__init__(items)
        self._features = features

    def cut(self, start: int, stop: int) -> Any:
        rows, features = super().cut(start, stop), self._features
        if type(rows) is not list:
            return rows[:, None] if rows.ndim == features.count == 1 else rows
        if features.count == 1:
            rows = [row if type(row) in (list, dict) else [row] for row in rows]
        return [row[_TENSOR] if _is_wrapped(row, features) else row for row in rows]


def _is_wrapped(value: Any, features: Features) -> bool:
    return type(value) is dict and len(value) == 1 and _TENSOR in value and _TENSOR not in features.names


def _rows(given: Any, features: Features) -> RowSource:
    if _is_wrapped(given, features):
        given = given[_TENSOR]
    if isinstance(given, LIST_TYPES) and len(given):
        return _Instances(given, features)
    columns = given.values() if isinstance(given, dict) else ()
    lengths = {len(column) if isinstance(column, LIST_TYPES) else 0 for column in columns}
    if len(lengths) != 1 or 0 in lengths:
        raise invalid(("inputs", "must be a list of rows, or an object with lists of one length for the features"))
    return Columns(features, {name: Listed(column) for name, column in given.items()})
