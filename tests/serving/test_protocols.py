import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from marginserve.serving.app import create_app
from marginserve.serving.settings import Settings
from tests.serving.fuzzing import mutated_requests, sound_requests

ROWS = [[4.5, 3.25], [6.0, 3.0]]
INFER = "/v2/models/iris-svm/infer"


@pytest.fixture(scope="module")
def scores(server):
    return [each["score"] for each in server.predict(model="iris-svm", instances=ROWS).json()["predictions"]]


def tensor(name="x", shape=(2, 2), data=ROWS, datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def test_real_clients_at_their_default_settings(server, scores):
    python = Path(sys.prefix, "clients", "bin", "python")  # `make test` installs them there.
    found = json.loads(subprocess.check_output([python, Path(__file__).with_name("real_clients.py"), str(server.port)]))
    assert found.pop("health") == [True] * 8
    assert found.pop("labels") == ["versicolor", "virginica"]
    assert "has 3 values" in found.pop("error")
    expected = server.predict(model="churn", features=[30, None, "café", True]).json()["score"]
    assert found.pop("categories") == pytest.approx([expected])
    assert found == {client: pytest.approx(scores) for client in ("triton", "triton gzip", "kserve v1", "kserve v2")}


@pytest.mark.parametrize(
    "inputs",
    [
        [tensor()],
        [tensor("input-1", data=[4.5, 3.25, 6, 3])],
        [tensor("sepal_width", [2, 1], [[3.25], [3]]), tensor("petal_length", [2], [4.5, 6])],
    ],
)
def test_tensors_may_be_flat_nested_or_by_column(server, scores, inputs):
    reply = server.post(
        "/v2/models/iris-svm/versions/1/infer", json={"id": "a", "inputs": inputs, "outputs": [{"name": "score"}]}
    )
    output = {"name": "score", "datatype": "FP64", "shape": [2], "data": pytest.approx(scores)}
    assert reply.json() == {"model_name": "iris-svm", "model_version": "1", "id": "a", "outputs": [output]}


@pytest.mark.parametrize(
    "inputs",
    [
        [],
        [tensor(shape="-1")],
        [tensor(shape=[-1, 2])],
        [tensor(shape=[1, 4])],
        [tensor(shape=[3, 2])],
        [tensor(data=[[1], [2, 3, 4]])],
        [tensor(data=[1, 2, 3, True])],
        [tensor(datatype="FP128")],
        [tensor("petal_length", [2], [1, 2])],
        [tensor("petal_length", [2], [1, 2]), tensor("sepal_width", [1], [1])],
    ],
)
def test_bad_tensors(server, inputs):
    assert server.post(INFER, json={"inputs": inputs}).status_code == 422


def test_metadata_names_what_infer_returns(server):
    described = server.get("/v2/models/iris-svm").json()["outputs"]
    asked = [{"name": each["name"]} for each in described]
    outputs = server.post(INFER, json={"inputs": [tensor()], "outputs": asked}).json()["outputs"]
    assert [(each["name"], each["datatype"]) for each in described] == [
        (each["name"], each["datatype"]) for each in outputs
    ]


def test_tensorflow_serving_s_columns(server, scores):
    body = {"signature_name": "serving_default", "inputs": {"petal_length": [4.5, 6], "sepal_width": [3.25, 3]}}
    assert server.post("/v1/models/iris-svm/versions/1:predict", json=body).json()["outputs"]["score"] == pytest.approx(
        scores
    )


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": {"features": ROWS}},
        {"inputs": {"petal_length": [[4.5], [6]], "sepal_width": [[3.25], [3]]}},
        {"instances": [{"features": row} for row in ROWS]},
    ],
)
def test_tensorflow_serving_s_other_layouts(server, scores, body):
    reply = server.post("/v1/models/iris-svm:predict", json=body).json()
    found = reply["outputs"]["score"] if "inputs" in body else [each["score"] for each in reply["predictions"]]
    assert found == pytest.approx(scores)


def test_tensorflow_serving_s_nan_is_a_gap(server):
    path = "/v1/models/churn:predict"
    with_null = server.post(path, json={"instances": [[30, None, "a NaN", True]]}).json()
    assert server.post(path, data=json.dumps({"instances": [[30, np.nan, "a NaN", True]]})).json() == with_null
    assert "Infinity" in server.post(path, data=json.dumps({"instances": [[np.inf]]})).json()["error"]


def test_tensorflow_serving_s_metadata_names_what_predict_takes_and_gives(server):
    metadata = server.get("/v1/models/iris-svm/metadata").json()
    signature = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
    ((name, described),) = signature["inputs"].items()
    assert [each["size"] for each in described["tensor_shape"]["dim"]] == ["-1", "2"]
    reply = server.post("/v1/models/iris-svm:predict", json={"inputs": {name: ROWS}, "probabilities": True}).json()
    assert list(reply["outputs"]) == list(signature["outputs"]) and metadata["model_spec"]["version"] == "1"


def test_kserve_s_explain(server):
    expected = server.predict(model="iris-svm", instances=ROWS, explain=True).json()["predictions"]
    reply = server.post("/v1/models/iris-svm:explain", json={"instances": ROWS}).json()
    assert reply["explanations"] == [each.pop("explanation") for each in expected]
    assert reply["predictions"] == expected


def test_no_mutation_of_a_request_gets_a_5xx(zoo):
    app = create_app(Settings(zoo))
    client, statuses = app.test_client(), set()

    def post(path, head, tail):
        return client.post(path, data=head + tail, headers={"Inference-Header-Content-Length": len(head)})

    assert {post(path, json.dumps(seed).encode(), tail).status_code for path, seed, tail in sound_requests()} == {200}
    for path, head, tail in mutated_requests(np.random.default_rng(0), 400):
        reply = post(path, head, tail)
        assert reply.status_code < 500, (head[:500], tail, reply.data)
        assert not (reply.status_code == 200 and b"null" in reply.data)
        statuses.add(reply.status_code)
    app.extensions["marginserve"].close()
    assert statuses >= {200, 404, 422}
