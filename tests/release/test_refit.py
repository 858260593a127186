"""The search tests its winner, and then publishes a fit on every row."""

import shlex

import numpy as np
import pandas as pd
import pytest

import marginserve
from marginserve.store.versions import Store
from tests.support import blobs, command, customers, train, write


def table(rows=500, seed=0, classes=2):
    X, y = blobs(rows, 5, classes, noise=1.5, seed=seed)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def scores(store, name, rows):
    return marginserve.load(name, store=store).predict(rows).score


@pytest.mark.parametrize("flags", [(), ("--algorithm", "perceptron")])
def test_the_search_publishes_a_fit_on_all_rows_and_its_flags_make_that_again(store, flags):
    refitted = train(table(), store, *flags, search=True)
    tested = train(table(), store, *flags, "--no-refit", name="tested", search=True)
    assert (refitted["data"]["fitted_rows"], tested["data"]["fitted_rows"]) == (500, 400)
    assert refitted["test"] == tested["test"] and refitted["flags"] == f"{tested['flags']} --refit"
    train(table(), store, *shlex.split(refitted["flags"]), name="pasted", search=True)
    train(table(), store, *shlex.split(tested["flags"]), "--test-fraction", 0, name="whole", search=True)
    found = {name: scores(store, name, table(seed=1)) for name in ("m", "tested", "pasted", "whole")}
    assert found["m"] == pytest.approx(found["pasted"]) and found["m"] == pytest.approx(found["whole"])
    assert found["m"] != pytest.approx(found["tested"], abs=1e-3)


def test_only_the_search_with_no_test_file_refits_unasked(store, tmp_path):
    test = write(tmp_path / "test.csv", table(100, 1).to_csv(index=False))
    cases = {(): 400, ("--C", "1,10"): 400, ("--tune",): 500, ("--refit",): 500, ("--tune", "--test", test): 500}
    cases[("--refit", "--test", test)] = 600
    for at, (flags, rows) in enumerate(cases.items()):
        assert train(table(), store, *flags, name=f"m{at}")["data"]["fitted_rows"] == rows


def test_a_refit_with_a_test_file_learns_the_categories_that_only_it_has(store):
    first, second = customers().drop(columns="id"), customers(seed=1).drop(columns="id").replace("pro", "gold")
    options = {"store": store, "C": 1}
    refitted = marginserve.train(first, name="m", test=second, refit=True, **options).model
    whole = marginserve.train(pd.concat([first, second]), name="whole", test_fraction=0, **options).model
    assert refitted.predict(second).score == pytest.approx(whole.predict(second).score)
    assert list(refitted.predict(second[:1].assign(plan="tin")).warnings) == [0]


def test_both_reports_say_which_fit_their_figures_are_from(store):
    done = marginserve.train(table(), name="m", store=store, C=1, refit=True)
    for report in (" ".join(done.report.split()), done.report_path.read_text()):
        assert "fitted on all 500 rows" in report and "from a fit without the test rows" in report
    assert "Refit" not in marginserve.train(table(), name="plain", store=store, C=1).report


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options", [{"C": 1e-4}, {"kernel": "rbf", "gamma": 3, "C": 100}, {"algorithm": "perceptron", "epochs": 5}], ids=str
)
def test_rows_like_the_training_rows_show_no_score_drift(store, options, classes):
    marginserve.train(table(1000, classes=classes), name="m", store=store, refit=True, **options)
    stored, fresh = Store(store).load("m"), table(4000, 1, classes)

    def drift(rows):
        counts = stored.profile.counts.astype(float)
        counts[-1] = stored.profile.count_scores(stored.model.predict(rows).score)
        return stored.profile.drift(counts)[-1]

    assert drift(fresh) < 0.1 < drift(fresh * 3)


def test_the_gate_compares_the_tested_fits_row_by_row(store):
    train(table(2000), store, "--refit")
    (reason,) = train(table(2000), store, "--refit", "--class-weight", "1=6", code=1)["held_back"]
    assert "both on the same 400 of this version's test rows" in reason


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_refit_gets_no_credit_for_the_test_rows_that_it_memorised(store, is_lost):
    train(table(), store, "--kernel", "rbf", "--gamma", 3, "--C", 100, "--refit")
    if is_lost:
        write(store / "m" / "1" / "tested_model.joblib", b"lost")
    assert train(table(), store)["is_live"]


def test_the_refit_learns_from_the_latest_rows(store):
    frame = table(1000).assign(day=np.arange(1000), offer=np.where(np.arange(1000) < 900, "old", "new"))
    frame.loc[900:, "y"] = 1
    done = marginserve.train(frame, name="m", store=store, label="y", time="day")
    assert np.mean(done.model.predict(table(seed=1).assign(offer="new")).label == 1) > 0.8


@pytest.mark.parametrize(
    "name", ["Comments, if any", 'what the "customer" said  when\nasked ' + "at length " * 12 + "?"]
)
def test_the_flags_line_runs_whatever_a_text_column_is_called(store, name):
    frame = customers().drop(columns="id")
    frame.insert(0, name, "we might well " + frame["churn"] + " " + frame["plan"])
    train(frame, store, "--text", 1, search=True)
    report = command("models", "show", "m", "--store", store).stdout
    line = report.partition("\nFlags ")[2].partition("\nFit ")[0]
    assert "\n" not in line.replace("when\nasked", "")
    train(frame, store, *shlex.split(line), name="pasted", search=True)
    assert scores(store, "pasted", frame) == pytest.approx(scores(store, "m", frame))
