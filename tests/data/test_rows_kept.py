"""No row of data is dropped or shifted in silence."""

import json

import numpy as np
import pandas as pd
import pytest

import marginserve
from tests.support import blobs, command, predict, train, write


def sparse_start(seed=0, gapped=8):
    """Its first rows are mostly gaps."""
    X, y = blobs(60, 4, seed=seed)
    frame = pd.DataFrame(X.round(2), columns=list("abcd")).assign(y=np.where(y, "yes", "no"))
    frame.loc[: gapped - 1, ["b", "c", "d"]] = np.nan
    return frame


def row_count(manifest):
    return manifest["data"]["train_rows"] + manifest["data"]["test_rows"]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("gapped", [1, 8, 45])
def test_early_rows_of_mostly_gaps_are_data(store, tmp_path, header, gapped):
    file = write(tmp_path / "a.csv", sparse_start(gapped=gapped).to_csv(index=False, header=header))
    assert row_count(train(file, store)) == len(predict(file, store)) == 60


@pytest.mark.parametrize("seed", range(12))
def test_any_few_rows_come_back_line_for_line(store, tmp_path, seed):
    random = np.random.default_rng(seed)
    frame = sparse_start().assign(colour=random.choice(["red", "blue"], 60))
    frame = frame[list(random.permutation(frame.columns))]
    train(frame, store, "--label", "y", "--nullable", "all")
    model = marginserve.load("m", store=store)
    for header in (True, False):
        for count in (1, 2, 5, 30):
            some = frame.sample(count, random_state=seed).drop(columns="y")
            some = some.mask(random.random(some.shape) < 0.45)
            file = write(tmp_path / "a.csv", some.to_csv(index=False, header=header))
            found = predict(file, store, *([] if header else ["--no-header"]))
            assert [float(row["score"]) for row in found] == pytest.approx(model.predict(some).score)


def test_a_header_above_nearly_empty_columns(store, tmp_path):
    lines = ["size,y,,,", *["small,no,,,", "large,yes,,,"] * 15]
    lines[24] = "large,yes,ask,the,owner"
    file = write(tmp_path / "a.csv", "\n".join(lines))
    for flags in (["--label", "y"], ["--label", 2]):
        manifest = train(file, store, *flags)
        assert (row_count(manifest), manifest["source"]["label"]) == (30, "y")


def test_a_table_of_words_keeps_the_rows_of_a_class_that_comes_first(store, tmp_path):
    frame = pd.DataFrame({"shade": ["dark", "pale"] * 40, "y": ["once"] + ["first"] * 19 + ["later"] * 60})
    assert row_count(train(write(tmp_path / "a.csv", frame.set_index("shade").rename_axis("").to_csv()), store)) == 80


def test_what_is_passed_over_is_named(store, tmp_path):
    header, _, body = sparse_start().to_csv(index=False).partition("\n")
    file = write(tmp_path / "a.csv", f"Survey\n\nof 2024,,,,\n{header}\ncm,kg,,,\n{body},,,,\nTotal,1,2,3,\n")
    notes = " ".join(train(file, store)["source"]["notes"])
    result = command("predict", "m", file, "--store", store)
    assert len(result.stdout.splitlines()) == 61
    for text in (notes, result.stderr):
        for part in (
            "line 1 to line 3 above the table, starting 'Survey'",
            "line 5, which gives units",
            "line 66",
            "line 67",
        ):
            assert part in text


def test_a_bad_cell_costs_only_its_own_row(store, tmp_path):
    frame = sparse_start().assign(id=range(100, 160), note="x").astype({"a": object})
    train(frame, store, "--label", "y", "--scale", "none", "--C", 100)
    expected = predict(store.parent / "m.csv", store, "--id", "id", "--id", "note")
    assert list(expected[0])[:3] == ["id", "note", "label"]
    frame.loc[[0, 20, 30], "a"] = [None, "lots", 1.7e308]
    frame.loc[30, "b"] = 1.7e308 * np.sign(np.prod(marginserve.load("m", store=store).scorer.weights[:2]))
    file = write(tmp_path / "a.csv", frame.to_csv(index=False))
    result = command("predict", "m", file, "--store", store, "--id", "id", code=1)
    lines = [line.split(",") for line in result.stdout.splitlines()[1:]]
    assert [line[0] for line in lines] == [row["id"] for row in expected]
    assert [line[1] for line in lines] == ["" if at in (0, 20, 30) else row["label"] for at, row in enumerate(expected)]
    for part in (
        "line 2, 'a' has no value",
        "--nullable",
        "line 22, 'a' is not a finite number",
        "line 32, the row",
        "3 rows",
    ):
        assert part in result.stderr
    measured = command("evaluate", "m", file, "--store", store, "--json", code=1)
    assert json.loads(measured.stdout)["rows"] == 57 and "line 22" in measured.stderr


def test_a_lone_column_s_empty_line_is_a_row(store, tmp_path):
    train(sparse_start(), store, "--features", "a")
    result = command("predict", "m", write(tmp_path / "a.csv", 'a\n1\n\n2\n""\n3\n'), "--store", store, code=1)
    assert [bool(line.strip(",")) for line in result.stdout.splitlines()[1:]] == [True, False, True, False, True]


def test_a_header_of_numbers_is_not_scored(store, tmp_path):
    frame = sparse_start(gapped=0).set_axis(range(5), axis=1)
    train(frame, store)
    assert len(predict(write(tmp_path / "a.csv", frame[:3].drop(columns=4).to_csv(index=False)), store)) == 3


def test_an_empty_last_column_that_could_shift_the_others_is_refused(store, tmp_path):
    train(sparse_start().reset_index(), store)
    message = command(
        "predict", "m", write(tmp_path / "a.csv", "7,1,2,3,\n8,1,2,3,\n"), "--store", store, code=1
    ).stderr
    assert "Add a header" in message


@pytest.mark.parametrize("quote", ['"open', '"half" quoted', '12" or 14"'])
def test_a_tab_file_s_bare_quote_is_text(store, tmp_path, quote):
    notes = ["plain", quote, "plain", 'says "so"', "plain"] * 12
    lines = (f"{note}\t{row.a}\t{row.y}\n" for note, row in zip(notes, sparse_start().itertuples(), strict=True))
    manifest = train(write(tmp_path / "a.tsv", "note\ta\ty\n" + "".join(lines)), store)
    assert (row_count(manifest), set(manifest["model"]["features"][0]["categories"])) == (60, set(notes))


def test_a_tab_file_s_quoted_cell_may_still_span_lines(store, tmp_path):
    frame = sparse_start().assign(note=["one\ntwo", "three"] * 30)
    manifest = train(write(tmp_path / "a.tsv", frame.to_csv(index=False, sep="\t")), store, "--label", "y")
    assert manifest["model"]["features"][-1]["categories"] == ["one\ntwo", "three"]
