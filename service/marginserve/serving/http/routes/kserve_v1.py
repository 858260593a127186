"""KServe's V1 protocol, which is TensorFlow Serving's REST API."""

from typing import Any

import numpy as np
from flask import Flask, request

from marginserve.core.features.features import Features
from marginserve.serving.http.body import check_row_count, parse_json, read_body
from marginserve.serving.http.refusals import invalid
from marginserve.serving.http.replies import Reply, json_reply, predictions_reply
from marginserve.serving.http.request_schemas import V1Request, one_of
from marginserve.serving.http.routes.contract import VERSION, contract
from marginserve.serving.http.row_fields import RequestRows
from marginserve.serving.http.scoring import find_model, score
from marginserve.serving.http.tensors import join_columns
from marginserve.serving.service import Service
from marginserve.serving.settings import Settings


def add_routes(app: Flask, service: Service) -> None:
    schema, settings, registry = V1Request(), service.settings, service.registry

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
        served = find_model(service, name, version)
        state = {
            "version": str(served.version),
            "state": "AVAILABLE",
            "status": {"error_code": "OK", "error_message": ""},
        }
        return json_reply({"name": name, "ready": True, "model_version_status": [state]})

    @app.post("/v1/models/<name>:predict")
    @app.post(f"/v1/models/<name>/versions/{VERSION}:predict")
    @contract("V1Reply", V1Request)
    def v1_predict(name: str, version: int | None = None) -> Reply:
        """Score rows. `instances` gets `predictions`, and `inputs` gets `outputs`, by column."""
        served = find_model(service, name, version)
        body = schema.check(parse_json(read_body(request.environ, settings.max_body_bytes), settings))
        key = one_of(body, "instances", "inputs")
        rows = RequestRows(_as_rows(body[key], served.model.features, settings), f"{key}[{{}}]".format)
        likeliest = body.get("probabilities", 0)
        answer = score(service, served, rows, version is not None, every_class=likeliest > 0)
        if key == "instances":
            return predictions_reply(answer, likeliest=likeliest)
        prediction = answer.prediction
        outputs = {field: values.tolist() for field, values in prediction.table().items()} | answer.row_columns()
        if prediction.probabilities is not None:
            outputs["probabilities"] = prediction.probabilities.tolist()
        return json_reply({"model": name, "version": answer.served.version, "outputs": outputs})


def _as_rows(inputs: Any, features: Features, settings: Settings) -> Any:
    if isinstance(inputs, list | np.ndarray) and len(inputs):
        is_bare = features.text and features.count == 1  # The protocol lets a row of one value be that value.
        return [[row] if type(row) is str else row for row in inputs] if is_bare else inputs
    columns = inputs.values() if isinstance(inputs, dict) else ()
    lengths = {len(column) if isinstance(column, list | np.ndarray) else 0 for column in columns}
    if len(lengths) != 1 or 0 in lengths:
        raise invalid(("inputs", "must be a list of rows, or an object with lists of one length for the features"))
    check_row_count(lengths.pop(), settings)
    return join_columns(features, inputs)
