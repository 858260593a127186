import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import marginserve
from marginserve.release.compatibility import canary_objections
from marginserve.serving.app import create_app
from marginserve.serving.http.call import Call
from marginserve.serving.http.routes.contract import contract_of
from marginserve.serving.http.steps import run_to_end
from marginserve.serving.models.registry import Registry
from marginserve.serving.settings import Settings
from marginserve.store.versions import Store
from tests.support import command, customers, eventually, predict, records, serving, train, write

ROWS = records(customers(1000, seed=7).replace("café", "gold"))  # The unseen category makes warnings.


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    """Version 1 is live."""
    store = tmp_path_factory.mktemp("canary") / "store"
    train(customers(), store, "--id", "id")
    train(customers(seed=1), store, "--force")
    Store(store).roll_back("m")
    return store


@pytest.fixture
def store(two_versions, tmp_path):
    return shutil.copytree(two_versions, tmp_path / "store")


@pytest.fixture(scope="module")
def canary(two_versions, tmp_path_factory):
    store = shutil.copytree(two_versions, tmp_path_factory.mktemp("canary") / "store")
    models(store, "canary", "m", 2, "--share", 0.3)
    with serving(store) as server:
        yield server


def models(store, *arguments, code=0):
    return command("models", *arguments, "--store", store, code=code)


def statuses(store):
    return [row["status"] for row in json.loads(models(store, "list", "--json").stdout)["models"]]


@pytest.mark.parametrize("endpoint", ["v1_predict", "v2_infer"])
def test_a_request_that_waited_is_answered_by_the_version_that_is_live_at_its_turn(store, endpoint):
    app = create_app(Settings(store=store))
    tensors = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]} for name, cell in ROWS[0].items()]
    body = json.dumps({"inputs": tensors if endpoint == "v2_infer" else ROWS[:1]}).ljust(20_000)
    steps = contract_of(app.view_functions[endpoint]).function(Call({}, body.encode()), name="m")
    next(steps)
    models(store, "activate", "m", 2)
    eventually(lambda: app.extensions["marginserve"].registry.find("m").version == 2)
    reply = json.loads(b"".join(run_to_end(steps).pieces))
    app.extensions["marginserve"].close()
    assert int(reply.get("version") or reply["model_version"]) == 2


def test_long_rows_soon_fill_the_shadow_s_room(store):
    models(store, "shadow", "m", 2, "--share", 1)
    app = create_app(Settings(store=store))
    service, client = app.extensions["marginserve"], app.test_client()
    service.close()  # Nothing now makes room again.
    for _ in range(5):
        assert client.post("/predict", json={"features": ROWS[0] | {"churn": "x" * 2**20}}).status_code == 200
    assert service.shadow.room_for(service.registry.slots["m"]) <= 0


def test_the_id_is_left_out_inherited_and_carried_by_predict(tmp_path):
    store, frame = tmp_path / "other", customers().rename(columns={"id": "account"})
    frame["account"] = np.random.default_rng(0).normal(size=len(frame)).round(6)  # Nothing but the flag makes it an id.
    first = train(frame, store, "--id", "account")
    assert first["source"]["left_out"] == {"account": "the id"}
    for later in (frame.rename(columns={"account": "Account"}), frame.drop(columns="account")):
        assert train(later, store)["model"]["id_column"] == "account"
    file = write(tmp_path / "rows.csv", "account,age,income,plan,member\n007,40,3000,pro,true\n=1+1,20,,basic,false\n")
    assert [list(row.items())[-1] for row in predict(file, store)] == [("id", "007"), ("id", "'=1+1")]
    assert "id" not in predict(file, store, "--id", "account")[0]
    assert "id" not in predict(write(file, "age,income,plan,member\n40,3000,pro,true\n"), store)[0]
    assert "both the id and the label" in train(frame, store, "--id", "churn", code=1)


def test_an_id_that_repeats_is_still_the_group(tmp_path):
    frame = customers().assign(id=[f"c{at // 3}" for at in range(300)])
    assert train(frame, tmp_path / "other", "--id", "id")["source"]["group"] == "id"


def test_each_row_of_a_batch_gets_what_its_version_alone_gives(canary):
    asked = {"instances": ROWS, "explain": True, "probabilities": True}
    pinned = {version: canary.predict(version=version, **asked).json()["predictions"] for version in (1, 2)}
    reply = canary.predict(**asked).json()
    versions = [each.pop("version") for each in reply["predictions"]]
    assert reply["version"] == 1
    assert versions.count(2) == pytest.approx(300, abs=50)
    for at, (version, got) in enumerate(zip(versions, reply["predictions"], strict=True)):
        alone = pinned[version][at]
        assert (got["id"], got["label"], got.get("warnings")) == (at + 1, alone["label"], alone.get("warnings"))
        assert got["score"] == pytest.approx(alone["score"])
        assert got["probabilities"][0] == pytest.approx(alone["probabilities"][0])
        assert got["explanation"]["contributions"] == pytest.approx(alone["explanation"]["contributions"])


def test_an_id_gets_one_version_however_it_is_sent(canary):
    rows = ROWS[:30]
    versions = [each["version"] for each in canary.predict(instances=rows).json()["predictions"]]
    assert set(versions) == {1, 2}
    assert [canary.predict(features=row | {"id": str(row["id"])}).json()["version"] for row in rows] == versions
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    outputs = canary.post("/v1/models/m:predict", json={"inputs": columns}).json()["outputs"]
    assert (outputs["id"], outputs["version"]) == (columns["id"], versions)
    types = {"plan": "BYTES", "churn": "BYTES", "member": "BOOL"}
    columns["id"] = list(map(float, columns["id"]))
    inputs = [
        {"name": name, "shape": [30], "datatype": types.get(name, "FP64"), "data": data}
        for name, data in columns.items()
    ]
    tensors = canary.post("/v2/models/m/infer", json={"inputs": inputs}).json()["outputs"]
    outputs = {tensor["name"]: tensor["data"] for tensor in tensors}
    assert (outputs["id"], outputs["version"]) == ([str(at) for at in range(1, 31)], versions)


def test_requests_with_no_id_are_shared_at_random_and_pinned_ones_are_not(canary):
    rows = [[40, 3000, "pro", True]] * 2
    replies = [canary.predict(instances=rows).json() for _ in range(80)]
    assert {reply["version"] for reply in replies} == {1, 2}
    assert all(
        each["version"] == reply["version"] and "id" not in each for reply in replies for each in reply["predictions"]
    )
    assert {canary.predict(features=row, version=1).json()["version"] for row in ROWS[:30]} == {1}


@pytest.mark.parametrize(
    ("change", "path"),
    [({"age": "old"}, ".age"), ({"id": [1]}, ".id"), ({"id": "x" * 257}, ".id"), ({"id": 2.0**60}, ".id")],
)
def test_a_fault_is_named_by_its_place_in_the_request_and_nothing_is_counted(canary, change, path):
    before = canary.metric("predictions_total")
    for at in range(10, 20):
        reply = canary.predict(instances=[row | change if row is ROWS[at] else row for row in ROWS[:30]])
        assert (reply.status_code, reply.json()["details"][0]["path"]) == (422, f"instances[{at}]{path}")
    assert canary.metric("predictions_total") == before


def test_metrics_drift_and_the_list_tell_the_two_apart(canary):
    before = {role: canary.metric("predictions_total", role=role) or 0 for role in ("live", "canary")}
    versions = [each["version"] for each in canary.predict(instances=ROWS).json()["predictions"]]
    for version, role in enumerate(before, 1):
        assert canary.metric("predictions_total", role=role) - before[role] == versions.count(version)
        assert eventually(lambda: canary.metric("feature_drift", role=role, feature="plan")) > 0.25  # noqa: B023
    assert (canary.metric("canary_version"), canary.metric("canary_share")) == (2, 0.3)
    (listed,) = canary.get("/models").json()["models"]
    assert (listed["version"], listed["canary_version"], listed["canary_share"]) == (1, 2, 0.3)
    assert listed["canary_drift"]["rows"] >= 200


@pytest.mark.parametrize(
    ("ending", "after"),
    [
        (["canary", "m", "--off"], ["live", "saved"]),
        (["rollback", "m"], ["live", "saved"]),
        (["activate", "m", 2], ["saved", "live"]),
    ],
)
def test_the_ways_that_a_canary_ends(store, ending, after):
    models(store, "canary", "m", 2)
    models(store, "prune", "--keep", 0)
    assert statuses(store) == ["live", "canary"]
    released_keys = {"live", "history", "shadow", "shadow_share", "highest"}  # 0.1.0 refuses any other.
    assert json.loads((store / "m" / "state.json").read_text()).keys() == released_keys
    models(store, *ending)
    assert statuses(store) == after
    models(store, "activate", "m", 1)
    assert statuses(store) == ["live", "saved"]


def test_a_canary_that_would_break_callers_is_refused(store):
    train(customers(), store, "--ignore", "age", code=1)
    train(customers(), store, "--fresh", code=1)
    train(customers().rename(columns={"churn": "left"}), store, "--fresh", "--id", "id", "--no-activate")
    for version, reason in (
        (1, "live already"),
        (3, "drops the features 'age'"),
        (4, "'id' as the id"),
        (5, "refuses rows that have 'churn'"),
        (6, "no version"),
    ):
        assert reason in models(store, "canary", "m", version, code=1).stderr
    assert "canary" not in statuses(store)


def test_a_canary_must_give_probabilities_if_the_live_version_does(store):
    calibrated = marginserve.load("m", store=store)
    plain = replace(calibrated, decision=replace(calibrated.decision, calibration=None))
    assert canary_objections(plain, calibrated) == []
    assert canary_objections(calibrated, plain) == ["It would break current callers: its answers lack 'probability'."]


def test_a_canary_that_the_gate_held_gets_a_warning_and_one_that_fails_to_load_answers_nothing(store):
    train(customers(), store, "--C", 1e-6, code=1)
    assert "The gate held it back" in models(store, "canary", "m", 3, "--share", 1).stderr
    write(store / "m" / "3" / "model.joblib", "damaged")
    registry = Registry(Store(store), None, print)
    registry.refresh()
    slot = registry.slots["m"]
    assert (slot.live.version, slot.canary) == (1, None)
    assert "version 3 cannot be loaded" in slot.error
