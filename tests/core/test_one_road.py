"""The same raw rows get the same answers, whichever way they come."""

import csv
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import marginserve
from marginserve.cli.output import as_dict
from marginserve.errors import DataError, OptionError
from tests.support import customers, predict, serving, train, write

GAPS = [None, "", " ", "NA", "?", "null", "#DIV/0!", "unknown", -999]
FIELDS = ("probability", "score", "distance_to_boundary", "distance_to_margin")


def raw_rows(count, seed, oddness):
    """Python values, as a caller might hold them. `oddness` is the share that are gaps or odd spellings."""
    random = np.random.default_rng(seed)

    def cell(usual, odd=()):
        pool = [*odd, *GAPS] if random.random() < oddness else usual
        return pool[random.integers(len(pool))]

    rows = []
    for _ in range(count):
        amount = round(float(random.normal(100, 30)), 2)
        row = {
            "amount": cell([amount], [-999.0]),
            "visits": cell(range(12)),
            "plan": cell(["Pro", "Basic", "Café"], ["pro", " PRO. ", "Cafe\u0301", f"gold {seed}"]),
            "genotype": cell(["AA", "Aa", "aa"], ["aA"] * bool(seed)),
            "zip": cell(["00501", "02134", "94105"], [501, 2134.0, "501.0", 94105]),
            "member": cell([True, False], ["TRUE", "false"]),
            "shop": cell([f"shop {at}" for at in range(count // 4)]),
        }
        leaning = (amount - 100) / 30 + (row["genotype"] == "aa") + (row["zip"] == "00501") + random.normal(0, 0.3)
        rows.append(row | {"y": ["low", "mid", "high"][int(np.digitize(leaning, [0, 1]))]})
    return rows


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_polars(rows):
    """A Polars column has one type, so a mixed one is text."""
    return pl.read_csv(as_csv(rows).encode(), infer_schema=False)


def sparse_rows(seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(100, 12)).round(3) * (random.random((100, 12)) < 0.25)


def by_index(row):
    return {str(at + 1): value for at, value in enumerate(row.tolist()) if value}


def as_libsvm(rows):
    pairs = (" ".join(f"{index}:{value}" for index, value in by_index(row).items()) for row in rows)
    return "".join(f"{int(row.sum() > 0)} {text}\n" for row, text in zip(rows, pairs, strict=True))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    store = tmp_path_factory.mktemp("road") / "store"
    options = {"missing": ["-999", "unknown"], "nullable": "all", "store": store, "label": "y", "scale": "ramps"}
    frame = pd.DataFrame(raw_rows(1600, 0, 0.02))
    marginserve.train(frame, name="linear", classes=["low", "high"], kernel="linear", **options)
    marginserve.train(frame, name="kernel", kernel="rbf", **options)
    marginserve.train(write(store.parent / "a.svm", as_libsvm(sparse_rows(0))), name="sparse", store=store, C=1)
    with serving(store) as server:
        yield store, server


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["linear", "kernel"])
def test_every_way_in_gives_the_same_predictions(trained, tmp_path, name, seed):
    store, server = trained
    model, rows = marginserve.load(name, store=store), raw_rows(150, seed + 1, 0.1 * (seed + 1))
    rows = [{key: row[key] for key in model.features.names} for row in rows] + [dict.fromkeys(model.features.names)]
    assert len(model.features.names) == 7
    lists = [list(row.values()) for row in rows]
    tensors = [
        {"name": key, "shape": [len(rows)], "datatype": "BYTES", "data": [row[key] for row in rows]} for key in rows[0]
    ]
    outputs = server.post(f"/v2/models/{name}/infer", json={"inputs": tensors}).json()["outputs"]
    json_lines = "".join(json.dumps(row) + "\n" for row in as_polars(rows).to_dicts())
    tables = {
        "Polars": model.predict(as_polars(rows)).table(),
        "lists": model.predict(lists).table(),
        "dictionaries": model.predict(rows).table(),
        "V2": {each["name"]: each["data"] for each in outputs},
        "V1": server.post(f"/v1/models/{name}:predict", json={"inputs": lists}).json()["outputs"],
        "/predict": pd.DataFrame(server.predict(model=name, instances=rows).json()["predictions"]),
        "one at a time": pd.DataFrame(server.predict(model=name, features=row).json() for row in rows[:25]),
        "CSV": pd.DataFrame(predict(write(tmp_path / "a.csv", as_csv(rows)), store, name=name)),
        "JSON Lines": pd.DataFrame(predict(write(tmp_path / "a.jsonl", json_lines), store, name=name)),
    }
    expected = model.predict(pd.DataFrame(rows))
    assert 0 < len(expected.warnings) < len(rows)
    for way, table in tables.items():
        count = 25 if way == "one at a time" else len(rows)
        assert list(table["label"]) == expected.label[:count].tolist(), way
        for field in FIELDS:
            assert list(map(float, table[field])) == pytest.approx(getattr(expected, field)[:count], abs=1e-9), way
        warned = [at for at, text in enumerate(table.get("warnings", ())) if text and text == text]
        assert warned == sorted(at for at in expected.warnings if at < count), way


@pytest.mark.parametrize("seed", [1, 2])
def test_every_way_in_gives_the_same_predictions_of_sparse_rows(trained, tmp_path, seed):
    (store, server), rows = trained, sparse_rows(seed)
    model, objects = marginserve.load("sparse", store=store), list(map(by_index, rows))
    tensor = {"name": "features", "shape": rows.shape, "datatype": "FP64", "data": rows.ravel().tolist()}
    outputs = server.post("/v2/models/sparse/infer", json={"inputs": [tensor]}).json()["outputs"]
    tables = {
        "SciPy": model.predict(csr_array(rows)).table(),
        "pandas": model.predict(pd.DataFrame(rows)).table(),
        "Polars": model.predict(pl.DataFrame(rows)).table(),
        "V2": {each["name"]: each["data"] for each in outputs},
        "/predict": pd.DataFrame(server.predict(model="sparse", instances=objects).json()["predictions"]),
        "LIBSVM": pd.DataFrame(predict(write(tmp_path / "a.svm", as_libsvm(rows)), store, name="sparse")),
    }
    expected = model.predict(rows)
    for way, table in tables.items():
        for field in FIELDS:
            assert list(map(float, table[field])) == pytest.approx(getattr(expected, field), abs=1e-9), way


def test_what_the_odd_spellings_mean(trained):
    model = marginserve.load("linear", store=trained[0])
    usual = {
        "amount": 90.0,
        "visits": 2,
        "plan": "Pro",
        "genotype": "aa",
        "zip": "00501",
        "member": True,
        "shop": "shop 1",
    }

    def answers(name, *values):
        prediction = model.predict(pd.DataFrame([usual | {name: value} for value in values], dtype=object))
        return len(set(prediction.score.round(9))), sorted(prediction.warnings)

    assert answers("amount", *GAPS, -999.0, "-999.00", np.nan) == answers("plan", *GAPS, "-999.0") == (1, [])
    assert answers("amount", -1234.5, "-1,234.50", "(1,234.50)", "$-1234.5", "1234.50-") == (1, [0, 1, 2, 3, 4])
    assert answers("zip", "00501", 501, 501.0, "501.0") == answers("plan", "Pro", " pro. ") == (1, [])
    assert answers("genotype", "AA", "Aa", "aa", "aA") == (4, [3])
    assert answers("zip", "00501", "0501") == (2, [1])


@pytest.mark.parametrize("seed", range(3))
def test_a_file_and_its_dataframes_train_the_same_model(store, tmp_path, seed):
    rows = [{"id": f"c{at}"} | row for at, row in enumerate(raw_rows(300, seed, 0.04))]
    file, flags = write(tmp_path / "a.csv", as_csv(rows)), {"missing": "-999,unknown", "kernel": "linear"}
    expected = train(file, store, *(f"--{name}={value}" for name, value in flags.items()))
    assert list(expected["source"]["left_out"]) == ["id"]
    scores = marginserve.load("m", store=store).predict(pd.DataFrame(rows)).score.tolist()
    frames = [pd.DataFrame(rows), as_polars(rows), pd.read_csv(file, dtype={"zip": str}, keep_default_na=False), file]
    for at, frame in enumerate(frames):
        done = marginserve.train(frame, name=f"frame{at}", store=store, **flags)
        assert (done.version, done.is_live, as_dict(done.manifest.model)) == (1, True, expected["model"])
        assert done.model.predict(frames[0]).score.tolist() == scores


def test_a_dataframe_gets_its_ids_back(store):
    frame = customers().assign(account=[f"c-{at}" for at in range(300)])
    model = marginserve.train(frame, name="churn", store=store, label="churn", id="account", C=1).model
    later = frame[::-7].rename(columns={"account": "Account"})
    for rows in (later, pl.DataFrame(later.to_dict("list"), strict=False), later.to_dict("records")):
        assert model.predict(rows).id.tolist() == later["Account"].tolist()
    assert model.predict(later.drop(columns="Account")).id is None
    assert model.predict(later[list(model.features.names)].to_numpy()).id is None


def test_dictionaries_bind_by_name():
    frame = customers().drop(columns="id")
    model = marginserve.fit(frame.drop(columns="churn"), frame["churn"])
    rows, scores = frame[frame.columns[::-1]].to_dict("records"), model.predict(frame).score
    assert model.predict(rows).score == pytest.approx(scores)
    assert model.predict(rows[3]).score == pytest.approx(scores[3:4])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"txt": "refund"}, "no column 'text'"),
        ({"text": ["refund", "parcel"]}, "A dictionary is one row"),
        ([{"text": "refund"}, "parcel"], "some are not"),
        (iter(["refund"]), "not a list_iterator"),
        (pl.LazyFrame({"text": ["refund"]}), "not a LazyFrame"),
    ],
)
def test_a_container_is_not_scored_as_if_it_were_a_text(rows, cause):
    model = marginserve.fit(pd.DataFrame({"text": ["refund my order", "where is my parcel"]}), [0, 1], text=["text"])
    with pytest.raises(DataError, match=cause):
        model.predict(rows)


def test_numbers_that_pandas_left_as_text(store):
    frame = customers().assign(id=[f"c-{at}" for at in range(300)])
    texts = frame.assign(income=frame["income"].map(str, na_action="ignore").fillna(" "))
    with pytest.raises(DataError, match=r"'id' of X looks like an id"):
        marginserve.fit(texts.drop(columns="churn"), texts["churn"])
    by_text, by_number = (
        marginserve.fit(each.drop(columns=["id", "churn"]), frame["churn"]) for each in (texts, frame)
    )
    assert by_text.predict(frame).score == pytest.approx(by_number.predict(texts).score)


def test_a_declared_category_stays_one():
    y = [0, 1, 0] * 4
    for column in (pd.Categorical([10, 20, 30] * 4), pl.Series(["10", "20", "30"] * 4, dtype=pl.Categorical)):
        frame = (pl.DataFrame if isinstance(column, pl.Series) else pd.DataFrame)({"a": column})
        assert marginserve.fit(frame, y).predict([[10], ["20"], [30.0]]).label.tolist() == [0, 1, 0]


def test_long_codes_beside_gaps_are_not_rounded_together():
    codes = [2**60 + 1, 2**60 + 2, None] * 4
    model = marginserve.fit(pd.DataFrame({"a": pd.Categorical(map(str, codes))}), [0, 1, 0] * 4, nullable="all")
    for frame in (pl.DataFrame({"a": codes}), pd.DataFrame({"a": pd.array(codes, "Int64")})):
        assert model.predict(frame).label.tolist() == [0, 1, 0] * 4


def test_python_takes_the_command_s_options_gate_and_store(store):
    frame = customers()
    first = marginserve.train(frame, name="m", store=store, kernel="RBF", C=[1, 10], test=customers(80, seed=1))
    assert (first.manifest.data.test_rows, len(first.manifest.search.trials)) == (80, 2)
    assert "m version 1 is live" in repr(first) and first.report_path.exists()
    worse = marginserve.train(frame, name="m", store=store, C=1e-6)
    assert (worse.version, worse.is_live) == (2, False) and "clearly worse" in worse.held_back[0]
    assert marginserve.load("m", store=store).predict(frame).score == pytest.approx(first.model.predict(frame).score)
    assert marginserve.train(frame, name="m", store=store, C=1e-6, force=True).is_live


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: marginserve.fit(frame[["age"]], frame["churn"], kernal="rbf"), "Did you mean kernel"),
        (lambda frame: marginserve.train(frame, name="m", lable="churn"), "Did you mean label"),
        (lambda frame: marginserve.train(frame), 'name="churn"'),
        (lambda frame: marginserve.train(frame.to_numpy(), name="m"), "takes arrays"),
        (lambda frame: marginserve.train(frame, name="m", epochs=2.5), "whole number"),
    ],
)
def test_a_wrong_call_says_what_was_meant(call, message):
    with pytest.raises(OptionError, match=message):
        call(customers())


@pytest.mark.parametrize("row", [{"size": 10**400, "kind": "a"}, [10**400, "a"]])
def test_a_whole_number_beyond_any_float_is_named(row):
    model = marginserve.fit(pd.DataFrame({"size": [0, 1, 2, 3.5], "kind": list("abab")}), [0, 0, 1, 1])
    with pytest.raises(DataError, match="too large to be a float"):
        model.predict([row])
