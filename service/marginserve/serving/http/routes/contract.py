"""What a view says about itself, for the OpenAPI document and the API key check."""

from collections.abc import Callable
from typing import Any, TypeVar

from marshmallow import Schema

F = TypeVar("F", bound=Callable[..., Any])

# A version in a URL. Werkzeug answers 404 for anything else.
VERSION = "<int(min=1,max=2147483647):version>"


def contract(reply: str, body: type[Schema] | None = None, is_open: bool = False) -> Callable[[F], F]:
    """`reply` names one or more schemas in `reply_schemas`, or is a media type. An open view needs no API key."""

    def mark(view: F) -> F:
        vars(view).update(reply=reply, body=body, is_open=is_open)
        return view

    return mark
