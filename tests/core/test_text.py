"""Text as a kind of feature."""

import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

import marginserve
from marginserve.core.features import text_terms
from marginserve.core.features.features import Encoded
from marginserve.core.features.text import MAX_CHARACTERS
from marginserve.core.features.text_terms import Block
from marginserve.core.profile import Profile
from marginserve.core.wording import shared_words
from marginserve.data.arrays import from_arrays
from marginserve.errors import DataError
from marginserve.options import Options
from marginserve.release.strongest_words import strongest_words
from tests.texts import FILLER, TOPICS, tickets

REST = {"loss": "squared", "multiclass": "rest"}
ODD = ["", " ", "😀", "İİİ ΣΑΣ", "a\0b", "\ud800", "x" * 40_000, "很好吃 wifi", "!", "\U0010ffff", "late\r\nparcel"]


def counts(*cells):
    times, buckets, _ = Block(np.array([cells], dtype=object)).counts()
    return dict(zip(buckets.tolist(), times.tolist(), strict=True))


@pytest.fixture(scope="module")
def model():
    frame = tickets()
    return marginserve.fit(frame["text"], frame["topic"], **REST)


def test_the_hashes_never_change():
    """Saved models hold them."""
    assert list(counts("Card é 好😀")) == [
        *(382992, 398017, 454490, 589364, 660949, 670996, 806132, 932275, 1380095),
        *(1415727, 1441007, 1790189, 2578715, 2696589, 2978102, 3050357, 3059387),
    ]
    assert counts("ab", "ab") == {113220: 2, 144883: 2, 861006: 1, 1909582: 1}


def test_terms_are_words_near_pairs_and_pieces():
    words = ["my", "card", ",", "my", "card", "is", "late"]
    terms = Counter([*words, *((gap, *pair) for gap in (1, 2) for pair in zip(words, words[gap:], strict=False))])
    padded = [f" {word} " for word in words if word != ","]
    terms.update(("piece", word[at : at + n]) for word in padded for n in (3, 5) for at in range(len(word) - n + 1))
    assert sorted(counts("My card,  my card\nis late").values()) == sorted(terms.values())
    assert counts("ＣＡＲＤ’s İş ΟΔΟΣ") == counts("card's iş οδοσ")


@pytest.mark.parametrize(
    ("first_letter", "letters", "space"),
    [
        (0x430, 6, " "),
        (0x627, 5, " "),
        (0x915, 4, " "),
        (0x4E00, 2, ""),
        (0xE01, 5, ""),
        (0xAC00, 3, ""),
        (0x1F600, 2, ""),
    ],
)
def test_any_script_is_learned(first_letter, letters, space):
    random = np.random.default_rng(0)

    def words(count):
        return ["".join(map(chr, first_letter + random.integers(0, 19, letters))) for _ in range(count)]

    language = {"topics": {"a": words(5), "b": words(5)}, "filler": words(20), "space": space}
    train, test = tickets(400, 0, **language), tickets(200, 1, **language)
    fitted = marginserve.fit(list(train["text"]), train["topic"])
    assert np.mean(fitted.predict(list(test["text"])).label == test["topic"]) > 0.9


def test_a_text_scores_the_same_alone_in_a_batch_and_across_blocks(model):
    texts = [*ODD, *tickets(2500, seed=1)["text"], *ODD]
    together = model.predict(texts).score
    places = [*range(20), *range(1015, 1045), *range(len(texts) - 15, len(texts))]
    assert [model.predict(texts[at]).score[0] for at in places] == together[places].tolist()
    assert pickle.loads(pickle.dumps(model)).predict(texts[::-1]).score.tolist() == together[::-1].tolist()
    assert len(set(model.predict(["", None, np.nan, "  ", "N/A"]).score)) == 1
    assert model.predict(pd.DataFrame({"text": []})).label.tolist() == []


def test_texts_may_come_as_a_list_a_series_or_a_dataframe(model):
    frame = tickets()
    expected = model.predict(frame).score.tolist()
    for X in (list(frame["text"]), frame["text"].to_numpy(str), pl.Series(list(frame["text"])), frame[["text"]]):
        assert marginserve.fit(X, frame["topic"], **REST).predict(X).score.tolist() == expected


def test_a_column_of_single_words_is_text_when_named():
    frame = pd.DataFrame({"host": [f"{word}{at}.example" for at in range(30) for word in ("casino", "library")]})
    with pytest.raises(DataError, match="name it in `text`"):
        marginserve.fit(frame, [1, 0] * 30)
    assert marginserve.fit(frame, [1, 0] * 30, text="host").predict(["mycasino.test"]).label.tolist() == [1]


@pytest.mark.parametrize("options", [REST, {}, {"kernel": "rbf"}, {"algorithm": "perceptron"}])
def test_several_texts_mix_with_numbers_and_categories(options):
    """The same word means one thing as a praise and the opposite as a complaint."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: tickets(700, seed)["text"] for seed, name in enumerate(["praise", "complaint"])})
    frame = frame.assign(age=random.normal(size=700), plan=random.choice(["basic", "pro"], 700))
    has = {name: frame[name].str.contains("|".join(TOPICS["billing"])) * 2.0 for name in ("praise", "complaint")}
    y = has["praise"] - has["complaint"] + frame["age"] + (frame["plan"] == "pro") > 0.5
    fitted = marginserve.fit(frame[:500], y[:500], **options)
    assert [kind.key for kind, _ in fitted.features] == ["text", "text", "number", "category"]
    assert np.mean(fitted.predict(frame[500:]).label == y[500:]) > 0.82


def test_one_text_can_be_shuffled_and_leave_the_other():
    frame = pd.DataFrame({"a": tickets(50)["text"], "b": tickets(50, 1)["text"]})
    data = from_arrays(frame, [0, 1] * 25)
    features, backwards = data.features.learn(data.rows, Options()), np.arange(50)[::-1]
    mixed = features.mixed(data.rows, data.rows[backwards], features.names[1:]).parts[0]
    expected = features.encode(frame.assign(b=frame["b"].to_numpy()[backwards]))
    assert (features.vectorise(Encoded([mixed])) != features.vectorise(expected)).nnz == 0


def test_folds_reuse_the_terms_that_were_counted_once(monkeypatch):
    frame = tickets()
    data, fold = from_arrays(frame["text"], frame["topic"]), np.arange(0, 300, 3)
    fresh = pickle.loads(pickle.dumps(data.rows[fold]))
    expected = data.features.learn(fresh, Options()).vectorise(fresh)
    data.features.learn(data.rows, Options())
    monkeypatch.delattr(text_terms.Block, "counts")
    assert (data.features.learn(data.rows[fold], Options()).vectorise(data.rows[fold]) != expected).nnz == 0


def test_texts_that_are_all_empty_can_be_fitted():
    fitted = marginserve.fit(pd.DataFrame({"x": [0, 1] * 5, "note": [None] * 10}), [0, 1] * 5, text="note")
    assert fitted.predict([[0, "hello"], [1, ""]]).label.tolist() == [0, 1]


def test_memory_is_bounded_up_to_the_limit_and_more_is_refused(model):
    longest = (" ".join(tickets()["text"]) * 30)[: MAX_CHARACTERS - 1] + "."
    tracemalloc.start()
    scores = model.predict([longest] * 30).score
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(scores)) == 1 and peak < 40e6
    with pytest.raises(DataError, match="longer than the limit of 250,000 characters"):
        model.predict([longest + "."])


def test_drift_shows_when_the_wording_shifts(model):
    def drift(frame):
        counts = np.vstack([profile.count_features(features, features.encode(frame)), profile.counts[-1]])
        return profile.drift(counts)[0]

    features = model.features
    profile = Profile.of(features, features.encode(tickets(1000)), np.arange(100.0), {})
    assert drift(tickets(500, seed=1)) < 0.05
    assert drift(tickets(500, seed=1, filler=[*FILLER[3:], "pls", "thx", "asap"])) > 0.25
    assert drift(tickets(500, seed=1).assign(text="")) > 0.25


@pytest.mark.parametrize("options", [REST, {}])
def test_the_strongest_words_are_only_those_that_many_rows_share(options):
    frame = tickets()
    billing = frame.index[frame["topic"] == "billing"]
    frame.loc[billing[:9], "text"] += " Wojciechowska"
    frame.loc[billing[10:50], "text"] += " call 07700900123"
    frame.loc[billing[50:70], "text"] = "from Abernathy"
    data = from_arrays(frame["text"], frame["topic"])
    found = strongest_words(marginserve.fit(frame["text"], frame["topic"], **options), data)
    for words, expected in zip(found, TOPICS.values(), strict=True):
        assert set(expected) <= set(words) <= {*expected, *FILLER, "call"}


def test_shared_words_of_a_script_with_no_spaces():
    assert shared_words([f"{chr(0x5000 + at)}好吃！" for at in range(10)]) == ["吃", "好", "好吃"]
