"""The OpenAPI document, made from the routes and the marshmallow schemas."""

import re
from importlib.metadata import version
from typing import Any

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from flask import Flask

from marginserve.serving.http import reply_schemas
from marginserve.serving.http.catalogue import example_row
from marginserve.serving.http.routes.contract import contract_of
from marginserve.serving.service import Service

_PARAMETER = re.compile(r"<(?:[^>]*:)?(\w+)>")
_ERRORS = {
    400: "The body is not JSON, or the request is not HTTP.",
    401: "The API key is missing or wrong.",
    404: "There is no such model or version.",
    413: "The body or the number of rows is over the limit.",
    415: "The Content-Encoding is not supported.",
    422: "The input is invalid. `details` says where.",
    503: "There is no model to serve, or the service is overloaded.",
}


def build_document(app: Flask, service: Service) -> dict[str, Any]:
    spec = APISpec("marginserve", version("marginserve"), "3.1.0", [MarshmallowPlugin()])
    spec.components.security_scheme("bearer", {"type": "http", "scheme": "bearer"})
    spec.components.security_scheme("apiKey", {"type": "apiKey", "in": "header", "name": "X-API-Key"})
    parameters, bodies = _examples(service)
    for rule in app.url_map.iter_rules():
        view = contract_of(app.view_functions[rule.endpoint])
        if not (view and view.reply):
            continue
        names = _PARAMETER.findall(rule.rule)
        statuses = [
            *(_ERRORS if view.body else (404, 422, 503) if names else (503,)),
            *(() if view.is_open else (401,)),
        ]
        errors = {status: {"description": _ERRORS[status], "content": _content("Error")} for status in sorted(statuses)}
        operation: dict[str, Any] = {
            "operationId": rule.endpoint + "_version" * ("version" in names),
            "summary": view.function.__doc__,
            "tags": [{"/v1": "KServe V1", "/v2": "Open Inference Protocol"}.get(rule.rule[:3], "marginserve")],
            "parameters": [{"name": name, "in": "path", "required": True, **parameters[name]} for name in names],
            "responses": {200: {"description": "Success.", "content": _content(view.reply)}, **errors},
        }
        if view.body:
            examples = {name: {"value": body} for name, body in bodies[view.body.__name__].items()}
            content = {"application/json": {"schema": view.body, "examples": examples}}
            operation["requestBody"] = {"required": True, "content": content}
        if service.settings.api_keys and not view.is_open:
            operation["security"] = [{"bearer": []}, {"apiKey": []}]
        spec.path(_PARAMETER.sub(r"{\1}", rule.rule), operations={"post" if view.body else "get": operation})
    return spec.to_dict()


def _content(reply: str) -> dict[str, Any]:
    if "/" in reply:
        return {reply: {}}
    schemas = [getattr(reply_schemas, name) for name in reply.split(" or ")]
    content: dict[str, Any] = {"application/json": {"schema": schemas[0] if len(schemas) == 1 else {"oneOf": schemas}}}
    return content | ({"application/octet-stream": {}} if reply == "InferReply" else {})


def _examples(service: Service) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """From a live model, unless keys guard the models: this document is open to all."""
    live = [slot.live for slot in service.registry.slots.values() if slot.live and not service.settings.api_keys]
    name, number, row = "iris-svm", 1, {"petal_length": 4.4, "sepal_width": 3.2}
    # A sparse model's tensor would be too wide to show.
    if served := min(live, key=lambda each: (not each.model.features.names, each.model.features.count), default=None):
        name, number, row = served.name, served.version, example_row(served)
    kinds = {str: "BYTES", bool: "BOOL", float: "FP64"}
    tensors = [
        {"name": key, "shape": [1], "datatype": kinds[type(value)], "data": [value]} for key, value in row.items()
    ]
    parameters = {
        "name": {"schema": {"type": "string"}, "example": name},
        "version": {"schema": {"type": "integer", "minimum": 1}, "example": number},
    }
    return parameters, {
        "PredictRequest": {
            "one row": {"model": name, "features": row},
            "many rows, explained": {"model": name, "instances": [row, row], "explain": True},
        },
        "V1Request": {"rows": {"instances": [row]}},
        "InferRequest": {"a tensor for each feature": {"inputs": tensors}},
    }
