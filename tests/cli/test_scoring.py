import json

import numpy as np
import pytest

import marginserve
from tests.support import IRIS, command, customers, predict, records, train, write


def test_python_the_command_line_and_http_agree(zoo, server, tmp_path):
    frame = customers(50, seed=3)
    frame.loc[0, "plan"] = "gold"
    expected = marginserve.load("churn", store=zoo).predict(frame)
    lines = predict(write(tmp_path / "a.csv", frame.to_csv(index=False)), zoo, name="churn")
    replies = server.predict(model="churn", instances=records(frame)).json()["predictions"]
    for rows in (lines, replies):
        assert [row["label"] for row in rows] == expected.label.tolist()
        for field in ("sign", "score", "distance_to_boundary", "distance_to_margin"):
            assert [float(row[field]) for row in rows] == pytest.approx(getattr(expected, field), abs=1e-9)
        assert [bool(row.get("warnings")) for row in rows] == [True] + [False] * 49


def test_many_classes_have_a_runner_up_and_evaluate_counts_them(zoo):
    rows = predict(IRIS, zoo, "--id", "species", name="flowers")
    assert list(rows[0]) == [
        "species",
        "label",
        "score",
        "distance_to_boundary",
        "distance_to_margin",
        "runner_up",
        "warnings",
        "probability",
    ]
    result = json.loads(command("evaluate", "flowers", IRIS, "--store", zoo, "--json").stdout)
    assert result["accuracy"] == np.mean([row["label"] == row["species"] for row in rows])
    assert "on 100 rows" in command("evaluate", "iris-svm", IRIS, "--store", zoo).stdout


def test_no_cell_runs_as_a_formula(store, tmp_path):
    frame = customers().replace({"yes": "=1+1", "no": "@x"}).rename(columns={"id": "=id"})
    train(frame, store)
    file = write(tmp_path / "a.csv", frame[:4].assign(**{"=id": ["+cmd", "-5", "007", "-a"]}).to_csv(index=False))
    rows = predict(file, store, "--id", "=id")
    assert [row["'=id"] for row in rows] == ["'+cmd", "-5", "007", "'-a"]
    assert {row["label"] for row in rows} <= {"'=1+1", "'@x"}


def test_a_gap_that_training_never_had_is_named(zoo, tmp_path):
    file = write(tmp_path / "a.csv", "petal_length,sepal_width\n1,2\n3,\n")
    assert (
        "On line 3, 'sepal_width' has no value" in command("predict", "iris-svm", file, "--store", zoo, code=1).stderr
    )
