import shutil
import time

import numpy as np
import pytest

import marginserve
from marginserve.serving.models.registry import MAX_PINNED, Registry
from marginserve.store.versions import Store
from tests.support import command, customers, eventually, records, serving, traffic, train

ROW = [40, 3000, "pro", True]


def test_fifty_swaps_under_load(store):
    for seed in range(3):
        train(customers(seed=seed), store, "--force")
    scores = {version: marginserve.load("m", version, store=store).predict([ROW]).score[0] for version in (1, 2, 3)}
    with serving(store, workers=2) as server, traffic(server.url, {"features": ROW}) as replies:
        for swap in range(50):
            version = swap % 3 + 1
            Store(store).activate("m", version)
            eventually(lambda: {each.get("version") for each in replies[-8:]} == {version})  # noqa: B023
    assert len(replies) > 400
    assert all("error" not in each and each["score"] == pytest.approx(scores[each["version"]]) for each in replies)


def test_a_version_that_fails_to_load_leaves_the_old_one_serving_and_is_retried(store, tmp_path):
    train(customers(), store)
    train(customers(), store, name="other")
    staged = shutil.copytree(store, tmp_path / "staged")
    train(customers(seed=1), staged)
    with serving(store) as server:
        file = shutil.copytree(staged / "m" / "2", store / "m" / "2") / "model.joblib"
        file.write_bytes(file.read_bytes()[:100])
        shutil.copy(staged / "m" / "state.json", store / "m")
        eventually(lambda: (server.metric("model_load_failures_total", model="m") or 0) >= 2)
        assert server.metric("model_load_error") == 1
        assert "version 2 cannot be loaded" in server.get("/models").json()["models"][0]["load_error"]
        assert "version 2 cannot be loaded" in server.log.read_text()
        assert server.predict(model="m", features=ROW).json()["version"] == 1
        assert server.predict(model="m", version=2, features=ROW).status_code == 503
        with serving(store) as restarted:
            assert [restarted.predict(model=name, features=ROW).json()["version"] for name in ("m", "other")] == [1, 1]
        shutil.copy(staged / "m" / "2" / "model.joblib", file)
        eventually(lambda: server.metric("model_version", model="m") == 2)
        assert server.metric("model_load_error") == 0


def test_pinned_versions_are_bounded_and_a_store_made_anew_is_noticed(store):
    for _ in range(MAX_PINNED + 2):
        train(customers(), store)
    registry = Registry(Store(store), None, print)
    registry.refresh()
    pinned = [registry.find("m", version) for version in range(1, MAX_PINNED + 2)]
    assert registry.find("m", 2) is pinned[1]
    assert registry.find("m", 1) is not pinned[0]
    shutil.rmtree(store)
    train(customers(), store, "--kernel", "rbf")
    registry.refresh()
    assert registry.find("m", 1).model.kernel_name == "rbf"


def test_a_shadow_counts_disagreements_and_changes_no_answer(store):
    train(customers(), store)
    train(customers(), store, "--C", 1e-6, code=1)
    frame = customers(100, seed=5)
    live, candidate = (marginserve.load("m", version, store=store).predict(frame).label for version in (1, 2))
    with serving(store) as server:
        before = server.predict(instances=records(frame)).json()
        command("models", "shadow", "m", 2, "--share", 1, "--store", store)
        eventually(lambda: server.metric("shadow_version") == 2)
        assert server.predict(instances=records(frame)).json() == before
        eventually(lambda: server.metric("shadow_predictions_total") == 100)
        assert server.metric("shadow_predictions_total", outcome="disagree") == np.sum(live != candidate) > 0
        assert server.metric("predictions_total") == 200


def test_drift_is_quiet_on_held_out_rows_and_rises_soon_after_a_shift(store):
    train(customers(2000), store)
    with serving(store, "--drift-window", 3, workers=2) as server:

        def send(frame, seconds):
            for part in np.array_split(np.arange(len(frame)), 10 * seconds):
                server.predict(instances=records(frame.iloc[part]))
                time.sleep(0.1)

        server.predict(instances=records(customers(150, seed=1)))
        time.sleep(1.1)
        assert server.metric("feature_drift") is None
        for _ in range(6):
            server.predict(instances=records(customers(20, seed=2)))
        eventually(lambda: server.metric("drift_rows") == 270)

        normal = customers(8000, seed=3)
        send(normal, 4)
        assert server.metric("feature_drift") + server.metric("score_drift") < 0.1
        inside = np.mean(marginserve.load("m", store=store).predict(normal).distance_to_margin < 0)
        assert server.metric("inside_margin_ratio") == pytest.approx(inside, abs=0.03)

        send(customers(600, seed=4).eval("age = age + 25").assign(plan="gold"), 3)
        drift = server.get("/models").json()["models"][0]["drift"]
        assert [name for name, value in drift["features"].items() if value > 0.25] == ["age", "plan"]
        assert server.metric("score_drift") > 0.25
