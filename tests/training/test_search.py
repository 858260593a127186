import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import marginserve
from marginserve.data.arrays import from_arrays
from marginserve.options import DECLARED, Options
from marginserve.training.search import choosing, cluster
from marginserve.training.search.choosing import Chooser
from marginserve.training.search.space import Space
from marginserve.training.splits import make_folds
from tests.support import blobs, command, customers, eventually, free_port, process, train, write


def rings(rows=300):
    X, _ = blobs(rows, 2)
    return pd.DataFrame({"a": X[:, 0], "b": 100 * X[:, 1], "y": np.hypot(*X.T) > 1.2})


def test_scores_are_those_of_a_pipeline_fitted_in_each_fold():
    X, y = blobs(150, 4, noise=1.5)
    X[:, 0] *= 1000
    dataset = from_arrays(X, y).ready_to_train(None)
    space = Space(dataset, Options(kernel="rbf", gamma=0.2), {"C": [1.0, 2.0, 4.0]}, is_open=False)
    trials = Chooser(dataset, space, "accuracy").choose().search.trials
    assert [trial.folds for trial in trials] == [5, 5, 5]
    for trial in trials:
        pipeline = make_pipeline(StandardScaler(), SVC(gamma=0.2, C=trial.values["C"]))
        assert trial.score == pytest.approx(
            np.mean(cross_val_predict(pipeline, X, y, cv=make_folds(dataset, 5, 0)) == y)
        )


def test_the_default_finds_the_kernel_and_its_flags_fit_the_same_model(store):
    manifest = train(rings(), store, search=True)
    assert (manifest["model"]["kernel"], manifest["warnings"]) == ("rbf", [])
    assert manifest["test_accuracy"] > 0.9
    trials = manifest["search"]["trials"]
    assert all(
        trial["folds"] < 5
        for trial in trials
        if trial["values"]["kernel"] == "linear" and trial["values"]["scale"] != "ramps"
    )
    assert {trial["values"]["scale"] for trial in trials} == {"standard", "ranks", "ramps"}
    assert {trial["values"]["loss"] for trial in trials} == {"hinge", "squared"}
    again = train(rings(), store, *manifest["flags"].split(), name="again")
    assert (again["search"], again["model"]) == (None, manifest["model"])
    assert train(rings(), store, name="twice", search=True)["search"] == manifest["search"]
    assert manifest["flags"] in command("models", "show", "m", "--store", store).stdout


@pytest.mark.parametrize(
    ("flags", "is_searched"),
    [
        (["--algorithm", "perceptron"], True),
        (["--class-weight", "balanced"], True),
        (["--scale", "standard"], False),
        (["--algorithm", "perceptron", "--epochs", 5], False),
    ],
)
def test_naming_an_option_of_the_model_turns_the_search_off(store, flags, is_searched):
    assert bool(train(rings(), store, *flags, search=True)["search"]) == is_searched


def test_the_perceptron_s_search_covers_its_options_and_finds_the_ramps(store):
    manifest = train(rings(600), store, "--algorithm", "perceptron", search=True)
    assert all(
        len({trial["values"][name] for trial in manifest["search"]["trials"]}) > 1
        for name in ("averaged", "learning_rate")
    )
    assert manifest["chosen"]["scale"] == "ramps" and manifest["test_accuracy"] > 0.9


def test_noise_does_not_drown_the_features_that_tell(store):
    X, _ = blobs(900, 25)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=(X[:, 0] + 0.6) * (X[:, 1] + 0.6) > 0.2)
    plain, weighed = (
        train(frame, store, "--kernel", "rbf", *flags, name=f"m{len(flags)}") for flags in ([], ["--relevance"])
    )
    assert weighed["test_accuracy"] > plain["test_accuracy"] + 0.05
    assert {each["feature"] for each in weighed["importance"][:2]} == {"x0", "x1"}


def test_a_near_tie_goes_to_the_live_version_and_then_to_a_line(store):
    X, y = blobs(500, 3, noise=1)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    fresh = train(frame, store, name="fresh", search=True)
    assert fresh["chosen"]["kernel"] == "linear"
    flags = ["--loss", "squared", "--scale", fresh["chosen"]["scale"], "--C", 1.1 * fresh["chosen"]["C"]]
    live = train(frame, store, *flags)
    assert train(frame, store, search=True)["chosen"] == live["chosen"] != fresh["chosen"]


def test_a_large_file_is_sampled_and_a_kernel_fit_is_bounded(store, monkeypatch):
    monkeypatch.setattr(choosing, "FINAL_WORK", 0.02)
    monkeypatch.setattr(choosing, "KERNEL_WORK", 0.03)
    X, _ = blobs(25_000, 2)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] * X[:, 1] > 0)
    manifest = train(frame, store, search=True)
    assert max(trial["rows"] for trial in manifest["search"]["trials"]) < 6000
    assert "--fit-rows" in manifest["flags"] and manifest["test_accuracy"] > 0.97
    model = marginserve.load("m", store=store)
    assert model.support[0].rows.max() > 15_000  # They count among all the training rows.
    assert train(frame, store, *manifest["flags"].split(), name="again")["model"]["bias"] == model.bias[0]


def test_one_fold_is_not_called_cross_validation(store):
    X, y = blobs(20_000)
    train(pd.DataFrame(X).add_prefix("x").assign(y=y), store, "--C", "0.1,1")
    report = " ".join(command("models", "show", "m", "--store", store).stdout.split())
    assert "held out in 1 fold" in report
    assert "cross-validation" not in report + (store / "m" / "1" / "report.html").read_text()


def test_a_candidate_that_cannot_be_fitted_is_dropped_and_noted(store):
    manifest = train(customers(), store, "--C", "1,inf")
    assert [(trial["values"]["C"], trial["score"] is None) for trial in manifest["search"]["trials"]] == [
        (1, False),
        ("inf", True),
    ]
    assert "Dropped 1 candidate" in " ".join(command("models", "show", "m", "--store", store).stdout.split())


@pytest.mark.parametrize("metric", DECLARED["metric"].type.choices)
def test_every_metric_can_choose(store, metric):
    X, y = blobs(200, classes=3)
    search = train(
        pd.DataFrame(X).add_prefix("x").assign(y=y), store, "--kernel", "rbf", "--gamma", "0.1,1e4", "--metric", metric
    )["search"]
    assert (search["metric"], search["best"]["gamma"]) == (metric.replace("_", " "), 0.1)


def test_named_options_are_not_searched(store):
    trials = train(rings(), store, "--tune", "--kernel", "linear", "--C", "3,5")["search"]["trials"]
    assert {(trial["values"]["kernel"], trial["values"]["C"]) for trial in trials} == {("linear", 3), ("linear", 5)}
    assert len({trial["values"]["scale"] for trial in trials}) == 3


def test_the_search_never_sees_the_test_rows(store, tmp_path):
    tests = [write(tmp_path / f"{at}.csv", rings(50).assign(y=bool(at)).to_csv(index=False)) for at in (0, 1)]
    first, second = (
        train(rings(), store, "--algorithm", "perceptron", "--tune", "--force", "--fresh", "--test", test)
        for test in tests
    )
    assert (first["search"], first["model"]) == (second["search"], second["model"])
    assert first["test_accuracy"] == pytest.approx(1 - second["test_accuracy"])


def test_tiny_classes_and_tiny_files(store):
    frame = rings().assign(y=lambda frame: ["one", "two", "two", *frame["y"][3:].astype(str)])
    assert len(train(frame, store, search=True)["model"]["classes"]) == 4
    for rows in (2, 3, 5, 9):
        small = pd.DataFrame({"a": np.arange(rows) / 7, "y": ["no", "yes", *["yes", "no"] * 4][:rows]})
        assert train(small, store, name=f"m{rows}", search=True)["model"].get("calibrated", False) == (rows > 2)


def test_a_dask_cluster_finds_the_same(store, tmp_path):
    from distributed import Client

    dask, address = Path(sys.executable).with_name("dask"), f"tcp://127.0.0.1:{free_port()}"
    local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]
    scheduler = [dask, "scheduler", *local, "--port", address.rpartition(":")[2]]
    workers = [dask, "worker", address, *local, "--nworkers", 2, "--nthreads", 1]
    with process(scheduler, tmp_path / "scheduler.log"), process(workers, tmp_path / "workers.log"):
        eventually(lambda: (tmp_path / "workers.log").read_text().count("Registered to") == 2, 60)
        remote = train(rings(), store, "--tune", "--scheduler", address)
        with Client(address) as client:
            solved_there = client.run(lambda: "marginserve.training.search.folds" in __import__("sys").modules)
    assert list(solved_there.values()) == [True, True]
    there, here = remote["search"]["trials"], train(rings(), store, "--tune", name="here")["search"]["trials"]
    assert [trial["values"] for trial in there] == [trial["values"] for trial in here]
    assert [trial["score"] for trial in there] == pytest.approx([trial["score"] for trial in here], abs=1e-3)


def test_a_dask_scheduler_with_no_workers(store, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(cluster, "WAIT_SECONDS", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True) as empty:
        assert "has no workers" in train(rings(), store, "--tune", "--scheduler", empty.scheduler_address, code=1)


def test_the_flags_that_fit_a_model_again_keep_a_value_of_zero(store):
    first = train(rings(), store, "--kernel", "poly", "--degree", 2, "--coef0", 0)
    assert train(rings(), store, *first["flags"].split(), name="again")["model"] == first["model"]
