import numpy as np
import pandas as pd
import pytest

import marginserve
from marginserve.store.versions import Store
from tests.support import blobs, command, customers, train, write


def test_a_clearly_worse_model_is_saved_but_not_live(store):
    train(customers(), store)
    assert "clearly worse" in train(customers(), store, "--C", 1e-6, code=1)["held_back"][0]
    assert (Store(store).versions("m"), Store(store).state("m").live) == ([1, 2], 1)
    assert "held back" in command("models", "list", "--store", store).stdout
    train(customers(), store, "--C", 1e-6, "--force")
    assert Store(store).state("m").live == 3


def test_scrambled_labels_are_held_back(store):
    train(customers(), store)
    scrambled = customers(seed=1).assign(churn=customers(seed=2)["churn"])
    assert "clearly worse" in train(scrambled, store, code=1)["held_back"][0]


@pytest.mark.parametrize("seed", range(1, 6))
def test_fresh_rows_of_the_same_kind_go_live(store, seed):
    train(customers(), store)
    assert train(customers(seed=seed), store)["held_back"] == []


def test_a_live_model_gets_no_credit_for_rows_that_it_memorised(store):
    X, y = blobs(500, 6, noise=2)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    train(frame, store, "--kernel", "rbf", "--gamma", 3, "--C", 100)
    assert np.mean(marginserve.load("m", store=store).predict(frame).label == y) > 0.88
    manifest = train(frame.sample(frac=1, random_state=0), store)
    assert manifest["test_accuracy"] < 0.85
    assert manifest["held_back"] == []


def test_a_worse_model_is_caught_on_a_test_file(store, tmp_path):
    test = write(tmp_path / "test.csv", customers(seed=9).to_csv(index=False))
    train(customers(), store, "--test", test)
    flipped = customers().assign(churn=lambda frame: np.where(frame["churn"] == "yes", "no", "yes"))
    assert "against the live" in train(flipped, store, "--test", test, code=1)["held_back"][0]


@pytest.mark.parametrize(
    ("change", "flags", "reason"),
    [
        (lambda frame: frame.drop(columns="age"), [], "drops the features 'age'"),
        (lambda frame: frame.assign(height=frame["age"] / 7), ["--fresh"], "new features 'height'"),
        (lambda frame: frame[frame.columns[::-1]], ["--fresh"], "another order"),
        (lambda frame: frame.replace("yes", "Y"), [], "the classes were"),
        (lambda frame: frame, ["--positive", "no"], "change its sign"),
        (lambda frame: frame, ["--categorical", "age"], "was a number"),
        (lambda frame: frame.dropna(), ["--fresh"], "could be null"),
    ],
)
def test_what_would_break_callers_is_held_back_even_with_no_test_rows(store, change, flags, reason):
    train(customers(), store)
    manifest = train(change(customers()), store, "--label", "churn", "--test-fraction", 0, *flags, code=1)
    assert reason in manifest["held_back"][0]
