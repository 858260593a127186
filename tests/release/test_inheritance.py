"""A new version keeps what callers of the live one rely on, and what was asked of it."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import marginserve
from tests.support import ROOT, command, customers, train, write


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


def visits(seed=0):
    """With a day, a clinic and an age of -999 for a gap."""
    frame = customers(400, seed)
    frame.insert(1, "day", pd.date_range("2024-01-01", periods=400).strftime("%d/%m/%Y"))
    frame.insert(2, "clinic", np.arange(400) // 4)
    frame.loc[::20, "age"] = -999
    return frame


ASKED = {
    "missing": ["-999"],
    "time": "day",
    "day_first": True,
    "group": "clinic",
    "class_weight": {"yes": 2.0},
    "metric": "auc",
    "threshold": "precision=0.8",
    "require": ["auc>=0.7"],
}


def test_what_was_asked_for_holds_week_after_week(store):
    marginserve.train(visits(), name="m", store=store, C=1, **ASKED)
    for version in (2, 3):
        done = marginserve.train(visits(version), name="m", store=store, C=1)
        alone = marginserve.train(visits(version), name=f"alone{version}", store=store, C=1, **ASKED)
        assert done.is_live and done.manifest.options == alone.manifest.options
        assert (done.manifest.inherited.version, done.manifest.inherited.kept) == (version - 1, ASKED)
        assert (done.manifest.source.time, done.manifest.source.group) == ("day", "clinic")
        assert done.model.decision.threshold == alone.model.decision.threshold
    for report in (" ".join(done.report.split()), done.report_path.read_text()):
        assert "from version 2:" in report and "--threshold precision=0.8" in report


def test_how_the_file_is_read_is_inherited(store, tmp_path):
    def workbook(seed):
        with pd.ExcelWriter(tmp_path / "rows.xlsx") as book:
            customers(50, 9).to_excel(book, sheet_name="old", index=False)
            customers(seed=seed).to_excel(book, sheet_name="now", index=False)
        return tmp_path / "rows.xlsx"

    train(workbook(0), store, "--sheet", "now")
    assert train(workbook(1), store)["data"]["train_rows"] == 240
    assert train(customers(seed=2), store)["is_live"]  # A CSV file has no sheets.


def test_a_column_given_by_position_is_inherited_by_name(store):
    train(visits(), store, "--group", 3, "--missing", -999)
    second = train(visits(1)[visits().columns[::-1]], store)
    assert (second["source"]["group"], second["inherited"]["dropped"]) == ("clinic", {})


@pytest.mark.parametrize(
    ("flags", "change"),
    [(["--forget", "threshold"], "has none"), (["--fresh"], "has none"), (["--threshold", 0.4], "changes it to 0.4")],
)
def test_losing_or_changing_the_threshold_is_held_once(store, flags, change):
    train(customers(), store, "--threshold", 0.45)
    held = train(customers(seed=1), store, *flags, code=1)
    assert f"--threshold 0.45, and this one {change}" in held["held_back"][0]
    assert held["inherited"]["dropped"] == {"threshold": "0.45"}
    command("models", "activate", "m", 2, "--store", store)
    after = train(customers(seed=2), store)
    assert after["is_live"] and after["options"]["threshold"] == held["options"]["threshold"]


def test_an_inherited_floor_holds_until_it_is_forgotten(store):
    train(customers(), store, "--require", "auc>=1", "--class-weight", "balanced", "--force")
    assert "misses --require auc>=1" in train(customers(), store, code=1)["held_back"][0]
    options = train(customers(), store, "--forget", "require,class-weight")["options"]
    assert (options["require"], options["class_weight"]) == ([], None)
    assert "cannot take 'seed'" in train(customers(), store, "--forget", "seed", code=2)


def test_what_callers_rely_on_can_be_forgotten_too(store):
    train(customers(), store, "--positive", "no", "--id", "id", "--nullable", "all", "--ignore", "plan")
    model = train(customers(), store, "--forget", "positive,id,nullable", code=1)["model"]
    assert model["positive_class"] == "yes" and "id_column" not in model
    assert [(each["name"], each["nullable"]) for each in model["features"]] == [
        ("age", False),
        ("income", True),
        ("member", False),
    ]
    manifest = train(customers(), store, "--forget", "features", code=1)
    assert "new features 'plan'" in manifest["held_back"][0] and manifest["model"]["id_column"] == "id"


def test_an_error_names_what_was_inherited(store):
    train(visits(), store, "--time", "day", "--missing", -999)
    message = train(customers(), store, code=1)
    assert "no column 'day'" in message and "Inherited from version 1: --time day --missing -999" in message


def test_a_damaged_live_model_still_passes_on_its_options(store):
    train(customers(), store, "--threshold", 0.3)
    write(store / "m" / "1" / "model.joblib", b"lost")
    assert train(customers(), store)["model"]["threshold_probability"] == pytest.approx(0.3)


def test_a_recipe_is_the_whole_truth(store):
    def refresh(lines, code=0):
        write(store / "recipes.toml", f'[m]\ndata = "rows.csv"\nC = 1\n{lines}')
        return json.loads(command("train", "--store", store, "--name", "m", "--json", code=code).stdout)

    store.mkdir()
    write(store / "rows.csv", customers().to_csv(index=False))
    refresh('threshold = 0.45\nrequire = "auc>=0.6"')
    second = refresh("threshold = 0.45")
    assert (second["is_live"], second["options"]["require"]) == (True, [])
    assert "this one has none" in refresh("", code=1)["held_back"][0]
    assert refresh("")["unchanged"]


def test_a_version_of_format_2_passes_its_options_on(store):
    shutil.copytree(ROOT / "tests" / "store" / "format_2" / "table", store / "table")
    command("models", "activate", "table", 3, "--store", store)
    done = marginserve.train(ROOT / "tests" / "store" / "format_2" / "table.csv", name="table", store=store, C=1)
    assert done.manifest.inherited.kept == {"missing": ["-999"], "class_weight": "balanced"}


def test_the_inherited_flags_can_be_pasted(store):
    frame = customers().replace({"churn": {"yes": "left, for good"}})
    flags = ["--class-weight", '"left, for good=2"', "--require", "auc>=0.6,recall>=0.5", "--header"]
    first = train(frame, store, *flags)
    line = command("models", "show", "m", train(frame, store)["version"], "--store", store).stdout
    pasted = shlex.split(" ".join(line.partition("from version 1: ")[2].partition("(--forget")[0].split()))
    assert train(frame, store, *pasted, name="other")["options"] == first["options"]
