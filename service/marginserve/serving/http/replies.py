"""What views return."""

from collections.abc import Callable, Sequence
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec
import numpy as np
import orjson

from marginserve.core.prediction import Prediction
from marginserve.serving.models.answer import Answer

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


def predictions_reply(answer: Answer, is_single: bool = False, likeliest: int = 0) -> Reply:
    """An object for each row: under "predictions" or, for a single row, beside the model's name and version.

    Each lists the probabilities of its `likeliest` classes.
    """
    served, prediction = answer.served, answer.prediction
    columns = prediction.columns()
    names, values = tuple(columns), [column.tolist() for column in columns.values()]
    if answer.ids:
        names, values = (*names, "id"), [*values, answer.ids]
    if answer.versions and not is_single:
        names, values = (*names, "version"), [*values, answer.versions]
    row_type = _row_type(names, is_single)
    objects = list(map(row_type, [served.name], [served.version], *values) if is_single else map(row_type, *values))
    if prediction.oddities and any(prediction.oddities):
        for row, warnings in prediction.warnings.items():
            objects[row].warnings = warnings
    if likeliest and prediction.probabilities is not None:
        for row, chances in enumerate(_likeliest_classes(served.model.classes, prediction, likeliest)):
            objects[row].probabilities = chances
    for row, explanation in enumerate(answer.explanations):
        objects[row].explanation = explanation
    body = objects[0] if is_single else {"model": served.name, "version": served.version, "predictions": objects}
    return Reply(msgspec.json.encode(body), "application/json")


class _Chance(msgspec.Struct, gc=False):
    label: Any
    probability: float


def _likeliest_classes(classes: Sequence[Any], prediction: Prediction, count: int) -> list[list[_Chance]]:
    assert prediction.probabilities is not None
    order = np.argsort(-prediction.probabilities, axis=1, kind="stable")[:, :count]
    labels, chances = (
        np.array(classes, dtype=object)[order],
        np.take_along_axis(prediction.probabilities, order, axis=1),
    )
    return [list(map(_Chance, *row)) for row in zip(labels.tolist(), chances.tolist(), strict=True)]


@cache
def _row_type(names: tuple[str, ...], is_single: bool) -> Any:
    """A struct is quicker to make and to write than a dictionary."""
    given = ("model", "version", *names) if is_single else names
    optional = [(name, Any, None) for name in ("probabilities", "warnings", "explanation")]
    return msgspec.defstruct("Row", [*given, *optional], omit_defaults=True, gc=False)
