import fcntl
import json
import resource
import stat

import pytest

from marginserve.serving.app import create_app
from marginserve.serving.settings import Settings
from marginserve.serving.watch import prediction_log
from marginserve.store.log_folder import LogFolder, log_files
from marginserve.store.log_lines import LogReader
from tests.support import command, customers, eventually, log_lines, records, serving, write

ROWS = records(customers(200, seed=3))


def test_two_replicas_share_a_private_folder_that_stays_under_its_limit(zoo, tmp_path):
    folder = tmp_path / "log"
    flags = ["--prediction-log", folder, "--prediction-log-mb", 0.25]
    with serving(zoo, *flags) as first, serving(zoo, *flags) as second:
        mine = write(folder / "predictions-notes.jsonl", "Not the service's.\n")
        for number in range(12):
            headers = {"X-Request-ID": f"r{number}"}
            (first, second)[number % 2].post("/predict", json={"model": "churn", "instances": ROWS}, headers=headers)
        for server in (first, second):
            eventually(lambda: server.metric("prediction_log_lines_total", outcome="written") == 1200)  # noqa: B023
        last = first.post("/predict", json={"model": "churn", "features": ROWS[0]}, headers={"X-Request-ID": "last"})
    files, line = log_files(folder), log_lines(folder)[-1]
    assert 0.9 * 2**18 < sum(file.stat().st_size for file in files) <= 2**18
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert mine.exists()
    answered = {
        key: last.json()[key] for key in ("model", "version", "label", "score", "probability", "distance_to_margin")
    }
    assert line == answered | {"time": line["time"], "request_id": "last", "id": None, "role": "live"}


def test_a_full_disk_drops_and_counts_whole_lines_and_fails_no_request(zoo, tmp_path):
    with serving(zoo, "--prediction-log", tmp_path / "log") as server:
        (worker,) = server.workers()
        unlimited = resource.prlimit(worker, resource.RLIMIT_FSIZE)
        for outcome, limit, total in (
            ("written", 70_000, 200),
            ("dropped", 70_000, 200),
            ("written", unlimited[0], 400),
        ):
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (limit, unlimited[1]))
            assert server.predict(model="churn", instances=ROWS).ok
            eventually(lambda: server.metric("prediction_log_lines_total", outcome=outcome) == total)  # noqa: B023
        assert "dropping lines: File too large" in server.log.read_text()
    assert len(log_lines(tmp_path / "log")) == 400


def test_a_stalled_disk_holds_up_no_request_and_every_line_is_accounted_for(zoo, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction_log, "MAX_WAITING_BYTES", 50_000)
    with (tmp_path / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        app = create_app(Settings(store=zoo, prediction_log=tmp_path))
        client = app.test_client()
        for _ in range(10):
            assert client.post("/predict", json={"model": "churn", "instances": ROWS}).status_code == 200
        assert log_files(tmp_path) == []
    app.extensions["marginserve"].close()
    written = len(log_lines(tmp_path))
    assert 0 < written <= 800
    assert f'lines_total{{outcome="dropped"}} {2000 - written}.0' in client.get("/metrics").text


def test_features_are_logged_by_name_without_the_ignored_columns(zoo, tmp_path):
    app = create_app(Settings(store=zoo, prediction_log=tmp_path, log_features=True))
    features = {"age": 40, "income": None, "plan": 'a "new"\nplan', "member": True}
    client = app.test_client()
    client.post("/predict", json={"model": "churn", "instances": [features | {"churn": "yes"}, [*features.values()]]})
    client.post("/v1/models/words:predict", json={"instances": [{"3": 0.5}]})
    tensor = {"name": "x", "shape": [1, 40], "datatype": "FP64", "data": [0, 2.5] + [0] * 38}
    client.post("/v2/models/words/infer", json={"inputs": [tensor]})
    app.extensions["marginserve"].close()
    assert [line["features"] for line in log_lines(tmp_path)] == [features, features, {"3": 0.5}, {"2": 2.5}]


def test_a_torn_line_spoils_no_other(tmp_path):
    fields = {"time": "2027-01-04T00:00:00Z", "request_id": "r", "id": 1, "model": "m", "version": 1, "role": "live"}
    line = json.dumps(fields | {"label": 1, "score": 1, "probability": 1, "distance_to_margin": 0}).encode() + b"\n"
    for piece in (line + line[:40], line):
        LogFolder(tmp_path, 1).append(piece)
    reader = LogReader(tmp_path)
    assert (sum(map(len, reader)), reader.unreadable) == (2, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--log-features"], "needs --prediction-log"), (["--prediction-log", __file__], "cannot be written")],
)
def test_settings_that_cannot_work_stop_the_start(flags, message, monkeypatch):
    monkeypatch.setattr("os.environ", {})  # `serve` sets the thread counts.
    assert message in command("serve", *flags, code=2).stderr
