import json
import os
import pty
import signal
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import MARGINSERVE, ROOT, blobs, command, customers, train, write


def test_an_empty_folder_gets_the_iris_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    perceptron, svm = json.loads(command("train", "--json").stdout)["models"]
    assert (perceptron["name"], svm["name"]) == ("iris-perceptron", "iris-svm")
    assert [trial["values"]["learning_rate"] for trial in perceptron["search"]["trials"]] == [0.003, 0.01, 0.03]
    assert (perceptron["search"]["best"]["learning_rate"], perceptron["test_accuracy"]) == (0.03, 0.9)
    assert (svm["data"]["train_rows"], svm["data"]["test_rows"], svm["model"]["positive_class"]) == (
        80,
        20,
        "versicolor",
    )
    assert (tmp_path / "models" / "iris-svm" / "1" / "manifest.json").exists()
    assert command("train", "--if-empty", "--force").stdout == ""


def test_recipes_skip_what_is_unchanged_and_outlive_a_failure(store):
    store.mkdir()
    data = write(store / "rows.csv", customers().to_csv(index=False))
    good = '[good]\ndata = "rows.csv"\nclass-weight = {yes = 2}\nC = [1, 10]\nignore = ["plan"]\nheader = true\n'
    write(store / "recipes.toml", f'[lost]\ndata = "no.csv"\n[typo]\ndata = "rows.csv"\nkernal = "rbf"\n{good}')

    def versions(*flags):
        result = command("train", "--store", store, "--json", *flags, code=1)
        assert "No such file" in result.stderr and "Did you mean kernel?" in result.stderr
        return [each.get("version") for each in json.loads(result.stdout)["models"]]

    assert versions() == versions() == [None, None, 1]
    write(data, customers(310).to_csv(index=False))
    assert versions() == [None, None, 2]
    command("models", "rollback", "good", "--store", store)
    assert versions() == [None, None, 2]
    write(store / "recipes.toml", (store / "recipes.toml").read_text() + "seed = 1\n")
    assert versions() == [None, None, 3]
    assert versions("--force") == [None, None, 4]
    write(store / "good" / "4" / "model.joblib", "damaged")
    assert versions() == [None, None, 5]
    same = train(data, store, "--class-weight", "yes=2", "--C", "1,10", "--ignore", "plan", "--header", "--seed", 1)
    assert (
        same["options"] == json.loads(command("train", "--store", store, "--name", "good", "--json").stdout)["options"]
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["--C", "-1"],
        ["--C", "nan"],
        ["--kernel", "cubic"],
        ["--name", "../up"],
        ["--test-fraction", 1],
        ["--class-weight", "x"],
        ["--epochs", 0],
        ["--multiclass", "rest", "--kernel", "linear,rbf"],
        ["--numeric", "age", "--categorical", "age"],
        ["--algorithm", "perceptron", "--kernel", "rbf"],
        ["--test", "a", "--test-fraction", 0.1],
    ],
    ids=str,
)
def test_a_wrong_call_exits_with_2(store, flags):
    assert "Error: " in train(customers(), store, *flags, code=2)
    assert not store.exists()


def test_a_refused_model_is_not_saved(store):
    assert "Use a soft margin" in train(customers(), store, "--C", "inf", code=1)
    assert not store.exists()


def test_a_hard_margin_is_recorded_as_json(store):
    manifest = train("example:iris", store, "--C", "inf", "--classes", "setosa,virginica")
    assert (manifest["options"]["C"], manifest["test_accuracy"]) == ("inf", 1)


def test_a_long_fit_shows_progress_and_ends_on_interrupt(store, tmp_path):
    X, y = blobs(60_000, 20, noise=5)
    file = write(tmp_path / "long.csv", pd.DataFrame(X.round(3)).add_prefix("x").assign(y=y).to_csv(index=False))
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [MARGINSERVE, "train", file, "--kernel", "rbf", "--C", "1e4", "--store", store], stderr=terminal
    ) as fit:
        os.close(terminal)
        shown = b""
        while shown.count(b"KKT violation") < 2:
            shown += os.read(screen, 1000)
        fit.send_signal(signal.SIGINT)
        assert fit.wait(5) == 130
    os.close(screen)
    assert not store.exists()


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli.main", {"numpy", "flask"}),
        ("serving.http.server.launcher", {"numba", "polars", "scipy", "pandas", "sklearn"}),
    ],
)
def test_what_is_not_needed_is_not_imported(module, heavy):
    code = f"import sys, marginserve.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split())
