"""The one shape of every error reply."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from marginserve.errors import DataError, MarginserveError, ModelNotFoundError
from marginserve.serving.models.registry import ModelNotNamedError

MAX_DETAILS = 20
RETRY_SECONDS = 1

CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    413: "too_large",
    414: "url_too_long",
    415: "unsupported_encoding",
    417: "expectation_failed",
    422: "invalid_input",
    429: "too_many_requests",
    431: "headers_too_large",
    499: "caller_gone",
    500: "internal_error",
    501: "not_implemented",
    503: "unavailable",
    505: "version_not_supported",
}

Detail: TypeAlias = tuple[str, str]  # Where in the request, and what is wrong there.


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        sentence: str,
        details: Iterable[Detail] = (),
        code: str | None = None,
        headers: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.status, self.headers = status, list(headers)
        listed = [{"path": path, "message": message} for path, message in details]
        code = code or CODES.get(status) or CODES[400 if status < 500 else 500]
        self.body = {"error": sentence, "code": code, "details": listed}


def overloaded(cause: str) -> Refusal:
    return Refusal(
        503, f"The service is overloaded ({cause}): try again.", headers=[("Retry-After", str(RETRY_SECONDS))]
    )


class InvalidRows(DataError):
    """Its argument is a list of details."""


def from_domain(error: MarginserveError) -> Refusal:
    if isinstance(error, InvalidRows):
        return invalid(*error.args[0])
    if isinstance(error, ModelNotNamedError):
        return invalid(("model", f"is needed to choose between {error.choices}"))
    if isinstance(error, ModelNotFoundError):
        return Refusal(404, str(error), code="model_not_found")
    return Refusal(503, str(error), code="no_model")


def invalid(*details: Detail) -> Refusal:
    path, message = details[0]
    more = {1: "", MAX_DETAILS + 1: f" (the first {MAX_DETAILS} of many faults are listed)"}
    count = more.get(len(details), f" (and {len(details) - 1} more)")
    return Refusal(422, f"Invalid input: {path or 'the body'} {message}{count}.", details[:MAX_DETAILS])


def from_marshmallow(messages: dict[str, Any]) -> Refusal:
    return invalid(*islice(_flatten(messages, ""), MAX_DETAILS + 1))


def key_path(path: str, key: object) -> str:
    """A caller's key is cut short, so that a reply never echoes much."""
    if isinstance(key, int):
        return f"{path}[{key}]"
    text = str(key) if len(str(key)) <= 100 else str(key)[:60] + "..."
    return f"{path}.{text}" if path else text


def _flatten(messages: Any, path: str) -> Iterator[Detail]:
    if isinstance(messages, dict):
        for key, inner in messages.items():
            yield from _flatten(inner, path if key == "_schema" else key_path(path, key))
    else:
        for message in messages:
            yield path, message
