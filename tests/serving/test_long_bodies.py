"""Bodies that are read as arrays, or a slice at a time, mean what short ones do."""

import json

import numpy as np
import orjson
import pandas as pd
import pytest

from marginserve.serving.http.reading import long_json
from marginserve.serving.http.reading.json_text import JsonReader
from marginserve.serving.http.refusals import Refusal
from marginserve.serving.http.steps import run_to_end
from marginserve.serving.settings import Settings
from tests.support import blobs, customers, records, serving, train

PADDING = b" " * 2**20


def any_json(random, depth=0):
    kind = random.integers(7 if depth < 4 else 4)
    if kind < 4:
        return [None, int(random.integers(99)), 0.5, "".join(random.choice(list('a,"\\[]{}:é'), 4))][kind]
    items = [any_json(random, depth + 1) for _ in range(random.integers(4))]
    return (
        items if kind < 6 else dict(zip(random.choice(["rows", "data", '"'], len(items)).tolist(), items, strict=True))
    )


def opened(value):
    if isinstance(value, long_json.LongList):
        return [item for at in range(0, len(value), 2) for item in value[at : min(at + 2, len(value))]]
    if isinstance(value, dict):
        return {key: opened(each) for key, each in value.items()}
    return list(map(opened, value)) if isinstance(value, list) else value


def test_long_json_agrees_with_a_plain_parser_on_sound_and_damaged_texts(monkeypatch):
    random, reader, outcomes = np.random.default_rng(0), JsonReader(Settings()), set()
    for attempt in range(1500):
        monkeypatch.setattr(long_json, "_BLOCK_BYTES", random.integers(2, 40))
        document = {"rows": any_json(random), "more": [{"data": any_json(random)}, any_json(random)]}
        text = bytearray(json.dumps(document, indent=1 if attempt % 3 == 0 else None).encode())
        if attempt % 2:
            at = random.integers(len(text))
            text[at : at + random.integers(2)] = random.choice(["", ",", "]", "[", "}", '"', "\\", "1"]).encode()
        try:
            expected = orjson.loads(text)
        except ValueError:
            expected = "refused"
        try:
            found = opened(run_to_end(long_json.parse_long(reader, bytes(text), (("rows",), ("more", ..., "data")))))
        except Refusal:
            found = "refused"
        assert found == expected, text
        outcomes.add(found == "refused")
    assert outcomes == {True, False}


def test_every_layout_gives_the_same_answers_in_slices(server):
    frame = customers(6000).drop(columns=["id", "churn"])
    rows, types = records(frame), {"plan": "BYTES", "member": "BOOL"}
    columns = {name: [row[name] for row in rows] for name in frame}
    tensors = [{"name": k, "shape": [6000], "datatype": types.get(k, "FP64"), "data": v} for k, v in columns.items()]
    flat = {"name": "x", "shape": [6000, 4], "datatype": "BYTES", "data": [v for row in rows for v in row.values()]}
    expected = [server.predict(model="churn", features=rows[at]).json()["score"] for at in range(0, 6000, 599)]
    for padding in (b"", PADDING):

        def post(path, **body):
            return server.post(path, data=json.dumps(body).encode() + padding).json()  # noqa: B023

        found = [
            [each["score"] for each in post("/predict", model="churn", instances=rows)["predictions"]],
            post("/v1/models/churn:predict", inputs=columns)["outputs"]["score"],
            *(post("/v2/models/churn/infer", inputs=each)["outputs"][2]["data"] for each in (tensors, [flat])),
        ]
        assert [len(scores) for scores in found] == [6000] * 4
        assert [scores[::599] for scores in found] == [pytest.approx(expected)] * 4


def test_a_fault_late_in_a_long_body_is_named_and_nothing_is_counted(server):
    rows, before = [[1.5, 2]] * 99_999 + [[1, "2"]], server.metric("predictions_total")
    reply = server.post("/predict", data=json.dumps({"model": "iris-svm", "instances": rows}).encode() + PADDING)
    assert reply.json()["details"][0]["path"] == "instances[99999][1]"
    assert server.metric("predictions_total") == before
    one_row = b'{"model": "iris-svm", "instances": [[' + b"1," * 1_100_000 + b"1]]}"
    for body in (one_row, one_row.replace(b"instances", b"features")):
        assert "over 1,000,000 values" in server.post("/predict", data=body).json()["error"]


def test_a_feature_may_have_the_name_of_a_protocol_s_key_and_ids_may_come_late(store):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=["data", "inputs", "instances"]).assign(key=range(200), y=y)
    train(frame, store, "--id", "key")
    with serving(store) as server:
        row = {"data": 1, "inputs": 2, "instances": 3}
        for name in row:
            for body in ({"features": row | {name: [1.5] * 2000}}, {"instances": [row | {name: [1.5] * 2000}]}):
                assert server.predict(**body).json()["details"][0]["message"] == "must be a number, not a list"
        predictions = server.predict(instances=[row] * 9000 + [row | {"key": 5}]).json()["predictions"]
        assert [each["id"] for each in predictions] == [None] * 9000 + [5]
