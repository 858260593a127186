import gzip
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pandas as pd
import pytest

from tests.support import FLOWER, MARGINSERVE, blobs, command, eventually, serving, train, write

BODY = json.dumps({"model": "iris-svm", "features": FLOWER}).encode()
HEAD = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(BODY)


@pytest.fixture(scope="module")
def strict(zoo):
    with serving(
        zoo, "--max-body-mb", 0.5, "--max-rows", 100, "--client-timeout", 1, MARGINSERVE_MAX_DEPTH="6"
    ) as server:
        yield server


def test_limits(strict):
    large = BODY + b" " * 2**20
    assert strict.post("/predict", data=large).json()["code"] == "too_large"
    assert strict.post("/predict", data=large * 20, headers={"Connection": "close"}).status_code == 413
    assert strict.post("/predict", data=iter([large[:9], large[9:]])).status_code == 413
    assert (
        strict.post("/predict", data=gzip.compress(large * 50), headers={"Content-Encoding": "gzip"}).status_code == 413
    )
    assert [strict.predict(model="iris-svm", instances=[[1, 2]] * rows).status_code for rows in (100, 101)] == [
        200,
        413,
    ]
    assert strict.post("/predict", data=b'{"instances": [' + b"[]," * 100_000 + b"[]]}").status_code == 413
    assert "nests deeper" in strict.post("/predict", data=b"[" * 100_000).json()["error"]
    assert strict.predict(model="iris-svm", features=FLOWER | {"species": '"' + "[{" * 20_000}).ok


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (HEAD.replace(b"Length: ", b"Length: 99999"), b"413"),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * 70_000, b"431"),
        (b"nonsense\r\n\r\n", b"400"),
    ],
    ids=["declared length", "long head", "not HTTP"],
)
def test_a_refusal_does_not_wait_for_the_rest(strict, sent, status):
    with strict.connect() as connection:
        connection.sendall(sent)
        reply = connection.recv(1000).lower()
    assert reply.split()[1] == status and b"application/json" in reply


def test_stalled_clients_hold_up_nobody_and_are_dropped(strict):
    with ExitStack() as stack:
        stalled = [stack.enter_context(strict.connect()) for _ in range(200)]
        for number, connection in enumerate(stalled):
            connection.sendall([b"", HEAD[:20], HEAD + b"{"][number % 3])
        assert strict.post("/predict", data=BODY).ok
        for connection in stalled:
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""


def test_pipelined_requests_are_answered_in_order(strict):
    explained = json.dumps({"model": "iris-svm", "instances": [FLOWER] * 30, "explain": True}).encode()  # It is queued.
    slow = HEAD.replace(b"%d" % len(BODY), b"%d" % len(explained)) + explained
    with strict.connect() as connection:
        connection.sendall((slow + HEAD + BODY) * 50 + b"HEAD /healthz HTTP/1.0\r\n\r\n")
        replies = b"".join(iter(lambda: connection.recv(65536), b"")).split(b"HTTP/1.1 200 OK")[1:]
    assert [b"explanation" in reply for reply in replies] == [True, False] * 50 + [False]
    assert replies[-1].endswith(b"Connection: close\r\n\r\n")


def test_a_client_that_asks_first_is_told_to_continue(strict):
    with strict.connect() as connection:
        connection.sendall(HEAD.replace(b"Host", b"Expect: 100-continue\r\nHost"))
        assert connection.recv(1000) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")


def test_a_client_that_never_reads_is_dropped(strict):
    with strict.connect() as connection, pytest.raises(ConnectionError):
        for _ in range(100):
            connection.sendall(b"GET /static/swagger-ui-bundle.js HTTP/1.1\r\nHost: x\r\n\r\n")
            time.sleep(0.1)


def test_a_client_that_reads_slowly_is_not_dropped(strict):
    with strict.connect() as connection:
        request = b"GET /static/swagger-ui-bundle.js HTTP/1.1\r\nHost: x\r\n\r\n"
        connection.sendall(request * 8 + b"GET /healthz HTTP/1.0\r\n\r\n")
        for _ in range(40):
            connection.recv(35_000)
            time.sleep(0.05)
        assert connection.makefile("rb").read().endswith(b'{"status":"alive"}')


def test_half_sent_bodies_take_bounded_room_and_give_it_back(zoo):
    large = BODY + b" " * 2**22
    with serving(zoo, "--max-body-mb", 8) as server:
        with ExitStack() as stack:
            for _ in range(15):
                stalled = stack.enter_context(server.connect())
                stalled.sendall(HEAD.replace(b"%d" % len(BODY), b"8000000") + large + b" " * 100_000)
            eventually(lambda: server.post("/predict", data=large.ljust(8_000_000)).status_code == 503)
            assert server.post("/predict", data=BODY).ok
        eventually(lambda: server.post("/predict", data=large.ljust(8_000_000)).ok)


def test_a_dripping_client_is_dropped(strict):
    with strict.connect() as connection, pytest.raises(ConnectionError):
        for byte in HEAD + BODY:
            connection.send(bytes([byte]))
            time.sleep(0.1)


def test_the_largest_batch_on_a_big_kernel_model_leaves_health_answering(store):
    X, y = blobs(15_000, 2, noise=20)
    assert (
        train(pd.DataFrame(X).add_prefix("x").assign(y=y), store, "--kernel", "rbf")["model"]["support_vectors"]
        > 10_000
    )
    with serving(store, "--client-timeout", 0.2) as server, ThreadPoolExecutor() as pool:
        batch, answered = pool.submit(server.predict, instances=[[0.5, 1]] * 100_000), 0
        while not batch.done():
            answered += server.get("/healthz").ok
        assert len(batch.result().json()["predictions"]) == 100_000
        assert answered > 30
        assert len(server.workers()) == 1


def test_sigterm_finishes_a_request_in_flight_and_leaves_no_files(zoo, tmp_path):
    with serving(zoo, TMPDIR=str(tmp_path)) as server, server.connect() as connection:
        connection.sendall(HEAD + BODY[:5])
        server.get("/healthz")
        server.master.terminate()
        eventually(lambda: any(entry["message"] == "Worker finishing its requests" for entry in server.entries()))
        connection.sendall(BODY[5:])
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        assert server.master.wait(10) == 0
    assert not list(tmp_path.iterdir())


def test_sigint_does_not_wait_for_threads_that_wait_for_the_worker(zoo):
    with serving(zoo, "--app", "tests.serving.user_apps:validated()") as server, server.connect() as connection:
        connection.sendall(b"GET /endless HTTP/1.1\r\nHost: x\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
        server.master.send_signal(signal.SIGINT)
        assert server.master.wait(10) == 0


def test_counters_add_up_over_workers_and_survive_their_deaths(zoo, tmp_path):
    with serving(zoo, workers=2, TMPDIR=str(tmp_path)) as server:
        for round_ in range(1, 4):
            for paused in server.workers()[-2:] if round_ == 1 else [None, None]:
                # With one worker stopped, the other must take the requests.
                paused and os.kill(paused, signal.SIGSTOP)
                assert all(server.predict(model="iris-svm", instances=[FLOWER, [7, 3], [7, 3]]).ok for _ in range(5))
                paused and os.kill(paused, signal.SIGCONT)
            os.kill(server.workers()[-1], signal.SIGKILL)
            eventually(lambda: len(server.workers()) == 2 + round_)  # noqa: B023
        assert server.metric("requests_total", route="/predict", status="200") == 30
        assert server.metric("request_duration_seconds_count", route="/predict") == 30
        assert server.metric("predictions_total", model="iris-svm", label="virginica") == 60
        assert server.metric("distance_to_margin_count", model="iris-svm") == 90
        assert server.metric("model_version", model="iris-svm") == 1
        assert len(list(tmp_path.glob("*/*.db"))) == 4


def test_the_distance_histogram_counts_each_row_in_its_bucket(zoo):
    with serving(zoo) as server:
        rows = [[3 + at / 25, 3] for at in range(100)]
        distances = [
            each["distance_to_margin"]
            for each in server.predict(model="iris-svm", instances=rows).json()["predictions"]
        ]
        distances.append(server.predict(model="iris-svm", features=rows[45]).json()["distance_to_margin"])
        buckets = {
            float(each.labels["le"]): each.value for each in server.samples() if each.name.endswith("margin_bucket")
        }
        assert buckets == {bound: sum(distance <= bound for distance in distances) for bound in buckets}
        assert server.metric("distance_to_margin_sum") == pytest.approx(sum(distances))


def test_clients_cannot_make_up_labels(server):
    for path in ("/zzz", "/models/zzz", "/v2/models/zzz/ready"):
        server.get(path)
    server.predict(model="zzz", features=[])
    server.predict(model="churn", features=[1, 1, "zzz", True])
    assert "zzz" not in server.get("/metrics").text


def test_api_keys(zoo, tmp_path):
    with serving(
        zoo, "--api-keys-file", write(tmp_path / "keys", "# ours\r\nfirst\r\n"), MARGINSERVE_API_KEYS="second"
    ) as server:
        for headers in (
            {},
            {"X-API-Key": "firs"},
            {"X-API-Key": "é"},
            {"X-API-Key": "# ours"},
            {"Authorization": "Basic first"},
        ):
            assert server.post("/predict", data=BODY, headers=headers).status_code == 401
        for headers in ({"X-API-Key": "first"}, {"Authorization": "Bearer second"}):
            assert server.post("/predict", data=BODY, headers=headers).ok
        assert {
            server.get(path).status_code for path in ("/metrics", "/models", "/v2", "/v1/models", "/models/churn")
        } == {401}
        assert all(server.get(path).ok for path in ("/", "/healthz", "/readyz", "/v2/health/ready", "/docs"))
        assert "churn" not in server.get("/openapi.json").text
    assert "would be open" in command("serve", "--api-keys-file", write(tmp_path / "keys", "\n"), code=2).stderr


def test_request_ids_and_logs(zoo):
    with serving(zoo, "--access-log") as server:
        ids = [
            server.post(
                "/predict?x=secret",
                json={"model": "churn", "features": [98765, 1, "secret", value]},
                headers={"X-Request-ID": given},
            ).headers["X-Request-ID"]
            for given, value in (("trace-1", True), ("<not sane>", 3), ("x" * 200, True))
        ]
        assert ids[0] == "trace-1" and ids[1] != ids[2] and len(ids[1]) == len(ids[2]) == 24
        logged = [
            (entry["request_id"], entry["status"]) for entry in server.entries() if entry.get("route") == "/predict"
        ]
        assert logged == list(zip(ids, (200, 422, 200), strict=True))
        assert "secret" not in server.log.read_text()


def test_the_worker_count_follows_the_usable_cpus(zoo, tmp_path):
    arguments = [MARGINSERVE, "serve", "--store", zoo, "--bind", f"unix:{tmp_path}/socket"]
    one_cpu = {min(os.sched_getaffinity(0))}
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, one_cpu),
    ) as master:
        next(line for line in master.stderr if "Worker ready" in line)
        time.sleep(0.5)
        master.terminate()
        assert master.stderr.read().count("Worker finishing") == 1


@pytest.mark.parametrize(("address", "message"), [("127.0.0.1:99999", "ports go from"), ("8000", "127.0.0.1:8000")])
def test_an_address_that_cannot_be_meant(store, address, message):
    result = subprocess.run(
        [MARGINSERVE, "serve", "--store", store, "--bind", address],
        capture_output=True,
        text=True,
        timeout=30,
        check=False,
    )
    assert (result.returncode, message in result.stderr) == (2, True)
