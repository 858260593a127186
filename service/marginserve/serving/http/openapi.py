"""The OpenAPI document, made from the routes and the marshmallow schemas."""

import re
from importlib.metadata import version
from typing import Any

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from flask import Flask

from marginserve.errors import ModelNotFoundError
from marginserve.serving.http import reply_schemas
from marginserve.serving.http.catalogue import example_row
from marginserve.serving.http.front import unauthorized
from marginserve.serving.http.reading.body import too_large, unknown_encoding
from marginserve.serving.http.reading.json_text import not_json
from marginserve.serving.http.refusals import Refusal, from_domain, invalid, overloaded
from marginserve.serving.http.routes.contract import contract_of
from marginserve.serving.service import Service
from marginserve.serving.settings import Settings

_PARAMETER = re.compile(r"<(?:[^>]*:)?(\w+)>")
_FAULT = "instances[3].age", "must be a number, not a string"
# Each with an example.
_ERRORS = {
    400: ("The body is not JSON, or the request is not HTTP.", not_json("unexpected end of data", 12)),
    401: ("The API key is missing or wrong.", unauthorized()),
    404: ("There is no such model or version.", from_domain(ModelNotFoundError("YOUR_MODEL has no version 9."))),
    413: ("The body, its rows or its reply would be over a limit.", too_large(Settings().max_body_bytes)),
    415: ("The Content-Encoding is not supported.", unknown_encoding()),
    422: ("The input is invalid. `details` says where.", invalid(_FAULT)),
    503: ("There is no model, or the service is overloaded: see Retry-After.", overloaded("its queue is full")),
}


def build_document(app: Flask, service: Service, may_name_models: bool) -> dict[str, Any]:
    """It is open to all, but where keys guard the models only a caller with one is shown their names."""
    info = {} if may_name_models else {"description": "The examples have placeholders until you Authorize with a key."}
    spec = APISpec("marginserve", version("marginserve"), "3.1.0", [MarshmallowPlugin()], info=info)
    spec.components.security_scheme("bearer", {"type": "http", "scheme": "bearer"})
    spec.components.security_scheme("apiKey", {"type": "apiKey", "in": "header", "name": "X-API-Key"})
    parameters, bodies = _examples(service, may_name_models)
    for rule in app.url_map.iter_rules():
        view = contract_of(app.view_functions[rule.endpoint])
        if not (view and view.reply):
            continue
        names = _PARAMETER.findall(rule.rule)
        statuses = [
            *(_ERRORS if view.body else (404, 422, 503) if names else (503,)),
            *(() if view.is_open else (401,)),
        ]
        errors = {status: _error_response(*_ERRORS[status]) for status in sorted(statuses)}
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


def _error_response(description: str, example: Refusal) -> dict[str, Any]:
    content = {"schema": reply_schemas.Error, "example": example.body}
    return {"description": description, "content": {"application/json": content}}


def _content(reply: str) -> dict[str, Any]:
    if "/" in reply:
        return {reply: {}}
    schemas = [getattr(reply_schemas, name) for name in reply.split(" or ")]
    content: dict[str, Any] = {"application/json": {"schema": schemas[0] if len(schemas) == 1 else {"oneOf": schemas}}}
    return content | ({"application/octet-stream": {}} if reply == "InferReply" else {})


def _examples(service: Service, may_name_models: bool) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """From a live model, or else with placeholders."""
    live = [slot.live for slot in service.registry.slots.values() if slot.live and may_name_models]
    name, number = "YOUR_MODEL", 1
    row: dict[str, Any] = {"YOUR_FEATURE": 1.0}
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
