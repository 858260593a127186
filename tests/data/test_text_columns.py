"""Which columns are free text, and when it is used."""

import uuid

import numpy as np
import pandas as pd
import pytest

from marginserve.core.raw.columns import ArrayColumn
from marginserve.core.raw.spelling import GAP_WORDS
from marginserve.data.kind_inference import infer_kind
from tests.support import ROOT, train, write
from tests.texts import tickets

ROWS = range(200)
SENTENCES = list(tickets(200)["text"])


def kinds(manifest):
    return {each["name"]: each["type"] for each in manifest["model"]["features"]}


@pytest.mark.parametrize(
    ("cells", "is_text"),
    [
        (SENTENCES, True),
        (SENTENCES[:4], True),
        (SENTENCES[:20] * 10, True),
        ([f"2024-03-{at % 28 + 1:02} 10:{at % 60:02} the disk said {SENTENCES[at]}" for at in ROWS], True),
        ([f"送餐很快{chr(0x5000 + at)}" for at in ROWS], True),
        ([*SENTENCES[:30], *[""] * 170], True),
        (["Bank transfer (automatic)", "Credit card (automatic)", "Mailed check"] * 60, False),
        ([str(uuid.UUID(int=(at + 7) ** 30 % 2**128)) for at in ROWS], False),
        ([f"INV 2021 {at:05}" for at in ROWS], False),
        ([f"user.{chr(97 + at % 26)}{chr(97 + at // 26)}@example.com" for at in ROWS], False),
        ([f"Monday, March {at % 28 + 1}, {1900 + at}" for at in ROWS], False),
    ],
)
def test_free_text_is_told_from_ids_dates_and_categories(cells, is_text):
    assert infer_kind("a", 1, ArrayColumn.of_list(cells), GAP_WORDS).is_prose == is_text


def test_text_is_used_when_it_is_all_there_is_and_ids_stay_out(store):
    frame = tickets().assign(subject=tickets(seed=1)["text"], ref=[f"T-{at}" for at in range(300)])
    manifest = train(frame.assign(customer_id=[f"c{at % 60}" for at in range(300)]), store, "--label", "topic")
    assert kinds(manifest) == {"text": "text", "subject": "text"}
    assert list(manifest["source"]["left_out"]) == ["ref", "customer_id"]
    assert "'text' is used as free text, since there is nothing else to learn from." in manifest["source"]["notes"]
    assert manifest["test"]["accuracy"] > 0.95


def test_beside_other_columns_a_named_model_needs_the_flag_once(store):
    frame, flags = tickets().assign(age=np.arange(300) % 7), ["--label", "topic", "--C", 1]
    assert "--text" in train(frame, store, *flags, name="plain")["source"]["left_out"]["text"]
    both = {"text": "text", "age": "number"}
    assert kinds(train(frame, store, *flags, "--features", "text,age", name="chosen")) == both
    assert kinds(train(frame, store, *flags, "--text", "text")) == both
    assert kinds(train(frame, store, *flags)) == both


def test_a_file_with_only_codes_names_the_flag(store):
    frame = pd.DataFrame({"host": [f"site{at}.example" for at in ROWS], "label": ["good", "bad"] * 100})
    assert "--text" in train(frame, store, code=1)


def test_a_long_text_in_a_file_is_read_up_to_the_limit(store):
    frame = tickets(60)
    frame.loc[3, "text"] = 'a "long",\nstory ' * 15_000
    assert kinds(train(frame, store)) == {"text": "text"}
    frame.loc[3, "text"] *= 2
    message = train(frame, store, code=1)
    assert "line 5" in message and "limit of 250,000 characters" in message and len(message) < 300


@pytest.mark.parametrize("columns", [["text", "topic"], ["topic", "text"]])
def test_a_letter_of_several_lines_is_one_row_but_stray_quotes_are_refused(store, tmp_path, columns):
    frame = tickets(60)[columns]
    letters = frame.assign(text="Hello,\nAs I said, " + frame["text"] + "\nThanks, Sam")
    manifest = train(letters, store, "--label", "topic", "--test-fraction", 0)
    assert manifest["data"]["train_rows"] == 60
    frame.loc[[20, 22], "text"] = ["'open", "a screen of 12'"]
    file = write(tmp_path / "a.csv", frame.to_csv(index=False).replace("'", '"'))
    assert "Lines 22 to 24 are read as one row" in train(file, store, "--label", "topic", code=1)


def test_the_example(store):
    manifest = train(ROOT / "service" / "marginserve" / "examples" / "tickets.csv", store)
    assert manifest["test"]["accuracy"] > 0.7
