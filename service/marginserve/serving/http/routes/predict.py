"""`POST /predict`."""

from flask import Flask, request

from marginserve.serving.http.body import parse_json, read_body
from marginserve.serving.http.refusals import Refusal
from marginserve.serving.http.replies import Reply, predictions_reply
from marginserve.serving.http.request_schemas import PredictRequest, one_of
from marginserve.serving.http.routes.contract import contract
from marginserve.serving.http.row_fields import RequestRows
from marginserve.serving.http.scoring import find_model, score
from marginserve.serving.service import Service

MAX_EXPLAINED_ROWS = 10_000


def add_routes(app: Flask, service: Service) -> None:
    schema, settings = PredictRequest(), service.settings

    @app.post("/predict")
    @contract("OnePrediction or ManyPredictions", PredictRequest)
    def predict() -> Reply:
        """Score one row or many."""
        body = schema.check(parse_json(read_body(request.environ, settings.max_body_bytes), settings))
        is_single = one_of(body, "features", "instances") == "features"
        version = body.get("version")
        served = find_model(service, body.get("model"), version)
        rows = [body["features"]] if is_single else body["instances"]
        explained, locate = body.get("explain", False), ("features" if is_single else "instances[{}]").format
        if explained and len(rows) > MAX_EXPLAINED_ROWS:
            raise Refusal(413, f"At most {MAX_EXPLAINED_ROWS:,} rows can be explained in one request.")
        likeliest = body.get("probabilities", 0)
        answer = score(service, served, RequestRows(rows, locate), version is not None, explained, likeliest > 0)
        return predictions_reply(answer, is_single, likeliest)
