"""`POST /predict`."""

from flask import Flask, request

from marginserve.serving.body import parse_json, read_body
from marginserve.serving.refusals import Refusal
from marginserve.serving.replies import Reply, json_reply, prediction_objects
from marginserve.serving.routes.contract import contract
from marginserve.serving.schemas import PredictRequest, one_of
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
        served = service.registry.find(body.get("model"), body.get("version"))
        rows = [body["features"]] if is_single else body["instances"]
        explained, locate = body.get("explain", False), ("features" if is_single else "instances[{}]").format
        if explained and len(rows) > MAX_EXPLAINED_ROWS:
            raise Refusal(413, f"At most {MAX_EXPLAINED_ROWS:,} rows can be explained in one request.")
        prediction, explanations = service.infer(served, rows, locate, explained)
        objects = prediction_objects(prediction)
        for at, explanation in enumerate(explanations):
            objects[at]["explanation"] = explanation
        result = objects[0] if is_single else {"predictions": objects}
        return json_reply({"model": served.name, "version": served.version, **result})
