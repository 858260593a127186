"""What views return."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import orjson

from marginserve.core.model import Prediction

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


def prediction_objects(prediction: Prediction) -> list[dict[str, Any]]:
    # Spelled out because literal dictionaries are three times as quick to build as zipped ones.
    labels, *rest = [values.tolist() for values in prediction.columns().values()]
    if prediction.sign is not None:
        objects = [
            {
                "label": label,
                "sign": sign,
                "score": score,
                "distance_to_boundary": to_boundary,
                "distance_to_margin": to_margin,
            }
            for label, sign, score, to_boundary, to_margin in zip(labels, *rest, strict=True)
        ]
    else:
        objects = [
            {
                "label": label,
                "score": score,
                "distance_to_boundary": to_boundary,
                "distance_to_margin": to_margin,
                "runner_up": rival,
            }
            for label, score, to_boundary, to_margin, rival in zip(labels, *rest, strict=True)
        ]
    if prediction.unseen:
        for row, warnings in prediction.warnings.items():
            objects[row]["warnings"] = warnings
    return objects
