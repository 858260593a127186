import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

import marginserve
from marginserve.serving.models.registry import Registry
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
    assert "against the live" in train(flipped, store, "--test", test, code=1)["held_back"][1]


@pytest.mark.parametrize(
    ("change", "flags", "reason"),
    [
        (lambda frame: frame.drop(columns="age"), [], "drops the features 'age'"),
        (lambda frame: frame.assign(height=frame["age"] / 7), ["--fresh"], "new features 'height'"),
        (lambda frame: frame[frame.columns[::-1]], ["--fresh"], "another order"),
        (lambda frame: frame.replace("yes", "Y"), [], "the classes would gain 'Y' and lose 'yes'"),
        (lambda frame: frame, ["--positive", "no"], "change its sign"),
        (lambda frame: frame, ["--categorical", "age"], "was a number"),
        (lambda frame: frame.dropna(), ["--fresh"], "could be null"),
    ],
)
def test_what_would_break_callers_is_held_back_even_with_no_test_rows(store, change, flags, reason):
    train(customers(), store)
    manifest = train(change(customers()), store, "--label", "churn", "--test-fraction", 0, *flags, code=1)
    assert reason in manifest["held_back"][0]


def rare_cases(seed=0):
    """About one row in twenty is positive."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(3000, 3))
    return (
        pd.DataFrame(X).add_prefix("x").assign(y=np.where(X.sum(axis=1) + random.normal(size=3000) > 3.3, "yes", "no"))
    )


def test_a_gain_in_one_measure_excuses_no_loss_in_another(store):
    train(rare_cases(), store, "--class-weight", "balanced")
    (reason,) = train(rare_cases(), store, "--C", 1e-5, "--forget", "class-weight", code=1)["held_back"]
    assert "balanced accuracy 50.0% against the live" in reason
    (reason,) = train(rare_cases(), store, "--class-weight", "yes=3000", code=1)["held_back"]
    assert "clearly worse: accuracy" in reason


def test_a_named_measure_does_not_excuse_having_no_skill(store):
    train(rare_cases(), store, "--class-weight", "balanced")
    flags = ("--C", 1e-5, "--metric", "accuracy", "--forget", "class-weight")
    assert "no skill" in train(rare_cases(), store, *flags, code=1)["held_back"][0]


def test_a_trade_is_held_once_with_the_command_that_accepts_it(store):
    marginserve.train(rare_cases(), name="m", store=store, loss="squared")
    done = marginserve.train(rare_cases(), name="m", store=store, loss="squared", class_weight="balanced")
    assert not done.is_live
    command(*shlex.split(done.verdict.rpartition("anyway: marginserve")[2]))
    assert marginserve.train(rare_cases(1), name="m", store=store, loss="squared", class_weight="balanced").is_live


@pytest.mark.parametrize(
    "flags", [("--metric", "balanced_accuracy"), ("--metric", "auc"), ("--require", "recall>=0.7")]
)
def test_named_measures_decide(store, flags):
    train(rare_cases(), store, "--loss", "squared")
    assert train(rare_cases(), store, "--class-weight", "balanced", *flags)["is_live"]


def test_a_low_floor_does_not_let_its_own_measure_fall(store):
    train(rare_cases(), store, "--loss", "squared")
    manifest = train(rare_cases(), store, "--class-weight", "balanced", "--require", "accuracy>=0.5", code=1)
    assert "clearly worse: accuracy" in manifest["held_back"][0]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_floor_is_met_by_the_figure_that_scikit_learn_gives(store, classes):
    rows, test = (
        pd.DataFrame(X).add_prefix("x").assign(y=y) for X, y in (blobs(300, 4, classes, 1, s) for s in (0, 1))
    )
    options = {"name": "m", "store": store, "test": test, "kernel": "linear", "activate": False}
    model = marginserve.train(rows, **options).model
    how = {"pos_label": model.classes[0]} if classes == 2 else {"average": "macro"}
    for measure, score in {"recall": recall_score, "precision": precision_score, "f1": f1_score}.items():
        value = score(test["y"], model.predict(test).label, **how)
        done = marginserve.train(rows, require=[f"{measure}>={value}", f"{measure} >= {value + 1e-4}"], **options)
        (reason,) = done.held_back
        assert f">={value + 1e-4}" in reason and f"{value:.1%} on 300 test rows" in reason


@pytest.mark.parametrize("flags", [(), ("--test-fraction", 0)])
def test_a_floor_holds_the_first_version_too(store, flags):
    manifest = train(customers(), store, "--require", "auc>=0.8,accuracy>=0.999,log_loss<=0.001", *flags, code=1)
    assert [reason.split()[3] for reason in manifest["held_back"]] == ["accuracy>=0.999:", "log_loss<=0.001:"]
    assert (Store(store).versions("m"), Store(store).state("m").live) == ([1], None)
    assert train(customers(), store, "--require", "auc>=0.8,log_loss<=0.5", *flags)["is_live"]
    assert "the live version had" in train(customers(), store, "--require", "auc>=1", *flags, code=1)["held_back"][0]


def test_a_model_with_no_live_version_does_not_disturb_the_service(store):
    train(customers(), store, "--no-activate")
    registry = Registry(Store(store), None, print)
    registry.refresh()
    with pytest.raises(marginserve.MarginserveError, match="models activate"):
        registry.require_ready()
    train(customers(), store, name="other")
    registry.refresh()
    assert registry.find("other", None).version == 1
    with pytest.raises(marginserve.MarginserveError, match="no live version"):
        registry.find("m", None)


def test_a_floor_that_cannot_be_checked_is_not_met(store):
    frame = pd.DataFrame({"x": [0.5, 1.5], "y": ["a", "b"]})
    assert "cannot be checked" in train(frame, store, "--require", "recall>=0.5", code=1)["held_back"][0]


@pytest.mark.parametrize("bound", ["recall", "recall>=80", "recal>=0.8", "auc<=0.9", "log_loss>=0.3", "auc>=nan", ""])
def test_a_floor_that_makes_no_sense_is_refused(store, bound):
    assert "require must be" in train(customers(), store, "--require", bound, code=2)


def test_a_version_can_be_saved_for_a_shadow_without_going_live(store):
    train(customers(), store)
    manifest = train(customers(seed=1), store, "--no-activate")
    assert (manifest["is_live"], manifest["held_back"], Store(store).state("m").live) == (False, [], 1)
    assert "shadows 0.2% of" in command("models", "shadow", "m", 2, "--share", 0.002, "--store", store).stdout
    assert train(customers(), store, "--no-activate", "--C", 1e-6, code=1)["held_back"]
    done = marginserve.train(customers(), name="m", store=store, C=1, activate=False, force=True)
    assert (done.is_live, Store(store).state("m").live) == (False, 1) and "models activate m 4" in done.verdict


def test_recipes_take_floors_and_need_not_go_live(store):
    def refresh(seed, lines, *flags, code=0):
        write(store / "rows.csv", customers(seed=seed).to_csv(index=False))
        write(store / "recipes.toml", f'[m]\ndata = "rows.csv"\nC = 1\n{lines}')
        result = json.loads(command("train", "--store", store, "--name", "m", "--json", *flags, code=code).stdout)
        return result["version"], result["unchanged"], Store(store).state("m").live

    store.mkdir()
    assert refresh(0, 'require = ["accuracy>=1"]', code=1) == (1, False, None)
    assert refresh(0, 'require = "accuracy>=0.8"') == (2, False, 2)
    assert refresh(1, "", "--no-activate") == (3, False, 2)
    assert refresh(1, "") == (3, True, 2)
    assert refresh(2, "activate = false") == (4, False, 2)
    assert refresh(3, "activate = false", "--activate") == (5, False, 5)
