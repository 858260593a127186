"""Values that the data keeps apart stay apart, and each column gets the right kind."""

import numpy as np
import pandas as pd
import pytest

import marginserve
from marginserve.core.raw.number_text import parse_number
from tests.support import command, customers, predict, serving, train, write

NOISE = np.random.default_rng(0).normal(size=120).round(3)


def told_by(values):
    """The label is yes for the first of the values, and nothing else tells."""
    return pd.DataFrame(
        {
            "x": NOISE,
            "c": values * (120 // len(values)),
            "y": ["yes", *["no"] * (len(values) - 1)] * (120 // len(values)),
        }
    )


def notes(manifest):
    return " ".join(manifest["source"]["notes"])


@pytest.mark.parametrize(
    "values",
    [["NA", "EU", "EU", "APAC"], [None, "SPRING"], ["aa", "Aa", "AA"], ["Ltd", "Ltd."], [1, None], ["01", "1"]],
    ids=str,
)
def test_features_tell_these_apart(store, values):
    assert train(told_by(values), store)["test_accuracy"] == 1


def test_two_spellings_of_a_gap_are_noted_and_can_be_parted(store):
    frame = told_by(["NA", None, "EU"])
    assert "read '', 'NA' all as a gap. --literal" in notes(train(frame, store))
    assert train(frame, store, "--literal", "NA", name="parted")["test_accuracy"] == 1


def test_only_a_rare_slip_is_merged_and_with_a_note(store):
    frame = told_by(["Pro", "Basic"])
    frame.loc[[0, 2], "c"] = "pro"
    manifest = train(frame, store, "--test-fraction", 0)
    assert manifest["model"]["features"][1]["categories"] == ["Basic", "Pro"]
    assert "read 'pro' as 'Pro' in 2 rows" in notes(manifest)
    kept = train(frame, store, "--literal", "pro", "--test-fraction", 0, name="kept")
    assert kept["model"]["features"][1]["categories"] == ["Basic", "Pro", "pro"]


@pytest.mark.parametrize("classes", [["hId", "hid", "hod"], ["1.1", "1.10", "1.2"], ["1.1", "2", "2.0"]], ids=str)
def test_classes_that_are_nearly_the_same_stay_apart(store, classes):
    frame = pd.DataFrame({"x": NOISE / 10 + [0, 1, 2] * 40, "code": classes * 40})
    manifest = train(frame, store)
    assert (manifest["model"]["classes"], manifest["test_accuracy"]) == (classes, 1)
    one_class = write(store.parent / "a.csv", frame[1::3].to_csv(index=False))
    assert "accuracy 100.0% on 40 rows" in command("evaluate", "m", one_class, "--store", store).stdout


def test_a_class_that_reads_as_a_gap_is_named_with_the_flag_that_keeps_it(store):
    frame = pd.DataFrame({"x": NOISE / 10 + [0, 1, 2] * 40, "region": ["EU", "NA", "APAC"] * 40})
    assert "40 rows with no label, reading 'NA' as a gap. If that is a class, pass --literal 'NA'" in notes(
        train(frame, store)
    )
    assert train(frame, store, "--literal", "NA", name="kept")["model"]["classes"] == ["APAC", "EU", "NA"]
    assert "on 120 rows" in command("evaluate", "kept", store.parent / "m.csv", "--store", store).stdout


def test_versions_in_a_column_of_numbers_are_pointed_out(store):
    assert "'1.1', '1.10', which are one number. --categorical" in notes(train(told_by(["1.1", "1.10", "1.2"]), store))
    assert train(told_by(["1.1", "1.10", "1.2"]), store, "--categorical", "c", name="apart")["test_accuracy"] == 1


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("(2,444.25)", ".", -2444.25),
        ("($12)", ".", -12),
        ("$(12)", ".", -12),
        ("159.41-", ".", -159.41),
        ("1.234,5- ", ",", -1234.5),
        ("−1\u202f234,5 €", ",", -1234.5),
        ("12%", ".", 0.12),
        ("-$1e3", ".", -1000),
        *((text, ".", np.nan) for text in ("(-1)", "-1-", "(1", "1)", "1,23", ".", "-", "1e999", "1-2", "e5")),
    ],
)
def test_numbers_as_people_write_them(text, mark, value):
    assert parse_number(text, mark) == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize("pattern", ["({:,.2f})", "{:.2f}-"])
def test_debts_as_accounts_write_them(store, pattern):
    frame = customers().assign(income=lambda frame: (frame["income"] - 5000).round(2))
    written = frame.assign(income=frame["income"].map(lambda x: pattern.format(-x) if x < 0 else x))
    assert train(written, store)["model"] == train(frame, store, name="plain")["model"]


def test_codes_with_leading_zeros_are_categories(store):
    frame = told_by(["02134", "00501", "94105"])
    assert train(frame, store)["model"]["features"][1]["categories"] == ["00501", "02134", "94105"]
    assert train(frame, store, "--numeric", "c", name="amounts")["model"]["features"][1]["type"] == "number"
    with serving(store) as server:
        replies = server.predict(model="m", instances=[[0, code] for code in ("02134", 2134, 2134.0)]).json()[
            "predictions"
        ]
    assert replies == [replies[0]] * 3 and replies[0]["label"] == "yes"


def test_a_constant_is_left_out_but_a_row_by_position_may_still_have_it(store, tmp_path):
    frame = customers(120).drop(columns="id")
    frame.insert(1, "site", 0)
    frame.insert(3, "sample", [*range(1, 61)] * 2)
    manifest = train(frame, store)
    assert manifest["source"]["left_out"] == {"site": "the same in every row"}
    assert "'sample' mostly counts up" in notes(manifest)
    long, short = [30, 0, 2000, 5, "pro", True], [30, 2000, 5, "pro", True]
    model = marginserve.load("m", store=store)
    (score,) = model.predict([short]).score
    assert model.predict([long]).score == [score]
    assert float(predict(write(tmp_path / "a.csv", "30,0,2000,5,pro,True\n"), store)[0]["score"]) == pytest.approx(
        score
    )
    with serving(store) as server:
        assert [
            each["score"] for each in server.predict(instances=[long, short]).json()["predictions"]
        ] == pytest.approx([score] * 2)


def test_a_doubled_name_matters_only_if_it_is_used(store, tmp_path):
    file = write(tmp_path / "a.csv", customers().to_csv(index=False).replace("income", "age"))
    for at, flags in enumerate((["--ignore", "age"], ["--features", "plan,member"])):
        assert [each["name"] for each in train(file, store, *flags, name=f"m{at}")["model"]["features"]] == [
            "plan",
            "member",
        ]
    assert len(predict(file, store, name="m0")) == 300


def test_the_advice_on_a_left_out_column_is_true(store, tmp_path):
    frame = customers().assign(day=pd.date_range("2024-01-01", periods=300), month=["2024-01", "2024-02"] * 150)
    file = write(tmp_path / "a.csv", frame.to_csv(index=False))
    report = " ".join(command("train", file, "--label", "churn", "--store", store).stdout.split())
    assert "--features can take id, month all the same" in report
    assert len(train(file, store, "--label", "churn", "--features", "id,month")["model"]["features"]) == 2
    assert "Turn a date into numbers" in train(file, store, "--label", "churn", "--features", "day", code=1)


def test_a_pair_with_no_boundary_is_never_the_runner_up():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:4] = [[-1, 0], [1, 0], [0, 1], [0, -1]]
    y = np.where(np.arange(400) < 4, "rare", np.where(X[:, 0] + X[::-1, 1] > 0, "high", "low"))
    model = marginserve.fit(X, y)
    prediction = model.predict(X)
    assert (model.weight_norm == 0).tolist() == [False, True, True]
    assert set(prediction.runner_up) == {"high", "low"} and (prediction.distance_to_boundary > 0).all()
