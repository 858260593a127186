import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from marginserve.serving.app import create_app
from marginserve.serving.settings import Settings
from tests.support import FLOWER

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


ODD = [
    None,
    True,
    "",
    "x",
    "17",
    -1,
    0,
    1,
    2**31,
    2**64,
    1e308,
    0.5,
    [],
    {},
    [[]],
    [None],
    {"a": {}},
    [1, 2],
    [[1, 2]],
    "BYTES",
    "BOOL",
]


def mutated(value, random):
    if isinstance(value, dict | list) and value and random.random() < 0.85:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        key, copy = keys[random.integers(len(keys))], value.copy()
        if random.random() < 0.15:
            del copy[key]
        else:
            copy[key] = mutated(copy[key], random)
        return copy
    return ODD[random.integers(len(ODD))]


def test_no_mutation_of_a_request_gets_a_5xx(zoo):
    app, random = create_app(Settings(zoo)), np.random.default_rng(0)
    many, customer = [[1.5, 2.5]] * 500, {"age": [30], "income": [None], "plan": ["pro"], "member": [True]}
    binary = [
        {"name": name, "shape": [2], "datatype": kind, "parameters": {"binary_data_size": size}}
        for name, kind, size in (
            ("age", "FP32", 8),
            ("income", "INT8", 2),
            ("plan", "BYTES", 14),
            ("member", "BOOL", 2),
        )
    ]
    content = np.float32([30, 40]).tobytes() + b"\1\2" + b"\3\0\0\0pro" * 2 + b"\1\0"
    seeds = [
        ("/predict", {"model": "churn", "features": [30, None, "pro", True], "explain": True}, b""),
        ("/predict", {"model": "words", "version": 1, "instances": [{"3": 1.0}, [0] * 40], "explain": True}, b""),
        ("/predict", {"model": "iris-svm", "instances": [FLOWER, [1, 2]]}, b""),
        ("/predict", {"model": "iris-svm", "instances": many}, b""),
        ("/v1/models/churn:predict", {"inputs": customer}, b""),
        ("/v1/models/iris-svm:predict", {"inputs": many}, b""),
        (INFER, {"id": "a", "inputs": [tensor(shape=[2, 2])], "outputs": [{"name": "label"}]}, b""),
        (INFER, {"inputs": [tensor(shape=[500, 2], data=many)]}, b""),
        ("/v2/models/churn/infer", {"inputs": binary, "parameters": {"binary_data_output": True}}, content),
    ]
    client, statuses = app.test_client(), set()
    for path, seed, tail in seeds:
        for attempt in range(400):
            head, raw = json.dumps(mutated(seed, random) if attempt % 4 else seed).encode(), bytearray(tail)
            if raw and attempt and attempt % 2 == 0:
                raw[random.integers(len(raw))] = random.choice([0, 127, 128, 255])
            if attempt % 20 == 19:  # Any body, at any route.
                path_now = seeds[random.integers(len(seeds))][0]
            reply = client.post(
                path_now if attempt % 20 == 19 else path,
                data=head + raw,
                headers={"Inference-Header-Content-Length": len(head)},
            )
            assert reply.status_code < 500 and (attempt or reply.status_code == 200), (head[:500], raw, reply.data)
            assert not (reply.status_code == 200 and b"null" in reply.data)
            statuses.add(reply.status_code)
    app.extensions["marginserve"].close()
    assert statuses >= {200, 404, 422}
