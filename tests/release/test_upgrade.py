"""Release 0.1.0, run from the repository's history, beside today's code."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from marginserve.store.versions import Store
from tests.support import ROOT, command, customers, eventually, predict, program, records, serving, train, write

RELEASE = "0a45f15"
RECIPES = """
[linear]
data = "rows.csv"
label = "churn"
missing = ["-999", "unknown"]
categorical = ["branch"]
[classes]
data = "rows.csv"
label = "grade"
ignore = ["churn"]
missing = ["-999", "unknown"]
"""


def rows(count, seed):
    frame, random = customers(count, seed), np.random.default_rng(seed)
    frame.insert(1, "branch", random.choice(["1", "2", "007", "a", "A"], count))
    frame["grade"] = np.where(random.random(count) < 0.04, "rare", frame["churn"])  # Its pairs have w = 0.
    frame.loc[::9, "plan"], frame.loc[::11, "plan"], frame.loc[::13, "age"] = None, "unknown", -999
    return frame


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its command, and a store that it trained."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        [program("git"), "archive", RELEASE, "service"], cwd=ROOT, capture_output=True, check=False
    )
    if archive.returncode:
        pytest.skip("the repository's history is not here")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    script = write(
        folder / "old", f'#!/bin/sh\nPYTHONPATH="{folder}/service" exec "{sys.executable}" -m marginserve "$@"\n'
    )
    script.chmod(0o755)
    (store := folder / "store").mkdir()
    write(store / "recipes.toml", RECIPES)
    for seed in (0, 1):
        write(store / "rows.csv", rows(400, seed).to_csv(index=False))
        subprocess.run([script, "train", "--force", "--store", store], check=True, capture_output=True, env=os.environ)
    assert Store(store).load("linear").receipt.format == 1
    return script, store


@pytest.fixture
def old_store(release, tmp_path):
    return shutil.copytree(release[1], tmp_path / "store")


@pytest.mark.parametrize("name", ["linear", "classes"])
def test_its_models_keep_their_rules_for_gaps_and_spellings(release, tmp_path, name):
    script, store = release
    frame = rows(200, 5)
    frame.loc[:5, "plan"] = ["PRO", "pro.", "N/A.", "#DIV/0!", "gold", " basic "]
    frame.loc[:5, "branch"] = ["7", "1.0", "a.", "A", "01", "2"]
    file = write(tmp_path / "new.csv", frame.to_csv(index=False))
    before = csv.DictReader(
        io.StringIO(subprocess.check_output([script, "predict", name, file, "--store", store], text=True))
    )
    for old, new in zip(before, predict(file, store, name=name), strict=True):
        for field, value in old.items():
            is_number = field == "score" or field.startswith("distance")
            assert float(new[field]) == pytest.approx(float(value), abs=1e-9) if is_number else new[field] == value


def test_its_models_are_described_and_watched_as_before(release):
    script, store = release
    batch, found = records(rows(400, 7).replace(-999, 50).replace("basic", "gold")), []
    for options in ({"executable": script}, {}):
        with serving(store, **options) as server:
            server.predict(model="linear", instances=batch)
            eventually(lambda: server.metric("drift_rows") == 400)
            found.append(server.get("/models/linear").json())
    before, after = found
    drift = before.pop("drift")
    assert after["drift"]["features"] == pytest.approx(drift["features"])
    assert after["drift"]["score"] == pytest.approx(drift["score"])
    assert {key: after[key] for key in before} == before
    assert "version 2: linear SVM" in command("models", "show", "linear", "--store", store).stdout


def test_an_upgrade_retrains_nothing_and_undoes_no_rollback(old_store):
    command("models", "rollback", "linear", "--store", old_store)
    results = json.loads(command("train", "--store", old_store, "--json").stdout)["models"]
    assert [each["unchanged"] for each in results] == [True, True]
    assert (Store(old_store).state("linear").live, Store(old_store).versions("linear")) == (1, [1, 2])


def test_its_models_pass_their_options_on(old_store):
    manifest = train(rows(400, 2), old_store, name="linear")
    assert manifest["inherited"]["kept"] == {"missing": ["-999", "unknown"]} and manifest["is_live"]


def test_the_gate_knows_the_rows_that_its_models_trained_on(old_store):
    train(old_store / "rows.csv", old_store, "--label", "churn", "--missing", "-999,unknown", name="linear")
    old, new = (np.load(old_store / "linear" / file) for file in ("2/training_rows.npy", "3/row_hashes.npy"))
    assert np.array_equal(old, new)


@pytest.mark.parametrize(("name", "label"), [("linear", "churn"), ("classes", "grade")])
def test_the_gate_defends_its_models(old_store, name, label):
    def reasons(frame, *flags, code=1):
        flags = ("--label", label, "--missing", "-999,unknown", *flags)
        return " ".join(train(frame, old_store, *flags, name=name, code=code)["held_back"])

    week = rows(400, 2)
    assert "clearly worse" in reasons(week, "--kernel", "rbf", "--gamma", 1000, "--metric", "log_loss")
    assert "belong to their rows" in reasons(week.assign(**{label: rows(400, 3)[label]}))
    assert "swapped" in reasons(week.replace({label: {"yes": "no", "no": "yes"}}))
    assert "'age' has changed" in reasons(week.assign(age=week["age"].mask(week["age"] > 0, week["age"] * 12)))
    if name == "classes":  # The other model was as good as any leak.
        assert "'income' suddenly" in reasons(week.assign(income=week["income"].fillna(5) * (week[label] != "yes")))
    assert reasons(week, code=0) == ""


def test_codes_that_its_model_never_needed_may_roll_on(old_store):
    week = rows(400, 2)
    assert train(week.assign(branch="new " + week["branch"]), old_store, name="linear")["is_live"]


def test_its_replica_keeps_serving_beside_a_newer_trainer(release, old_store):
    row = records(rows(1, 3))[0]
    with serving(old_store, executable=release[0]) as server:
        before = server.predict(model="linear", features=row).json()
        command("train", "--store", old_store, "--name", "linear", "--force")
        eventually(lambda: "upgrade marginserve" in (server.get("/models/linear").json()["load_error"] or ""))
        assert server.predict(model="linear", features=row).json() == before
        assert before["version"] == 2 and server.get("/readyz").ok


def test_keys_from_a_later_release_are_ignored(store):
    train(customers(), store)
    for file in (store / "m" / "state.json", store / "m" / "1" / "manifest.json"):
        write(file, json.dumps(json.loads(file.read_text()) | {"from_the_future": {"share": 0.5}}))
    assert Store(store).load("m").version == 1
    assert "live" in command("models", "list", "--store", store).stdout
