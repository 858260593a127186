"""A text gets one answer by every road, and no training text gets out."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import marginserve
from marginserve.core.features.text import MAX_CHARACTERS
from tests.support import eventually, predict, serving, write
from tests.texts import FILLER, TOPICS, tickets

ODD = ["", None, "NA", " Refund ", "cafe\u0301 parcel", "😀", "很好吃", 'a, "b"\nlocked', "İİ reset", "late " * 5000]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    store, frame = tmp_path_factory.mktemp("text") / "store", tickets(600)
    marginserve.train(frame, name="lone", store=store)
    mixed = frame.assign(subject=tickets(600, seed=1)["text"], age=np.arange(600) % 9, plan=["basic", "pro"] * 300)
    mixed["topic"] = np.where(mixed["topic"] == "billing", "money", "other")
    marginserve.train(mixed, name="mixed", store=store, label="topic", text="text,subject", threshold="recall=0.9")
    with serving(store) as server:
        yield store, server


def as_bytes(name, texts):
    content = b"".join(len(text).to_bytes(4, "little") + text for text in ((each or "").encode() for each in texts))
    tensor = {"name": name, "shape": [len(texts)], "datatype": "BYTES"}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(content)}}]}).encode()
    return {"data": head + content, "headers": {"Inference-Header-Content-Length": str(len(head))}}


def outputs(reply):
    return {each["name"]: each["data"] for each in reply.json()["outputs"]}


@pytest.mark.parametrize("name", ["lone", "mixed"])
def test_every_way_in_gives_the_same_predictions(trained, tmp_path, name):
    (store, server), texts = trained, [*ODD, *tickets(30, seed=2)["text"]]
    others = {"subject": texts[::-1], "age": [3] * 40, "plan": ["pro"] * 40} if name == "mixed" else {}
    model, frame = marginserve.load(name, store=store), pl.DataFrame({"text": texts} | others)
    rows, v1, v2 = frame.to_dicts(), f"/v1/models/{name}:predict", f"/v2/models/{name}/infer"
    inputs = server.get(f"/v2/models/{name}").json()["inputs"]
    assert inputs[0] == {"name": "text", "datatype": "BYTES", "shape": [-1]}
    tensors = [each | {"shape": [40], "data": frame[each["name"]].to_list()} for each in inputs]
    frame.write_parquet(tmp_path / "a.parquet")
    tables = {
        "pandas": model.predict(pd.DataFrame(rows)).table(),
        "lists": model.predict(frame.rows()).table(),
        "V1": server.post(v1, json={"inputs": frame.rows()}).json()["outputs"],
        "V2": outputs(server.post(v2, json={"inputs": tensors})),
        "/predict": pd.DataFrame(server.predict(model=name, instances=rows).json()["predictions"]),
        "one at a time": pd.DataFrame(server.predict(model=name, features=row).json() for row in rows),
        "CSV": pd.DataFrame(predict(write(tmp_path / "a.csv", frame.write_csv()), store, name=name)),
        "JSON Lines": pd.DataFrame(predict(write(tmp_path / "a.jsonl", frame.write_ndjson()), store, name=name)),
        "Parquet": pd.DataFrame(predict(tmp_path / "a.parquet", store, name=name)),
    }
    if name == "lone":
        bare = [text or "" for text in texts]
        tables["V1, bare"] = pd.DataFrame(server.post(v1, json={"instances": bare}).json()["predictions"])
        tables |= {f"V2, {tensor}": outputs(server.post(v2, **as_bytes(tensor, texts))) for tensor in ("text", "x")}
    expected = model.predict(frame)
    for way, table in tables.items():
        assert list(table["label"]) == expected.label.tolist(), way
        for field in ("score", "probability"):
            assert list(map(float, table[field])) == pytest.approx(getattr(expected, field), abs=1e-9), way


def test_explain_names_the_words_and_their_places(trained):
    text = "😀 İs my Refund late, the refund please"
    reply = trained[1].predict(model="lone", features={"text": text}, explain=True).json()
    found = reply["explanation"]
    assert reply["label"] == "billing"
    assert found["words"][0] | {"weight": 0} == {"feature": "text", "word": "Refund", "weight": 0, "starts": [8, 25]}
    assert sum(each["weight"] for each in found["words"]) == pytest.approx(found["contributions"]["text"])
    assert found["base_value"] + found["contributions"]["text"] == pytest.approx(reply["score"])
    assert trained[1].predict(model="lone", features={"text": ""}, explain=True).json()["explanation"]["words"] == []


def test_a_text_past_the_limit_or_of_another_type_is_refused(trained):
    server, longest = trained[1], "parcel " * (MAX_CHARACTERS // 7)
    assert server.predict(model="lone", features={"text": longest}, explain=True).json()["label"] == "delivery"
    for value, message in ((longest * 2, "is longer than the limit of 250,000 characters"), (7, "must be a string")):
        reply = server.predict(model="lone", instances=[{"text": "fine"}, {"text": value}])
        (detail,) = reply.json()["details"]
        assert (reply.status_code, detail["path"]) == (422, "instances[1].text") and message in detail["message"]
        assert len(reply.text) < 400


def test_drift_rises_when_the_wording_shifts(trained):
    def drift_after(**wording):
        rows = [[text] for text in tickets(450, seed=3, **wording)["text"]]
        before = server.get("/models/m").json()["drift"] or {"rows": 0}
        server.predict(model="m", instances=rows).raise_for_status()
        eventually(lambda: (server.get("/models/m").json()["drift"] or before)["rows"] > before["rows"])
        return server.get("/models/m").json()["drift"]["features"]["text"]

    store, server = trained
    marginserve.train(tickets(600), name="m", store=store)
    eventually(lambda: server.get("/models/m").ok)
    assert drift_after() < 0.1
    assert drift_after(filler=[word[::-1] for word in FILLER]) > 0.25


def test_no_training_text_is_in_the_model_file_or_the_service(trained):
    store, server = trained
    shown = [
        server.get(path).text for path in ("/models", "/models/lone", "/models/mixed", "/metrics", "/openapi.json")
    ]
    saved = (store / "lone" / "1" / "model.joblib").read_bytes().decode("latin-1")
    assert [word for word in TOPICS["delivery"] if word in "".join([*shown, saved, server.log.read_text()])] == []
    assert server.predict(**server.get("/models/mixed").json()["example"]).ok


def test_serving_text_loads_no_compiler_dataframe_library_or_scikit_learn(trained):
    program = """
import sys
from pathlib import Path
from marginserve.serving.app import create_app
from marginserve.serving.settings import Settings
client = create_app(Settings(store=Path(sys.argv[1]))).test_client()
reply = client.post("/predict", json={"model": "lone", "features": {"text": "refund"}, "explain": True})
print(reply.json["label"], *{"numba", "polars", "pandas", "sklearn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, trained[0]], text=True).split()[-1] == "billing"
