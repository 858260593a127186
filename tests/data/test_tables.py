import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import marginserve
from marginserve.data.readers import delimited, text
from tests.support import command, customers, predict, train, write

FRAME = customers(120)
CLEAN = FRAME.to_csv(index=False)


def workbook(**options):
    buffer = io.BytesIO()
    FRAME.to_excel(buffer, index=False, **options)
    return buffer.getvalue()


def hidden_sheet_first():
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        customers(50, seed=1).to_excel(book, sheet_name="old", index=False)
        FRAME.to_excel(book, sheet_name="new", index=False)
        book.sheets["old"].sheet_state, book.book.active = "hidden", 1
    return buffer.getvalue()


def typed(write_to, *changes):
    buffer = io.BytesIO()
    write_to(pl.read_csv(CLEAN.encode()).with_columns(*changes), buffer)
    return buffer.getvalue()


def money(pattern):
    return FRAME.assign(income=FRAME["income"].map(pattern.format, na_action="ignore"))


SAVED_AS = {
    "semicolons.csv": lambda: FRAME.to_csv(index=False, sep=";"),
    "tabs.tsv": lambda: FRAME.to_csv(index=False, sep="\t"),
    "pipes.txt": lambda: FRAME.to_csv(index=False, sep="|", na_rep="NA"),
    "spaces.txt": lambda: FRAME.to_csv(index=False, sep=" ", na_rep="?").replace(" ", "   "),
    "quoted.csv": lambda: FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "padded-quoted.csv": lambda: FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "padded.csv": lambda: CLEAN.replace(",", " , "),
    "decimal-commas.csv": lambda: FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted-decimal-commas.csv": lambda: FRAME.to_csv(index=False, decimal=","),
    "money.csv": lambda: money("${:,.2f}").to_csv(index=False),
    "thousands-points.csv": lambda: money("{:_.2f}").to_csv(index=False, sep=";").replace(".", ",").replace("_", "."),
    "crlf.csv": lambda: CLEAN.replace("\n", "\r\n"),
    "cr.csv": lambda: CLEAN.replace("\n", "\r"),
    "bom.csv": lambda: CLEAN.encode("utf-8-sig"),
    "utf16.txt": lambda: CLEAN.replace(",", "\t").encode("utf-16"),
    "windows.csv": lambda: CLEAN.encode("cp1252"),
    "decomposed.csv": lambda: CLEAN.replace("é", "e\u0301", 3),
    "title.csv": lambda: "Customers, by age,,,,\nExported:,2024,,,,\n\n" + CLEAN,
    "excel-hint.csv": lambda: "sep=;\n" + CLEAN.replace(",", ";"),
    "blank-rows.csv": lambda: CLEAN.replace("\n5,", "\n\n  \n,,,,,\n5,") + ",,,,,\n\n",
    "totals.csv": lambda: CLEAN + "Total,5000,1,,,\n",
    "trailing-separator.csv": lambda: CLEAN.replace("\n", ",\n"),
    "row-names.csv": lambda: CLEAN.removeprefix("id,"),
    "bzip2.csv.bz2": lambda: bz2.compress(CLEAN.encode()),
    "xz.csv.xz": lambda: lzma.compress(CLEAN.encode()),
    "gzip-unsaid.csv": lambda: gzip.compress(CLEAN.encode(), mtime=0),
    "columns.feather": lambda: typed(pl.DataFrame.write_ipc),
    "bytes.parquet": lambda: typed(pl.DataFrame.write_parquet, pl.col("plan").cast(pl.Binary)),
    "formula-errors.csv": lambda: FRAME.to_csv(index=False, na_rep="#DIV/0!"),
    "units.csv": lambda: CLEAN.replace("\n", "\n,years,EUR,,,\n", 1),
    "year-above.csv": lambda: "2024,,,,,\n" + CLEAN,
    "hidden-first.xlsx": hidden_sheet_first,
    "zipped.csv.gz": lambda: gzip.compress(CLEAN.encode(), mtime=0),
    "python.jsonl": lambda: "".join(json.dumps(row) + "\n" for row in FRAME.to_dict("records")),
    "slips.csv": lambda: CLEAN.replace("pro", "Pro.", 2),
    "lines.jsonl": lambda: FRAME.to_json(orient="records", lines=True),
    "book.xlsx": lambda: workbook(startrow=2, startcol=1),
    "columns.parquet": lambda: typed(pl.DataFrame.write_parquet),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    file = write(folder / "clean.csv", CLEAN)
    return folder / "store", train(file, folder / "store"), predict(file, folder / "store")


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_same_model_and_predictions(name, clean, store, tmp_path):
    clean_store, manifest, predictions = clean
    file = write(tmp_path / name, SAVED_AS[name]())
    assert train(file, store)["model"] | {"ignored_columns": []} == manifest["model"] | {"ignored_columns": []}
    assert predict(file, clean_store) == predictions


def test_predict_binds_by_name_or_by_the_training_layout(clean, tmp_path):
    store, _, predictions = clean
    shuffled = FRAME[FRAME.columns[::-1]].rename(columns=lambda name: f" {name.upper()} ").assign(extra="x")
    assert predict(write(tmp_path / "a.csv", shuffled.to_csv(index=False)), store) == predictions
    for dropped in ([], ["churn"], ["id", "churn"]):
        bare = FRAME.drop(columns=dropped).to_csv(index=False, header=False)
        assert predict(write(tmp_path / "b.csv", bare), store) == predictions
    one_row = predict(write(tmp_path / "c.csv", FRAME[:1].to_csv(index=False)), store)
    assert float(one_row[0]["score"]) == pytest.approx(float(predictions[0]["score"]))


def test_a_file_with_no_header_loses_no_row(clean, store, tmp_path):
    manifest = train(write(tmp_path / "a.data", FRAME.to_csv(index=False, header=False)), store, "--label", 6)
    assert manifest["model"]["bias"] == clean[1]["model"]["bias"]
    assert list(manifest["source"]["left_out"]) == ["column_1"]


@pytest.mark.parametrize(("least", "left_out"), [(20_000, []), (8_000_000, ["column_1"])])
def test_a_nameless_first_column_is_an_id_only_if_it_looks_like_one(store, tmp_path, least, left_out):
    frame = FRAME.assign(id=least + np.random.default_rng(0).permutation(70_000)[:120])
    file = write(tmp_path / "a.data", frame.to_csv(index=False, header=False))
    assert list(train(file, store)["source"]["left_out"]) == left_out


def test_a_header_of_numbers(store):
    frame = FRAME[["age", "income", "churn"]].set_axis([0, 1, 2], axis=1)
    assert train(frame, store)["source"]["columns"] == ["0", "1", "2"]


def test_rows_may_span_chunks(store, tmp_path, monkeypatch):
    notes = [f'line one\nline "two", {at}' if at % 7 == 0 else f"note {at}" for at in range(120)]
    file = write(tmp_path / "a.csv", FRAME.assign(note=notes).to_csv(index=False))
    train(file, store, "--label", "churn")
    whole = predict(file, store, "--id", "note")
    monkeypatch.setattr(delimited, "read_lines", lambda stream, size=90: text.read_lines(stream, size))
    assert [(row["note"], row["label"]) for row in predict(file, store, "--id", "note")] == [
        (row["note"], row["label"]) for row in whole
    ]
    assert [row["note"] for row in whole] == notes
    write(file, file.read_text().replace("\n101,", "\n101,x"))
    assert "line 117 has 'x" in train(file, store, "--label", "churn", code=1)


def test_a_column_of_floats_may_meet_a_gap_or_a_word_in_a_later_chunk(store, tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(120, 3)).round(4).astype(str)
    values[80, 1], values[100, 2] = "", "NA"
    file = write(
        tmp_path / "a.csv", pd.DataFrame(values, columns=list("abc")).assign(y=FRAME["churn"]).to_csv(index=False)
    )
    whole = train(file, store, "--C", 1)
    monkeypatch.setattr(delimited, "read_lines", lambda stream, size=90: text.read_lines(stream, size))
    assert train(file, store, "--C", 1, "--fresh")["model_sha256"] == whole["model_sha256"]
    assert [feature["nullable"] for feature in whole["model"]["features"]] == [False, True, True]


def test_text_that_starts_like_a_compressed_file(store):
    assert train(FRAME.assign(id=["x^2", "x^3"] * 60), store)["model"]["features"][0]["categories"] == ["x^2", "x^3"]


def test_a_quote_inside_a_cell_is_text(store, tmp_path):
    content = re.sub(r"(?m)^(\d+),", r'\1,5" bolt,', CLEAN).replace("id,", "id,part,")
    assert train(write(tmp_path / "a.csv", content), store)["data"]["train_rows"] == 96


def test_columns_that_would_mislead_are_left_out(store):
    days = pd.date_range("2024-01-01", periods=120)
    frame = FRAME.assign(
        name=[f"item {at}" for at in range(120)], day=days, blank=None, us_day=days.strftime("%m/%d/%Y")
    )
    frame["customer_id"] = np.random.default_rng(0).permutation(10**5)[:120]
    left_out = train(frame, store, "--label", "churn")["source"]["left_out"]
    assert list(left_out) == ["id", "name", "day", "blank", "us_day", "customer_id"]
    assert left_out["day"] == left_out["us_day"] == "dates or times"
    chosen = train(frame, store, "--label", "CHURN", "--features", "age,id", name="chosen")["model"]["features"]
    assert [feature["name"] for feature in chosen] == ["age", "id"]


def test_labels_are_tidied_and_unlabelled_rows_counted(store):
    frame = FRAME.copy()
    frame.loc[:3, "churn"] = [None, "?", "Yes", " no."]
    manifest = train(frame, store)
    assert manifest["model"]["classes"] == ["yes", "no"]
    notes = " ".join(manifest["source"]["notes"])
    assert "Skipped 2 rows with no label" in notes and "'Yes' as 'yes' in 1 row, 'no.' as 'no' in 1 row" in notes


@pytest.mark.parametrize(
    ("spellings", "classes"), [(["1", "+1", "-1.0"], [1, -1]), (["'0'", "'1'"], [1, 0]), (["01", "02"], ["01", "02"])]
)
def test_whole_number_classes(store, spellings, classes):
    found = train(FRAME.assign(churn=spellings * (120 // len(spellings))), store)["model"]["classes"]
    assert repr(found) == repr(classes)


def with_cell(row, column, value):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", [], "It is empty"),
        ("a,b,y\n", [], "no rows of data"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, [], "cannot be read as text"),
        (b"PAR1 and no more", [], "cannot be read"),
        (b"PK\x03\x04 and no more", [], "workbook"),
        ('[{"a": 1}]', [], "JSON Lines"),
        ('{"a": 1, "y": 0}\n{"a": ', [], "not JSON Lines"),
        (CLEAN, ["--label", "chrun"], "no column 'chrun'. The columns are 'id', 'age'"),
        (CLEAN, ["--label", "income"], "continuous"),
        (CLEAN, ["--classes", "yes"], "every row has the class 'yes'"),
        (CLEAN, ["--features", "age,churn"], "is the label"),
        (CLEAN.encode("cp1252"), ["--encoding", "utf-8"], "--encoding"),
        (CLEAN, ["--encoding", "nonsense"], "--encoding"),
        (CLEAN.replace("income", "age"), [], "More than one column is called 'age'"),
        (CLEAN.replace("income", "AGE"), ["--features", "Age"], "could mean any of"),
        (with_cell(40, "age", "forty"), [], "'age' holds numbers, but line 42 has 'forty'"),
        (with_cell(40, "income", "inf"), [], "line 42 has 'inf'"),
        (with_cell(40, "income", "12,5"), [], "line 42 has '12,5'"),
        (CLEAN.replace("\n50,", "\n"), [], "Line 51 has 5 cells"),
        (CLEAN.replace("\n50,", "\n50,1,"), [], "Line 51 has 7 cells"),
        (CLEAN.replace("\n50,", '\n50,"'), [], "quote left open"),
        (money("{} kg").to_csv(index=False), [], "with a unit"),
        (FRAME.assign(income=["1,234", "2,500"] * 60).to_csv(index=False, sep=";"), [], "--decimal"),
        ('{"a": true, "y": 0}\n{"a": 1, "y": 1}\n', [], "Line 2 has a number for 'a', where line 1 has a boolean"),
        ('{"a": 1, "y": 0}\n\n{"a": -Infinity, "y": 1}\n', [], "Line 3 has -Infinity"),
        ('# exported\n{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n', [], "line 1 is not JSON"),
        ('{"a": 1, "y": 0}\n[1]\n', [], "line 2 is a list"),
        ("% Flowers\n\n@RELATION iris\n@attribute a numeric\n@data\n1,2\n", [], "It is ARFF"),
        (pickle.dumps(np.arange(1, 200, dtype="<i2")), [], "a pickle or joblib file"),  # It could pass for UTF-16.
        (pickle.dumps({"w": np.arange(9.0)}), [], "a pickle or joblib file"),
        (b"\x28\xb5\x2f\xfd" + bytes(range(256)), [], "it is application/zstd"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:300], [], "cannot be read"),
        (lzma.compress(CLEAN.encode())[:100] + bytes(500), [], "cannot be read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_cause_and_saves_nothing(store, tmp_path, content, flags, message):
    assert message in train(write(tmp_path / "bad.csv", content), store, *flags, code=1)
    assert not store.exists()


def test_a_word_can_be_declared_a_gap_for_good(store, tmp_path):
    file = write(tmp_path / "a.csv", with_cell(40, "age", "unknown"))
    assert train(file, store, "--missing", "unknown")["model"]["features"][0]["nullable"]
    assert len(predict(file, store)) == 120
    train(FRAME.replace("pro", "unknown"), store, "--missing", "unknown", name="plans")
    word, gap = marginserve.load("plans", store=store).predict([[30, 1, "unknown", True], [30, 1, None, True]]).score
    assert word == pytest.approx(gap)


def test_a_test_file_that_spells_its_classes_differently(clean, store, tmp_path):
    test = write(tmp_path / "test.csv", CLEAN.replace("yes\n", "yes.\n").replace("no\n", "no.\n"))
    assert "'no.', which the training file spells 'no'" in train(FRAME, store, "--test", test, code=1)
    assert "spells 'no'" in command("evaluate", "m", test, "--store", clean[0], code=1).stderr


def test_a_category_only_in_the_test_rows_is_not_learned(store):
    frame = FRAME.assign(plan=[f"p{at}" for at in range(30)] + ["usual"] * 90)
    assert len(train(frame, store)["model"]["features"][2]["categories"]) < 31
