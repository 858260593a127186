import json

import pytest
from sklearn.datasets import dump_svmlight_file

import marginserve
from tests.support import blobs, command, predict, train, write

ROWS = "1 1:0.5 3:2\n+1 2:1 # a comment\n-1\n\n-1 qid:-1 4:1e0 1:-1 \r\n"


@pytest.mark.parametrize("zero_based", [False, True])
def test_reads_what_scikit_learn_writes(store, tmp_path, zero_based):
    X, y = blobs(columns=12)
    X *= abs(X) > 0.7
    dump_svmlight_file(X, y, str(file := tmp_path / "rows"), zero_based=zero_based, comment="made for a test")
    manifest = train(file, store, "--kernel", "rbf", "--test-fraction", 0)
    assert manifest["model"]["sparse"]["first_index"] == (0 if zero_based else 1)
    expected = marginserve.fit(X, y, kernel="rbf", scale="none").predict(X).score
    assert [float(row["score"]) for row in predict(file, store)] == pytest.approx(expected, abs=3e-3)
    X[:, [0, -1]] = 0  # Alone, this file would seem narrower, and to count from 1.
    dump_svmlight_file(X, y, str(file), zero_based=zero_based)
    expected = marginserve.load("m", store=store).predict(X).score
    assert [float(row["score"]) for row in predict(file, store)] == pytest.approx(expected)


def test_signs_comments_and_empty_rows(store, tmp_path):
    file = write(tmp_path / "rows", ROWS)
    manifest = train(file, store, "--test", file, "--C", 100)
    assert (manifest["model"]["classes"], manifest["data"]["train_rows"], manifest["test_accuracy"]) == ([1, -1], 4, 1)
    wider = command("evaluate", "m", write(file, "1 2:1 99:5\n"), "--store", store, "--json")
    assert json.loads(wider.stdout)["accuracy"] == 1
    assert "Ignored 1 values" in wider.stderr
    assert "counted from 1" in command("predict", "m", write(file, "1 0:1\n"), "--store", store, code=1).stderr


@pytest.mark.parametrize("line", ["1 2:x", "1 2", "1 -2:1", "1 2:nan", "1 99999999999:1", "1 2:1 2:3", "1,2 2:1"])
def test_a_bad_line_is_named(store, tmp_path, line):
    assert "Line 6" in train(write(tmp_path / "rows", ROWS + line), store, code=1)


def test_rows_with_several_labels_are_refused_even_if_all_have_them(store, tmp_path):
    assert "Line 1 has several labels" in train(write(tmp_path / "rows", "1,2 1:1\n2,3 2:1\n"), store, code=1)
