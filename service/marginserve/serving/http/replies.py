"""What views return."""

from collections.abc import Callable, Sequence
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec
import orjson

from marginserve.core.prediction import Prediction
from marginserve.serving.models.served import Served

_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


class Reply:
    """A Flask view may return any WSGI application. This one costs a tenth of what a `Response` does."""

    def __init__(self, body: bytes, content_type: str, status: int = 200) -> None:
        self.body, self.status = body, status
        self.headers = [("Content-Type", content_type), ("Content-Length", str(len(body)))]

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        start_response(_STATUS_LINES[self.status], self.headers)
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [self.body]


def json_reply(body: Any, status: int = 200) -> Reply:
    return Reply(orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY), "application/json", status)


def predictions_reply(
    served: Served, prediction: Prediction, explanations: Sequence[dict[str, Any]] = (), is_single: bool = False
) -> Reply:
    """An object for each row: under "predictions" or, for a single row, beside the model's name and version."""
    columns = prediction.columns()
    values = [column.tolist() for column in columns.values()]
    row_type = _row_type(tuple(columns), is_single)
    objects = list(map(row_type, [served.name], [served.version], *values) if is_single else map(row_type, *values))
    if prediction.unseen:
        for row, warnings in prediction.warnings.items():
            objects[row].warnings = warnings
    for row, explanation in enumerate(explanations):
        objects[row].explanation = explanation
    body = objects[0] if is_single else {"model": served.name, "version": served.version, "predictions": objects}
    return Reply(msgspec.json.encode(body), "application/json")


@cache
def _row_type(names: tuple[str, ...], is_single: bool) -> Any:
    """A struct is quicker to make and to write than a dictionary."""
    given = ("model", "version", *names) if is_single else names
    optional = [(name, Any, None) for name in ("warnings", "explanation")]
    return msgspec.defstruct("Row", [*given, *optional], omit_defaults=True, gc=False)
