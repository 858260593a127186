"""KServe's V1 protocol, which is TensorFlow Serving's REST API."""

from typing import Any

import numpy as np
from flask import Flask, request

from marginserve.core.schema import Schema
from marginserve.serving.body import check_row_count, parse_json, read_body
from marginserve.serving.refusals import invalid
from marginserve.serving.replies import Reply, json_reply, prediction_objects
from marginserve.serving.routes.contract import VERSION, contract
from marginserve.serving.schemas import V1Request, one_of
from marginserve.serving.service import Service
from marginserve.serving.settings import Settings
from marginserve.serving.tensors import join_columns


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
        served = registry.find(name, version)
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
        served = registry.find(name, version)
        body = schema.check(parse_json(read_body(request.environ, settings.max_body_bytes), settings))
        key = one_of(body, "instances", "inputs")
        prediction, _ = service.infer(served, _as_rows(body[key], served.model.schema, settings), f"{key}[{{}}]".format)
        result: dict[str, Any]
        if key == "instances":
            result = {"predictions": prediction_objects(prediction)}
        else:
            result = {"outputs": {field: values.tolist() for field, values in prediction.table().items()}}
        return json_reply({"model": name, "version": served.version, **result})


def _as_rows(inputs: Any, schema: Schema, settings: Settings) -> Any:
    if isinstance(inputs, list | np.ndarray) and len(inputs):
        return inputs
    columns = inputs.values() if isinstance(inputs, dict) else ()
    lengths = {len(column) if isinstance(column, list | np.ndarray) else 0 for column in columns}
    if len(lengths) != 1 or 0 in lengths:
        raise invalid(("inputs", "must be a list of rows, or an object with lists of one length for the features"))
    check_row_count(lengths.pop(), settings)
    return join_columns(schema, inputs)
