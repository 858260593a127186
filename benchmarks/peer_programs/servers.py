"""A scikit-learn model behind plain Flask (for gunicorn: `servers:flask_app()`) or LitServe (run this file)."""

import os
import sys

import joblib
import numpy as np


def flask_app():
    from flask import Flask, request

    app, model = Flask(__name__), joblib.load(os.environ["MODEL"])

    @app.post("/predict")
    def predict():
        return {"labels": model.predict(np.array(request.get_json()["instances"])).tolist()}

    return app


if __name__ in ("__main__", "__mp_main__"):
    import litserve

    class Classifier(litserve.LitAPI):
        def setup(self, device):
            self.model = joblib.load(os.environ["MODEL"])

        def predict(self, request):
            return {"labels": self.model.predict(np.array(request["instances"])).tolist()}


if __name__ == "__main__":
    server = litserve.LitServer(Classifier(), accelerator="cpu")
    server.run(host="127.0.0.1", port=int(sys.argv[1]), log_level="error", generate_client_file=False)
