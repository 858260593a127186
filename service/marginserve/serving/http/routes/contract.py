"""What one of our views says about itself, for the OpenAPI document, the API key check and the worker's shortcut."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from flask import Response, current_app, request
from marshmallow import Schema

from marginserve.serving.http.call import Call
from marginserve.serving.http.reading.body import read_body
from marginserve.serving.http.steps import run_to_end

# A version in a URL. Werkzeug answers 404 for anything else.
VERSION = "<int(min=1,max=2147483647):version>"
# Our worker puts a function under this key of the environ, which runs steps in their turn.
RUN_KEY = "marginserve.run"


class Contract(NamedTuple):
    function: Callable[..., Any]  # It returns a `Reply`. With a body it also takes the `Call`, and is `Steps`.
    reply: str  # Names one or more schemas in `reply_schemas`, or is a media type.
    body: type[Schema] | None
    is_open: bool  # It needs no API key.
    is_instant: bool  # It needs neither Flask's context nor the disk.


def contract(
    reply: str, body: type[Schema] | None = None, is_open: bool = False, is_instant: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Response]]:
    """Makes a Flask view of a function that returns a `Reply`."""

    def make_view(function: Callable[..., Any]) -> Callable[..., Response]:
        @wraps(function)
        def view(**parts: Any) -> Response:
            run = request.environ.get(RUN_KEY, run_to_end)
            response: Response = (run(function(call_with_body(), **parts)) if body else function(**parts)).as_response()
            return response

        vars(view)["contract"] = Contract(function, reply, body, is_open, is_instant)
        return view

    return make_view


def contract_of(view: object) -> Contract | None:
    """None for a view that a user added."""
    return getattr(view, "contract", None)


def current_call() -> Call:
    environ = request.environ
    if "marginserve.call" not in environ:  # It gets the headers alone, or a cycle would keep the body in memory.
        environ["marginserve.call"] = Call({key: environ[key] for key in environ if key.startswith("HTTP_")})
    call: Call = environ["marginserve.call"]
    return call


def call_with_body() -> Call:
    call = current_call()
    call.body = call.body or read_body(request, current_app.extensions["marginserve"].settings.max_body_bytes)
    return call
