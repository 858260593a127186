"""The one shape of every error reply."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from marshmallow import ValidationError

MAX_DETAILS = 20

CODES = {
    400: "bad_request",
    401: "unauthorized",
    404: "not_found",
    405: "method_not_allowed",
    413: "too_large",
    415: "unsupported_encoding",
    422: "invalid_input",
    431: "headers_too_large",
    500: "internal_error",
    503: "unavailable",
}

Fault: TypeAlias = tuple[str, str]  # Where in the request, and what is wrong there.


class Refusal(Exception):
    def __init__(self, status: int, sentence: str, faults: Iterable[Fault] = (), code: str | None = None) -> None:
        self.status = status
        details = [{"path": path, "message": message} for path, message in faults]
        self.body = {"error": sentence, "code": code or CODES.get(status, "bad_request"), "details": details}


def invalid(*faults: Fault) -> Refusal:
    path, message = faults[0]
    more = {1: "", MAX_DETAILS + 1: f" (the first {MAX_DETAILS} of many faults are listed)"}
    count = more.get(len(faults), f" (and {len(faults) - 1} more)")
    return Refusal(422, f"Invalid input: {path or 'the body'} {message}{count}.", faults[:MAX_DETAILS])


def from_marshmallow(error: ValidationError) -> Refusal:
    return invalid(*islice(_flatten(error.messages, ""), MAX_DETAILS + 1))


def key_path(path: str, key: object) -> str:
    """A caller's key is cut short, so that a reply never echoes much."""
    if isinstance(key, int):
        return f"{path}[{key}]"
    text = str(key) if len(str(key)) <= 100 else str(key)[:60] + "..."
    return f"{path}.{text}" if path else text


def _flatten(messages: Any, path: str) -> Iterator[Fault]:
    if isinstance(messages, dict):
        for key, inner in messages.items():
            yield from _flatten(inner, path if key == "_schema" else key_path(path, key))
    else:
        for message in messages:
            # The rows field knows its own paths.
            yield message if isinstance(message, tuple) else (path, message)
