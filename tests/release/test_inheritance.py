"""A new version keeps what callers of the live one rely on."""

import numpy as np
import pytest

import marginserve
from tests.support import customers, train, write


def inputs(manifest):
    return [(each["name"], each["type"], each["nullable"]) for each in manifest["model"]["features"]]


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.dropna(),
        lambda frame: frame[frame.columns[::-1]],
        lambda frame: frame.rename(columns=str.upper),
        lambda frame: frame.assign(height=frame["age"] / 7).drop(columns="id"),
        lambda frame: frame.assign(member=True),
        lambda frame: frame.assign(income=np.nan),
    ],
    ids=["no gaps", "another order", "capitals", "a new column", "a constant", "all gaps"],
)
def test_the_inputs_stay_as_they_were(store, change):
    first = train(customers(), store)
    second = train(change(customers(seed=1)), store, "--label", "churn", "--test-fraction", 0, "--force")
    assert inputs(second) == inputs(first)
    assert "id" in second["model"]["ignored_columns"]


def test_the_label_need_not_be_named_again(store):
    frame = customers().assign(called=np.where(np.arange(300) % 3, "yes", "no"))
    train(frame, store, "--label", "churn", "--ignore", "called")
    second = train(frame, store, "--force")
    assert second["source"]["label"] == "churn"
    assert train(frame, store, "--force", "--fresh")["source"]["label"] == "called"
    train(frame, store, "--force", "--label", "churn")
    assert train(frame, store, "--force", "--ignore", "churn")["source"]["label"] == "called"


def test_a_week_with_no_gaps_goes_live(store):
    train(customers(), store)
    assert train(customers(seed=1).dropna(), store)["held_back"] == []


def test_the_positive_class_and_the_kinds_need_not_be_named_again(store):
    frame = customers().assign(branch=np.arange(300) % 7)
    first = train(frame, store, "--label", "churn", "--positive", "no", "--categorical", "branch", "--nullable", "all")
    second = train(frame, store, "--label", "churn")
    assert (second["model"], second["held_back"]) == (first["model"], [])
    assert all(nullable for *_, nullable in inputs(second))


def test_a_new_column_is_left_out_with_a_way_to_take_it(store):
    train(customers(), store)
    wider = customers().assign(height=lambda frame: frame["age"] / 7)
    source = train(wider, store, "--label", "churn")["source"]
    assert "height" in source["left_out"] and "--fresh --force" in source["notes"][-1]
    assert inputs(train(wider, store, "--label", "churn", "--fresh", "--force"))[-1][0] == "height"


def test_a_lower_largest_index_is_no_break(store, tmp_path):
    rows = "1 1:1 2:1\n-1 1:-1 3:1\n" * 10
    train(write(tmp_path / "a", f"{rows}1 0:1 1:1 900:1\n"), store)
    manifest = train(write(tmp_path / "b", rows), store)
    assert (manifest["model"]["sparse"], manifest["held_back"]) == ({"first_index": 0, "last_index": 900}, [])


def test_booleans_stay_as_the_live_version_spells_them(store):
    frame = customers().assign(churn=lambda frame: frame["churn"] == "yes")
    train(frame, store)
    done = marginserve.train(frame, name="m", store=store)
    assert (done.is_live, done.model.classes) == (True, ("True", "False"))
    assert marginserve.train(frame, name="other", store=store).model.classes == (True, False)
