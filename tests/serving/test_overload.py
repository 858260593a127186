"""More work, or larger replies, than a worker has room for."""

import gzip
import http.client
import json
import os
import shutil
import signal
import socket
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

from marginserve.serving.service import UPKEEP_SECONDS
from tests.support import blobs, customers, eventually, serving, train

ONE = json.dumps({"model": "kernel", "features": [0.5, 1], "explain": True}).encode()
SLOW = json.dumps({"model": "kernel", "instances": [[0, 1]] * 100_000}, separators=(",", ":")).encode()
WAYS = {"shortcut": (), "Flask": ("--app", "tests.serving.user_apps:validated()")}


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    store, random = tmp_path_factory.mktemp("heavy") / "store", np.random.default_rng(0)
    X, y = blobs(9000, 2, noise=20)
    train(pd.DataFrame(X).add_prefix("x").assign(y=y), store, "--kernel", "rbf", name="kernel")
    X, y = blobs(200, 400)
    train(pd.DataFrame(X).add_prefix("column_").assign(y=y), store, name="wide")
    train(pd.DataFrame(random.choice(["a", "b"], (200, 60))).add_prefix("c").assign(y=y), store, name="coded")
    return store


def start(stack, server, body):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    stack.callback(connection.close)
    connection.request("POST", "/predict", body)
    return connection


@pytest.mark.parametrize("way", WAYS)
def test_a_full_queue_refuses_small_requests_pass_it_and_abandoned_work_is_dropped(heavy, way):
    with serving(heavy, *WAYS[way]) as server:
        with ExitStack() as stack:
            last = [start(stack, server, SLOW) for _ in range(30)][-1].getresponse()
            assert (last.status, last.getheader("Retry-After")) == (503, "1")
            assert json.loads(last.read())["code"] == "unavailable"
            assert server.post("/predict", data=ONE).ok
            assert server.post("/predict", data=gzip.compress(ONE), headers={"Content-Encoding": "gzip"}).ok
            assert server.predict(model="kernel", instances=[[0, 1]] * 1000).ok
            assert server.metric("predictions_total") == 1002  # No slow batch has ended yet.
        eventually(lambda: server.metric("requests_total", route="/predict") == 33)
        assert server.metric("requests_total", status="499") >= 3
        assert server.metric("predictions_total") <= 101_002
        assert server.post("/predict", data=SLOW).ok


def test_a_reply_that_would_be_too_large_is_refused_and_counts_for_nothing(heavy):
    with serving(heavy, "--max-reply-mb", 4) as server:
        for body in (
            {"model": "wide", "instances": [[0] * 400] * 1000, "explain": True},
            {"model": "coded", "instances": [["new"] * 60] * 1000},
            {"model": "kernel", "instances": [[0, 1]] * 50_000},
        ):
            refused = server.predict(**body)
            assert refused.status_code == 413 and "--max-reply-mb" in refused.json()["error"]
            assert server.metric("predictions_total", model=body["model"]) is None
            assert len(server.predict(**body | {"instances": body["instances"][:250]}).content) < 2**22


def test_a_tensor_for_each_of_many_features(heavy):
    tensors = [{"name": f"column_{at}", "shape": [1], "datatype": "FP64", "data": [at]} for at in range(400)]
    with serving(heavy) as server:
        outputs = server.post("/v2/models/wide/infer", json={"inputs": tensors}).json()["outputs"]
        assert outputs[2]["data"] == [server.predict(model="wide", features=list(range(400))).json()["score"]]
        refused = server.post("/v2/models/wide/infer", json={"inputs": [*tensors, {}]}).json()
        assert refused["details"][0]["path"] == "inputs[400].name"


def test_replies_that_nobody_reads_fill_their_room_and_are_then_dropped(heavy):
    body = json.dumps({"model": "coded", "instances": [["new"] * 60] * 2500}).encode()  # It gets 14 MB back.
    with serving(heavy, "--max-reply-mb", 20) as server, ExitStack() as stack:
        callers = []
        for _ in range(4):
            callers.append(start(stack, server, body).sock)
            callers[-1].recv(1, socket.MSG_PEEK)
        assert [each.recv(12) for each in callers] == [b"HTTP/1.1 200"] * 3 + [b"HTTP/1.1 503"]
        assert server.post("/predict", data=ONE).ok
        eventually(lambda: server.post("/predict", data=body).ok)


def test_a_lost_temporary_folder_is_made_again_with_its_counts(zoo, tmp_path):
    with serving(zoo, TMPDIR=str(tmp_path)) as server:
        for count in (1, 2):
            assert server.predict(model="iris-svm", features=[1, 2]).ok
            shutil.rmtree(tmp_path)
            assert server.get("/readyz").ok and server.metric("predictions_total") == count
        os.kill(server.workers()[0], signal.SIGSTOP)
        shutil.rmtree(tmp_path)
        os.kill(server.workers()[0], signal.SIGKILL)
        eventually(lambda: len(server.workers()) == 2)
        assert server.get("/healthz").ok and server.get("/metrics").ok


def test_a_store_that_vanishes_leaves_its_models_serving_and_says_so(store):
    train(customers(), store)
    with serving(store) as server:

        def load_error():
            assert server.predict(features=[40, 3000, "pro", True]).ok
            return server.get("/models").json()["models"][0]["load_error"] or ""

        moved = store.rename(store.with_name("moved"))
        eventually(lambda: "store cannot be found" in load_error())
        store.mkdir()  # As a volume that is not mounted looks.
        time.sleep(2 * UPKEEP_SECONDS)
        assert "store cannot be found" in load_error() and server.metric("model_load_error") == 1
        moved.replace(store)
        eventually(lambda: not load_error())
        shutil.rmtree(store / "m" / "1")
        eventually(lambda: "version 1 is gone" in load_error())
        shutil.rmtree(store / "m")  # On purpose, so it is unloaded.
        eventually(lambda: server.get("/readyz").status_code == 503)
