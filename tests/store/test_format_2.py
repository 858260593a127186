"""A store that release 0.2.0 wrote, from Iris and generated rows. Never make it again: it stands for what users saved.

table          numbers with gaps, categories and an id: 1 standard, 2 ramps with a threshold, 3 ranks with RBF, 4 held
poly           three classes in pairs, on minmax
perceptron     averaged, against the rest, centred, with whole numbers as classes
hard           a hard margin on unscaled rows, with boolean classes, no test rows and no calibration
text           two texts and a number
sparse         sparse weights, with indices from 1
sparse-kernel  indices from 0: 1 has sparse support vectors, and 2 is a line on standardised rows

Each version's report.html is left out, since nothing reads it back.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import marginserve
from tests.support import command, eventually, serving, train

FORMAT_2 = Path(__file__).with_name("format_2")
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_text())
VERSIONS = [(name, int(version)) for name, case in EXPECTED.items() for version in case["predictions"]]


def assert_holds(found, saved, path=""):
    """A later release may add keys, and may word a warning anew."""
    if path.endswith(".warnings"):
        assert len(found) == len(saved), path
    elif isinstance(saved, dict):
        for key, value in saved.items():
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(saved, list):
        for at, (each, value) in enumerate(zip(found, saved, strict=True)):
            assert_holds(each, value, f"{path}[{at}]")
    elif isinstance(saved, float):
        assert found == pytest.approx(saved, abs=1e-9), path
    else:
        assert (found, type(found)) == (saved, type(saved)), path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(shutil.copytree(FORMAT_2, tmp_path_factory.mktemp("format_2") / "store")) as started:
        yield started


@pytest.mark.parametrize(("name", "version"), VERSIONS)
def test_the_manifest_and_the_report_open_whole(name, version):
    saved = json.loads((FORMAT_2 / name / str(version) / "manifest.json").read_text())
    show = ("models", "show", name, version, "--store", FORMAT_2)
    assert_holds(json.loads(command(*show, "--json").stdout), saved)
    report = " ".join(command(*show).stdout.split())
    assert report.startswith(f"{name} version {version}: ")
    assert all(sentence in report for sentence in saved["held_back"] + saved["warnings"])


@pytest.mark.parametrize(("name", "version"), VERSIONS)
def test_it_scores_the_same_in_python(name, version):
    model, rows = marginserve.load(name, version, store=FORMAT_2), EXPECTED[name]["rows"]
    if numbered := model.features.sparse:
        indices = [str(index) for index in range(numbered.first_index, numbered.last_index + 1)]
        rows = np.array([[row.get(index, 0) for index in indices] for row in rows])
    prediction, saved = model.predict(rows), pd.DataFrame(EXPECTED[name]["predictions"][str(version)])
    for field in saved.columns.drop(["warnings", "probabilities"], errors="ignore"):
        assert_holds(getattr(prediction, field).tolist(), saved[field].tolist(), field)


@pytest.mark.parametrize(("name", "version"), VERSIONS)
def test_it_is_described_and_scores_the_same_in_the_service(server, name, version):
    manifest = json.loads((FORMAT_2 / name / str(version) / "manifest.json").read_text())
    description = server.get(f"/models/{name}/versions/{version}").json()
    assert_holds(description, manifest["model"])
    assert server.predict(**description["example"], version=version).ok
    rows, is_calibrated = EXPECTED[name]["rows"], description.get("calibrated", False)
    reply = server.predict(model=name, version=version, instances=rows, probabilities=is_calibrated).json()
    assert_holds(reply["predictions"], EXPECTED[name]["predictions"][str(version)])


def test_each_version_keeps_its_role_and_the_canary_its_ids(server):
    listed = json.loads(command("models", "list", "--store", FORMAT_2, "--json").stdout)["models"]
    assert [each["status"] for each in listed if each["name"] == "table"] == ["saved", "live", "canary", "shadow"]
    roles = {"version": 2, "canary_version": 3, "canary_share": 0.5, "shadow_version": 4}
    assert_holds(server.get("/models/table").json(), roles)
    reply = server.predict(model="table", instances=EXPECTED["table"]["rows"]).json()
    assert [each["version"] for each in reply["predictions"]] == [3, 2, 3, 2, 3, 2, 3, 3]


@pytest.mark.parametrize("name", ["poly", "text"])
def test_drift_is_measured_against_the_saved_profile(server, name):
    server.predict(model=name, instances=EXPECTED[name]["rows"][:1] * 200)
    drift = eventually(lambda: server.get(f"/models/{name}").json()["drift"])
    assert min(drift["score"], *drift["features"].values()) > 0.25


def test_the_gate_defends_it_and_it_can_be_rolled_back(store):
    shutil.copytree(FORMAT_2 / "table", store / "table")
    rows = pd.read_csv(FORMAT_2 / "table.csv", dtype={"branch": str})
    held = train(rows.assign(age=rows["age"] * 12), store, "--missing", "-999,-11988", name="table", code=1)
    assert "'age' has changed" in " ".join(held["held_back"])
    assert train(FORMAT_2 / "table.csv", store, "--missing", "-999", name="table")["version"] == 6
    assert np.array_equal(*(np.load(store / "table" / version / "row_hashes.npy") for version in "26"))
    for version in (2, 1):
        assert f"version {version} is live" in command("models", "rollback", "table", "--store", store).stdout
