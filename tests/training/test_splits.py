"""A test figure holds up only if no test row has a twin, a sibling or a successor among the training rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from marginserve.core.raw.columns import ArrayColumn
from marginserve.core.raw.spelling import GAP_WORDS
from marginserve.data.arrays import from_arrays
from marginserve.data.dates import read_times
from marginserve.training.splits import hold_out, make_folds
from tests.support import blobs, train

MEMORISER = ("--kernel", "rbf", "--gamma", 5, "--C", 10)


def test_the_split_is_stratified_seeded_and_steady_as_rows_are_added():
    y = np.repeat([0, 1, 2], [800, 199, 1])
    dataset = from_arrays(np.zeros((1000, 1)), y)
    training, test = hold_out(dataset, 0.2, 0)
    assert np.bincount(y[test], minlength=3).tolist() == [160, 40, 0]
    assert sorted([*training, *test]) == list(range(1000))
    assert not np.array_equal(hold_out(dataset, 0.2, 1)[1], test)
    later = hold_out(from_arrays(np.zeros((1100, 1)), np.r_[y, [0] * 100]), 0.2, 0)[1]
    assert np.isin(test, later).mean() > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_no_split_parts_a_group_or_trains_on_the_future(seed):
    random = np.random.default_rng(seed)
    plain = from_arrays(*blobs(400, classes=3, seed=seed))
    groups, times = random.integers([3, 12, 150][seed % 3], size=400), random.integers(60, size=400).astype(float)
    for dataset in (
        replace(plain, groups=groups),
        replace(plain, times=times),
        replace(plain, groups=groups // 1 + 150 * (times > 30), times=times),
    ):
        splits = [hold_out(dataset, 0.2, seed), *make_folds(dataset, 5, seed)]
        assert len(splits) > 1 and len(splits[0][1])
        for training, held in splits:
            assert set(dataset.labels[training]) == {0, 1, 2}
            if dataset.groups is not None:
                assert not set(dataset.groups[training]) & set(dataset.groups[held])
            else:
                assert times[training].max() < times[held].min()
        held_out = np.concatenate([held for _, held in splits[1:]])
        assert len(set(held_out)) == len(held_out)


def test_two_years_are_enough_for_a_test_of_the_later(store):
    X, y = blobs(400)
    manifest = train(pd.DataFrame(X).add_prefix("x").assign(year=[2023, 2024] * 200, y=y), store, "--time", "year")
    assert manifest["data"]["test_rows"] == 200 and manifest["test"]["log_loss"] < 0.5


def patients(count=100, visits=6):
    """The label is each patient's own, and nothing in the features says it."""
    X, _ = blobs(count, 4)
    who, random = np.repeat(np.arange(count), visits), np.random.default_rng(1)
    frame = pd.DataFrame(X[who] + 0.02 * random.normal(size=(len(who), 4))).add_prefix("x")
    return frame.assign(patient=who, y=random.integers(2, size=count)[who])


def test_a_group_stays_on_one_side_in_the_split_the_search_and_the_calibration(store):
    leaky = train(patients(), store, "--ignore", "patient", *MEMORISER, name="leaky")
    grouped = train(patients(), store, "--group", "patient", *MEMORISER, "--C", "1,10", "--metric", "accuracy")
    assert leaky["test_accuracy"] > 0.95 and grouped["test_accuracy"] < 0.75
    assert max(trial["score"] for trial in grouped["search"]["trials"]) < 0.7
    assert grouped["test"]["log_loss"] < 0.9
    assert grouped["source"]["left_out"] == {"patient": "the group"}


@pytest.mark.parametrize("spell", [lambda who: 7 * who + 1000, "P-{}".format], ids=["number", "text"])
def test_an_id_that_repeats_is_the_group_in_every_version(store, spell):
    frame = (
        patients(60).assign(patient=lambda frame: frame["patient"].map(spell)).rename(columns={"patient": "patient_id"})
    )
    for _ in range(2):
        manifest = train(frame, store, *MEMORISER)
        assert manifest["source"]["group"] == "patient_id" and manifest["test_accuracy"] < 0.8


def test_copies_stay_with_their_twin_and_do_not_steer_the_search(store):
    once = patients(200, 1).drop(columns="patient")
    manifest = train(pd.concat([once] * 3), store, "--kernel", "rbf", "--gamma", "0.1,5", "--metric", "accuracy")
    assert manifest["test_accuracy"] < 0.75 and max(trial["score"] for trial in manifest["search"]["trials"]) < 0.7
    assert "Kept 400 repeated rows" in manifest["source"]["notes"][-1]


def test_repeats_are_natural_where_few_rows_are_possible(store):
    X, _ = blobs(600)
    frame = pd.DataFrame(X > 0).add_prefix("x").assign(y=(X[:, 0] > 0) ^ (X[:, 1] > 0))
    manifest = train(frame, store, "--kernel", "rbf")
    assert (manifest["data"]["test_rows"], manifest["test_accuracy"], len(manifest["source"]["notes"])) == (120, 1, 1)


def seasons(pattern="%Y-%m-%d %H:%M", drifts=True):
    """A slow sensor says when a row was, and the label follows the time in a way that the future does not."""
    hours, random = np.arange(1500), np.random.default_rng(0)
    noise = random.normal(size=1500)
    y = hours // 150 % 2 if drifts else noise > 0
    when = (pd.Timestamp("2023-12-20") + pd.to_timedelta(hours, "h")).strftime(pattern)
    return pd.DataFrame({"when": when, "sensor": hours / 100, "noise": noise, "y": y}).sample(frac=1, random_state=0)


def test_the_latest_rows_are_the_test_and_are_pointed_out_without_the_flag(store):
    flags = ("--kernel", "rbf", "--gamma", 30, "--relevance", "--C", 10)
    shuffled, timed = (
        train(seasons(), store, *flags, name="a"),
        train(seasons("%d/%m/%Y %I:%M %p"), store, *flags, "--time", "when"),
    )
    assert shuffled["test_accuracy"] > 0.8 > 0.7 > timed["test_accuracy"]
    assert shuffled["latest"]["accuracy"] == pytest.approx(timed["test_accuracy"])
    assert "--time 'when'" in " ".join(shuffled["warnings"])
    assert train(seasons(drifts=False), store, name="steady")["latest"] is None


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%Y/%m/%d %H:%M",
        "%a, %d %b %Y %H:%M:%S +0100",
        "%B %d, %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%Y年%m月%d日 %H:%M",
        "%Y%m%d%H",
        "%a %b %d %H:%M:%S %Y",
    ],
)
def test_dates_in_any_usual_way(pattern):
    moments = pd.date_range("1999-11-25", periods=300, freq="7h")
    times = read_times("d", ArrayColumn.of_list(list(moments.strftime(pattern))), GAP_WORDS, None)
    assert (np.diff(times) > 0).all()


def test_zones_months_and_typed_dates():
    for texts in (
        ["2024-01-01 12:00+05:00", "1 Jan 2024 08:00 GMT", "1 Jan 2024 04:00 -0500"],
        ["Dec 2023", "2024-01", "Q2 2024"],
    ):
        assert (np.diff(read_times("d", ArrayColumn.of_list(texts), GAP_WORDS, None)) > 0).all()
    typed = ArrayColumn(pd.date_range("2024-01-01", periods=5, freq="min").to_numpy())
    assert np.diff(read_times("d", typed, GAP_WORDS, None)).tolist() == [60] * 4


def test_an_ambiguous_day_and_month_gets_a_message_and_a_flag(store):
    frame = seasons()[:120].assign(when=[f"{1 + at % 12}/{1 + at // 12}/2024" for at in range(120)])
    assert "could have the day or the month first" in train(frame, store, "--time", "when", code=1)
    assert train(frame, store, "--time", "when", "--day-first")["data"]["test_rows"] == 24
    for cell, message in (("soon", "it has 'soon'"), (None, "line 2, 'when' has no value")):
        frame.iloc[0, 0] = cell
        assert message in train(frame, store, "--time", "when", "--day-first", code=1)
