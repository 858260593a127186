"""JSON replies."""

from typing import Any

import orjson
from flask import Response

from marginserve.core.model import Prediction


def json_reply(body: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY), status, content_type="application/json")


def prediction_objects(prediction: Prediction) -> list[dict[str, Any]]:
    # Spelled out because literal dictionaries are three times as quick to build as zipped ones.
    labels, *rest = (values.tolist() for values in prediction.columns().values())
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
