"""`POST /predict`."""

from functools import partial

from flask import Flask

from marginserve.serving.http.call import Call
from marginserve.serving.http.reading.body import decoded, is_ready
from marginserve.serving.http.reading.json_text import JsonReader
from marginserve.serving.http.reading.request_schemas import PredictRequest, one_of
from marginserve.serving.http.reading.row_sources import Listed
from marginserve.serving.http.replies import JSON, Reply
from marginserve.serving.http.routes.contract import contract
from marginserve.serving.http.scoring import Question, find_model, parse_json, score
from marginserve.serving.http.steps import Steps
from marginserve.serving.http.writing.objects import lists_reply, write_objects
from marginserve.serving.service import Service

_ROWS_AT = (("instances",),)


def add_routes(app: Flask, service: Service) -> None:
    schema, reader, limit = PredictRequest(), JsonReader(service.settings), service.settings.max_body_bytes

    @app.post("/predict")
    @contract("OnePrediction or ManyPredictions", PredictRequest)
    def predict(call: Call) -> Steps[Reply]:
        """Score one row or many."""
        text = call.body if is_ready(call) else (yield from decoded(call, limit))
        body = schema.check((yield from parse_json(reader, text, _ROWS_AT)))
        is_single = one_of(body, "features", "instances") == "features"
        version, likeliest = body.get("version"), body.get("probabilities", 0)
        served = yield from find_model(service, body.get("model"), version, len(text))
        rows = Listed([body["features"]] if is_single else body["instances"])
        locate = ("features" if is_single else "instances[{}]").format
        question = Question(served, version is not None, rows, locate, len(text), likeliest, body.get("explain", False))
        write = partial(write_objects, likeliest=likeliest, is_single=is_single)
        served, pieces = yield from score(service, call, question, write)
        return Reply(pieces, JSON) if is_single else lists_reply(served, predictions=pieces)
