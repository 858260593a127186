import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from marginserve.data.arrays import from_arrays
from marginserve.options import Options
from marginserve.training.search import cluster
from marginserve.training.search.race import search
from marginserve.training.splits import hold_out, make_folds
from tests.support import blobs, eventually, free_port, process, train, write


def rings(rows=300):
    X, _ = blobs(rows, 2)
    return pd.DataFrame({"a": X[:, 0], "b": 100 * X[:, 1], "y": np.hypot(*X.T) > 1.2})


def test_the_split_is_stratified_seeded_and_steady_as_rows_are_added():
    y = np.repeat([0, 1, 2], [800, 199, 1])
    dataset = from_arrays(np.zeros((1000, 1)), y)
    training, test = hold_out(dataset, 0.2, 0)
    assert np.bincount(y[test], minlength=3).tolist() == [160, 40, 0]
    assert sorted([*training, *test]) == list(range(1000))
    assert not np.array_equal(hold_out(dataset, 0.2, 1)[1], test)
    later = hold_out(from_arrays(np.zeros((1100, 1)), np.r_[y, [0] * 100]), 0.2, 0)[1]
    assert np.isin(test, later).mean() > 0.9


def test_scores_are_those_of_a_pipeline_fitted_in_each_fold():
    X, y = blobs(150, 4, noise=1.5)
    X[:, 0] *= 1000
    dataset = from_arrays(X, y).ready_to_train(None)
    found = search(dataset, Options(kernel="rbf", gamma=0.2), {"C": [1.0, 2.0, 4.0]})
    assert [trial.folds for trial in found.trials] == [5, 5, 5]
    for trial in found.trials:
        pipeline = make_pipeline(StandardScaler(), SVC(gamma=0.2, **trial.values))
        assert trial.score == pytest.approx(
            np.mean(cross_val_predict(pipeline, X, y, cv=make_folds(dataset, 5, 0)) == y)
        )


def test_tune_finds_the_kernel_and_drops_bad_candidates_early(store):
    manifest = train(rings(), store, "--tune")
    assert manifest["model"]["kernel"] == "rbf"
    assert manifest["test_accuracy"] > 0.9
    assert all(trial["folds"] < 5 for trial in manifest["search"]["trials"] if trial["values"]["kernel"] == "linear")
    assert "cross-validation" in (store / "m" / "1" / "report.html").read_text()


def test_named_options_are_not_searched(store):
    trials = train(rings(), store, "--tune", "--kernel", "linear", "--C", "3,5")["search"]["trials"]
    assert [trial["values"] for trial in trials] == [{"kernel": "linear", "C": 3}, {"kernel": "linear", "C": 5}]


def test_the_search_never_sees_the_test_rows(store, tmp_path):
    tests = [write(tmp_path / f"{at}.csv", rings(50).assign(y=bool(at)).to_csv(index=False)) for at in (0, 1)]
    first, second = (
        train(rings(), store, "--algorithm", "perceptron", "--tune", "--force", "--test", test) for test in tests
    )
    assert (first["search"], first["model"]) == (second["search"], second["model"])
    assert first["test_accuracy"] == pytest.approx(1 - second["test_accuracy"])


def test_tiny_classes_are_tuned_on_balanced_accuracy(store):
    frame = rings().assign(y=lambda frame: ["one", "two", "two", *frame["y"][3:].astype(str)])
    manifest = train(frame, store, "--tune")
    assert manifest["search"]["metric"] == "balanced accuracy"
    assert len(manifest["model"]["classes"]) == 4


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
            solved_there = client.run(lambda: "marginserve.training.search.race" in __import__("sys").modules)
    assert list(solved_there.values()) == [True, True]
    assert json.dumps(remote["search"]) == json.dumps(train(rings(), store, "--tune")["search"])


def test_a_dask_scheduler_with_no_workers(store, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(cluster, "WAIT_SECONDS", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True) as empty:
        assert "has no workers" in train(rings(), store, "--tune", "--scheduler", empty.scheduler_address, code=1)
