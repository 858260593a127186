"""The week on the operations page, against two real workers."""

import json
import os
import shutil
import signal

import pytest

from marginserve.store.log_folder import log_files
from tests.support import command, customers, eventually, log_lines, records, serving, train, write


def each_worker(server):
    """While the loop's body runs, only one of the two takes connections."""
    for other in server.workers():
        os.kill(other, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(other, signal.SIGCONT)


def test_shadow_canary_promote_measure_and_roll_back(store, tmp_path):
    log, week = tmp_path / "log", customers(500, seed=9)
    days = iter([records(week[at : at + 100].drop(columns="churn")) for at in range(0, 500, 100)])
    received = []

    def day(step, **expected):
        """The versions that answered the day's rows, on which both workers must agree."""
        command("models", *step, "--store", store)
        rows, versions = next(days), []
        for _ in each_worker(server):
            eventually(lambda: expected.items() <= server.get("/models/m").json().items())
            reply = server.predict(instances=rows).json()
            answers = [{"version": reply["version"]} | each for each in reply["predictions"]]
            received.extend(answers)
            versions.append([each["version"] for each in answers])
        assert versions[0] == versions[1]
        return set(versions[0])

    train(customers(), store, "--id", "id")
    with serving(store, "--prediction-log", log, workers=2) as server:
        train(customers(seed=1), store, "--no-activate")
        assert day(["shadow", "m", 2, "--share", 1], version=1, shadow_version=2) == {1}
        command("models", "shadow", "m", "--off", "--store", store)
        assert day(["canary", "m", 2, "--share", 0.3], canary_version=2, shadow_version=None) == {1, 2}
        assert day(["activate", "m", 2], version=2, canary_version=None) == {2}
        assert day(["rollback", "m"], version=1) == {1}
        assert day(["shadow", "m", 2, "--share", 1], shadow_version=2) == {1}  # SIGTERM finds these lines waiting.
        server.master.terminate()
        assert server.master.wait(20) == 0

    lines, fields = log_lines(log), ("id", "version", "label", "score", "probability", "distance_to_margin")
    logged, sent = (sorted([each[name] for name in fields] for each in side) for side in (lines, received))
    assert logged == sent
    assert {line["id"] for line in lines if "shadow" in line} == {*range(1, 101), *range(401, 501)}
    assert {line["version"] for line in lines if line["role"] == "canary"} == {2}

    with log_files(log)[-1].open("a") as file:
        file.write('{"time": "20')
    labels = write(tmp_path / "labels.csv", week[["id", "churn"]].to_csv(index=False) + "9999,yes\n")
    arguments = ["evaluate", "m", labels, "--log", log, "--store", store]
    results, truth = json.loads(command(*arguments, "--json").stdout)["versions"], week.set_index("id").churn
    shadowed = [line["shadow"] | {"id": line["id"]} for line in lines if "shadow" in line]
    assert [(each["version"], each["shadow"]) for each in results] == [(1, False), (2, False), (2, True)]
    for result, answers in zip(results, (received, received, shadowed), strict=True):
        hits = [each["label"] == truth[each["id"]] for each in answers if each["version"] == result["version"]]
        assert result["evaluation"]["rows"] == len(hits)
        assert result["evaluation"]["accuracy"] == pytest.approx(sum(hits) / len(hits))
    report = command(*arguments)
    assert "m version 2 as the shadow: accuracy" in report.stdout
    assert "Matched 500 of 501 labels" in report.stdout
    assert "Skipped 1 torn or unreadable line" in report.stderr


def test_a_copied_model_or_version_works_in_another_store(store, tmp_path):
    other = tmp_path / "other"
    train(customers(), store)
    shutil.copytree(store / "m", other / ".m").rename(other / "m")
    train(customers(seed=1), store, "--force")
    shutil.copytree(store / "m" / "2", other / "m" / ".2").rename(other / "m" / "2")
    command("models", "activate", "m", 2, "--store", other)
    there = command("predict", "m", tmp_path / "m.csv", "--store", store).stdout
    shutil.rmtree(store)
    assert command("predict", "m", tmp_path / "m.csv", "--store", other).stdout == there
    assert train(customers(), other, "--force")["version"] == 3
