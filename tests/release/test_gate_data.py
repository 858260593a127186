"""The gate against exports that went wrong, and against the ordinary changes that it must let through."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import marginserve
from tests.support import blobs, command, write
from tests.texts import TOPICS, tickets


def accounts(rows=800, seed=0, weights=(1.0, 1.0, 0.0), offset=-0.5):
    """`refunds` is mostly 0, with a heavy tail. The label is noisy."""
    random = np.random.default_rng(seed)
    X, plan = random.normal(size=(rows, 3)), random.choice(["basic", "plus", "pro"], rows)
    leaning = X @ weights + 1.5 * ((plan == "pro") - 0.2) + offset + 0.7 * random.normal(size=rows)
    columns = {"charges": 70 + 15 * X[:, 0], "balance": X[:, 1], "calls": np.exp(X[:, 2]), "plan": plan}
    refunds = random.lognormal(size=rows) * (random.random(rows) < 0.12)
    return pd.DataFrame(columns | {"refunds": refunds, "churn": np.where(leaning > 0, "yes", "no")})


def reasons(data, store, **options):
    return " ".join(marginserve.train(data, name="m", store=store, **({"kernel": "linear"} | options)).held_back)


def shuffled(frame, label="churn", share=1.0):
    random = np.random.default_rng(0)
    return frame.assign(
        **{label: frame[label].mask(random.random(len(frame)) < share, random.permutation(frame[label]))}
    )


def forget_summaries(store):
    """Leaves the manifest with what release 0.1.0 wrote in it."""
    file = store / "m" / "1" / "manifest.json"
    manifest = json.loads(file.read_text())
    write(file, json.dumps({key: manifest[key] for key in manifest.keys() - {"scorecard", "doubt_left", "fixed"}}))


@pytest.fixture(scope="module")
def first_weeks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    for name, test_fraction in {"tested": 0.2, "untested": 0, "old": 0.2}.items():
        assert not reasons(accounts(), folder / name, test_fraction=test_fraction)
    forget_summaries(folder / "old")
    return folder


@pytest.fixture
def live(request, first_weeks, store):
    return shutil.copytree(first_weeks / getattr(request, "param", "tested"), store)


against_any_live_version = pytest.mark.parametrize("live", ["tested", "untested", "old"], indirect=True)


def changed(**columns):
    return lambda frame: frame.assign(**columns)


BROKEN = {
    "far fewer rows to train on: 6 against the live": lambda frame: frame.groupby("churn").head(4),
    "far fewer rows to train on: 160 against the live": lambda frame: frame[:200],
    "far fewer rows of 'no'": lambda frame: frame[(frame["churn"] == "yes") | (frame.index % 7 == 0)],
    "'charges' has gone constant: it is always 0, and ran from": changed(charges=0.0),
    "'balance' has changed: it runs from": changed(balance=lambda frame: frame["balance"] * (frame.index < 200)),
    "'plan' has gone constant": changed(plan="pro"),
    "'charges' has changed: it runs from 3": changed(charges=lambda frame: frame["charges"] * 100),
    "'charges' has changed: it runs from 1": changed(charges=lambda frame: frame["charges"] / 2.54),
    "'charges' has changed: it": changed(charges=lambda frame: frame["charges"] + 273),
    "'balance' has changed: it": changed(balance=lambda frame: frame["balance"] * 100),
    "'balance' has changed:": changed(balance=lambda frame: frame["balance"] / 100),
    "meaning of 'balance' seems": changed(balance=lambda frame: -frame["balance"]),
    "'balance' is a gap or a value never seen in 100% of the rows, against the live 0%": changed(balance=np.nan),
    "'plan' is a gap or a value never seen": changed(plan=lambda frame: "code " + frame["plan"]),
    "meaning of 'plan' seems": lambda frame: frame.replace({"basic": "plus", "plus": "pro", "pro": "basic"}),
    "labels are swapped": changed(churn=lambda frame: np.where(frame["churn"] == "yes", "no", "yes")),
    "labels belong to their rows": shuffled,
    "The live model too falls to": lambda frame: shuffled(frame, share=0.6),
    "'charges' suddenly gives the label away": changed(
        charges=lambda frame: frame["charges"] * (frame["churn"] == "no")
    ),
    "'plan' suddenly gives the label away": changed(
        plan=lambda frame: frame["plan"].mask(frame["churn"] == "yes", "x")
    ),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_broken_data_is_held_with_its_cause(live, reason):
    assert reason in reasons(BROKEN[reason](accounts(seed=1)), live)


@pytest.mark.parametrize("live", ["untested", "old"], indirect=True)
@pytest.mark.parametrize("reason", [reason for reason in BROKEN if "label" in reason or "falls" in reason])
def test_broken_labels_are_held_whatever_the_live_version_recorded(live, reason):
    assert reason in reasons(BROKEN[reason](accounts(seed=1)), live)


HEALTHY = {
    "the same rows": accounts,
    "half as many rows": lambda: accounts(400, 1),
    "a growing file": lambda: pd.concat([accounts(), accounts(100, 1)]),
    "another feature matters": lambda: accounts(seed=1, weights=(1.0, 0.0, 1.0)),
    "the classes' shares move": lambda: accounts(seed=1, offset=0.3),
    "prices rise a little": lambda: accounts(seed=1).assign(charges=lambda frame: 1.05 * frame["charges"]),
    "only dear accounts come, and churn more": lambda: accounts(3000, 1).query("charges > 80"),
    "an idle column changes its unit": lambda: accounts(seed=1).assign(calls=lambda frame: frame["calls"] * 100),
    "an idle column is zeroed": lambda: accounts(seed=1).assign(refunds=0.0),
    "a common value moves": lambda: accounts(seed=1).assign(refunds=lambda frame: frame["refunds"] + 0.5),
    "a new category": lambda: pd.concat([accounts(600, 1), accounts(200, 2).assign(plan="team")]),
    "some gaps": lambda: pd.concat([accounts(650, 1), accounts(150, 2).assign(calls=np.nan)]),
}


@pytest.mark.parametrize("change", HEALTHY)
def test_ordinary_change_goes_live(live, change):
    assert reasons(HEALTHY[change](), live) == ""


@against_any_live_version
@pytest.mark.parametrize("test_fraction", [0, 0.2])
@pytest.mark.parametrize("seed", [0, 1], ids=["the same rows", "fresh rows"])
def test_a_memorising_model_is_held_though_no_row_may_be_fair(live, seed, test_fraction):
    assert "clearly worse" in reasons(accounts(seed=seed), live, kernel="rbf", gamma=1000, test_fraction=test_fraction)
    assert reasons(accounts(seed=seed), live, test_fraction=test_fraction) == ""


def test_swapped_columns_are_both_named(live):
    found = reasons(accounts(seed=1).rename(columns={"charges": "balance", "balance": "charges"}), live)
    assert "'charges' has changed" in found and "'balance' has changed" in found and "falls behind" in found


def test_a_growing_file_whose_new_rows_have_another_unit(live):
    later = accounts(seed=1).assign(charges=lambda frame: frame["charges"] / 2.54)
    assert "'charges' has changed" in reasons(pd.concat([accounts(), later]), live)


def test_a_column_of_mostly_zeros_that_matters(store):
    def week(seed):
        frame = accounts(3000, seed)
        frame["refunds"] *= frame.index % 2
        return frame.assign(churn=frame["churn"].mask(frame["refunds"] > 0.3, "yes"))

    reasons(week(0), store, scale="ramps")
    assert "'refunds' has changed" in reasons(week(1).assign(refunds=lambda frame: frame["refunds"] / 100), store)


def test_columns_that_matter_only_together(store):
    def week(seed, unit=1):
        random = np.random.default_rng(seed)
        cause = random.normal(size=(1000, 1))
        readings = unit * (50 + 10 * cause + 10 * random.normal(size=(1000, 100)))
        return pd.DataFrame(readings).add_prefix("x").assign(y=cause[:, 0] + random.normal(size=1000) > 0)

    reasons(week(0), store, C=0.001)
    assert "more columns have changed too" in reasons(week(1, 1 / 2.54), store, C=0.001)
    assert reasons(week(1), store, C=0.001) == ""


def test_a_rare_class_with_extreme_values_is_no_change_of_unit(store):
    def week(seed):
        random = np.random.default_rng(seed)
        is_fraud = random.random(40_000) < 0.003
        amount = random.lognormal(3 + 4 * is_fraud)
        return pd.DataFrame({"amount": amount, "hour": random.normal(size=40_000), "fraud": is_fraud})

    options = {"scale": "ranks", "loss": "squared"}
    assert [reasons(week(seed), store, **options) for seed in range(3)] == [""] * 3
    assert "'amount' has changed" in reasons(
        week(3).assign(amount=lambda frame: frame["amount"] * 100), store, **options
    )


def test_idle_columns_that_roll_on_never_hold_a_version(store):
    for week in range(6):
        random = np.random.default_rng(week + 100)
        rolling = {
            "app": [f"v{week + each}" for each in random.integers(0, 2, 1500)],
            "campaign": [f"W{week}-{each}" for each in random.integers(0, 8, 1500)],
            "week": 2 * week + random.integers(0, 2, 1500),
            "rate": 3 + 0.25 * week + 0.02 * random.normal(size=1500),
        }
        assert reasons(accounts(1500, week).assign(**rolling), store, label="churn") == ""


def test_a_goal_for_the_threshold_is_not_held_for_where_its_cut_falls(store):
    reasons(accounts(), store, threshold="recall=0.95")
    assert [reasons(accounts(seed=seed), store) for seed in range(1, 9)] == [""] * 8


def test_a_held_or_forced_version_names_the_live_one_and_the_reasons(live):
    week = accounts(seed=1).assign(charges=0.0)
    held, forced = (marginserve.train(week, name="m", store=live, C=1, force=force) for force in (False, True))
    assert forced.is_live and (forced.held_back, forced.manifest.overridden) == ([], held.held_back)
    assert "forced past the gate" in forced.verdict
    assert "forced past the gate. 'charges'" in command("models", "show", "m", "--store", live).stdout
    command("models", "activate", "m", 2, "--store", live)
    assert "made live anyway. 'charges'" in command("models", "show", "m", "--store", live).stdout
    for done, banner in ((held, "Not made live. "), (forced, "Forced past the gate. ")):
        page = done.report_path.read_text()
        assert f"{banner}&#39;charges&#39; has gone constant" in page and 'href="../1/report.html"' in page


def test_a_tiny_test_hides_no_drop(live):
    assert "clearly worse" in reasons(accounts(seed=1), live, class_weight={"yes": 3000}, test_fraction=0.005)


def test_a_live_version_that_kept_no_figure_is_still_defended(store):
    reasons(accounts(), store, test_fraction=0)
    forget_summaries(store)
    assert "may have trained on" in reasons(accounts(), store, kernel="rbf", gamma=1000)
    assert "no skill" in reasons(shuffled(accounts(seed=1)), store)
    assert reasons(accounts(), store) == ""


def test_good_data_replaces_a_live_version_that_learned_noise(store):
    reasons(shuffled(accounts()), store)
    assert reasons(accounts(seed=1), store) == ""


def test_a_column_that_always_told_the_label_is_no_leak_when_the_model_improves(store):
    first, second = (accounts(seed=seed, weights=(30.0, 0, 0)) for seed in (0, 1))
    reasons(first, store, kernel="rbf", gamma=1000)
    assert reasons(second, store) == ""


def test_rare_categories_and_a_rare_flag_may_change(store):
    def week(seed, share):
        random = np.random.default_rng(seed)
        return accounts(seed=seed).assign(
            street=random.integers(0, 2000, 800), offer=1 * (np.arange(800) < 800 * share)
        )

    reasons(week(0, 0.007), store, label="churn", categorical="street")
    assert reasons(week(1, 0.2), store, label="churn") == ""


@pytest.mark.parametrize("rows", [2, 3, 9, 40])
def test_the_same_rows_and_options_go_live_however_few(store, rows):
    frame = accounts(rows)[["balance"]].assign(churn=["yes"] + ["no"] * (rows - 1))
    assert [reasons(frame, store) for _ in range(2)] == ["", ""]


def test_one_rare_row_that_ranks_low_is_no_swap(store):
    def week(seed, value):
        frame = accounts(120, seed)[["balance"]].assign(churn="no")
        return pd.concat([frame, pd.DataFrame({"balance": [value], "churn": ["yes"]})])

    reasons(week(0, 4.0), store)
    assert reasons(week(1, -1.0), store) == ""


def test_copies_of_rows_are_no_leak(live):
    assert "gives the label away" not in reasons(pd.concat([accounts(300, 1)] * 8), live)


def test_two_of_several_classes_swapped(store):
    first, second = (pd.DataFrame(X).add_prefix("x").assign(y=y) for X, y in (blobs(600, 5, 4, 0.3, s) for s in (0, 1)))
    reasons(first, store)
    assert "labels are swapped" in reasons(second.replace({"y": {0: 1, 1: 0}}), store)
    assert "labels are swapped" in reasons(second.assign(y=(second["y"] + 1) % 4), store)
    assert reasons(second, store) == ""


def test_texts(store):
    def week(seed):
        return shuffled(tickets(400, seed), "topic", 0.2)

    reasons(week(0), store)
    assert "'text' has changed" in reasons(week(1).assign(text=lambda frame: frame["text"].str[::-1]), store)
    stamps = {topic: f" {words[0]} {words[1]} {words[0]}" for topic, words in TOPICS.items()}
    leaky = week(1).assign(text=lambda frame: frame["text"] + frame["topic"].map(stamps))
    assert "'text' suddenly gives the label away" in reasons(leaky, store)
    assert reasons(week(1), store) == ""


def test_sparse_rows(store, tmp_path):
    def week(seed, change=lambda X, y: (X, y)):
        dump_svmlight_file(*change(*blobs(600, 8, noise=2, seed=seed)), str(tmp_path / "rows"), zero_based=False)
        return tmp_path / "rows"

    reasons(week(0), store)
    assert "labels are swapped" in reasons(week(1, lambda X, y: (X, 1 - y)), store)
    assert "'9' suddenly gives the label away" in reasons(week(1, lambda X, y: (np.column_stack([X, y]), y)), store)
    assert reasons(week(1), store) == ""
