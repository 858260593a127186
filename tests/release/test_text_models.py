"""Text in the search, the split, the gate and the reports."""

import numpy as np
import pandas as pd
import pytest

import marginserve
from marginserve.core.explanation import explain
from marginserve.core.features import features
from marginserve.training.fitting import model as fitting
from tests.support import customers
from tests.texts import TOPICS, tickets


def test_text_joins_other_columns_only_if_it_clearly_helps(store):
    frame = customers(500).assign(chat=tickets(500, seed=1)["text"])
    idle = marginserve.train(frame, name="idle", store=store, label="churn")
    assert idle.manifest.source.left_out["chat"] == "free text that did not clearly help"
    assert "chat" in idle.model.features.ignored

    complaints = tickets(500, seed=2)
    frame = frame.assign(
        complaint=complaints["text"], churn=frame["churn"].where(complaints["topic"] != "login", "yes")
    )
    helped = marginserve.train(frame, name="m", store=store, label="churn")
    assert helped.model.features.names == ("age", "income", "plan", "member", "complaint")
    assert "'complaint' is used as free text, since it clearly helps." in helped.manifest.source.notes
    assert helped.test_accuracy > 0.85 and helped.manifest.flags.endswith("--text complaint --refit")
    assert marginserve.train(frame, name="m", store=store, label="churn", seed=1).model.features.text


def test_a_text_column_with_nothing_in_it_can_be_named(store):
    done = marginserve.train(customers().assign(note=""), name="m", store=store, label="churn", text="note")
    assert done.test_accuracy > 0.85 and done.manifest.words == [[], []]


def test_a_name_that_recurs_with_its_label_does_not_pass_for_help(store):
    people = customers(150).drop(columns="id")
    people["who"] = [f"Mx Sam {chr(97 + at % 26) * 3}o {chr(97 + at // 26) * 2}son" for at in range(150)]
    people["churn"] = np.random.default_rng(0).permutation(people["churn"])
    frame = pd.concat([people] * 4).assign(age=np.arange(600) % 60, income=1)
    assert "who" in marginserve.train(frame, name="m", store=store, label="churn").manifest.source.left_out


def test_the_label_may_stand_before_the_text_and_copies_stay_on_one_side(store):
    frame = tickets(250)[["topic", "text"]].assign(topic=np.random.default_rng(5).choice(["a", "b"], 250))
    done = marginserve.train(pd.concat([frame] * 4), name="m", store=store)
    assert done.manifest.source.label == "topic"
    assert done.test_accuracy < 0.75  # The labels are random, so only a leak could do better.


def test_the_reports_list_words_and_the_gate_holds_back_a_worse_model(store):
    frame = tickets(400).replace({"billing": "<i>billing"})
    done = marginserve.train(frame, name="m", store=store)
    assert len(done.manifest.search.trials) == 2
    assert all(set(own) <= set(words) for own, words in zip(TOPICS.values(), done.manifest.words, strict=True))
    assert "Text      text" in done.report and "courier" in done.report
    page = done.report_path.read_text()
    assert "<bdi>courier</bdi>" in page and "<i>billing" not in page
    worse = marginserve.train(frame, name="m", store=store, C=1e-6, loss="squared")
    assert "clearly worse" in worse.held_back[0]


@pytest.mark.parametrize("options", [{}, {"multiclass": "rest"}, {"kernel": "rbf"}, {"kernel": "poly"}])
def test_words_add_up_to_their_own_feature_s_contribution(options):
    frame = tickets().assign(subject=tickets(seed=1)["text"], age=np.arange(300) % 9)
    model = marginserve.fit(frame.drop(columns="topic"), frame["topic"], **options)
    rows = model.features.encode([["my refund", "", 1], ["", "parcel is late", 2], ["refund", "refund", 3]])
    prediction = model.predict(rows)
    for found, score in zip(explain(model, rows, prediction), prediction.score, strict=True):
        assert found["base_value"] + sum(found["contributions"].values()) == pytest.approx(score)
        for name in ("text", "subject"):
            words = sum(each["weight"] for each in found["words"] if each["feature"] == name)
            assert words == pytest.approx(found["contributions"][name], abs=1e-12)


def test_characters_that_push_together_are_one_word():
    language = {
        "topics": {"good": ["好吃", "很快"], "bad": ["难喝", "太慢"]},
        "filler": list("的了是我这个也都"),
        "space": "",
    }
    frame = tickets(**language)
    model = marginserve.fit(frame["text"], frame["topic"])
    rows = model.features.encode(["我这个太慢了"])
    (found,) = explain(model, rows, model.predict(rows))
    assert (found["words"][0]["word"], found["words"][0]["starts"]) == ("太慢", [3])


def test_a_large_model_keeps_to_its_room_in_single_precision(store, monkeypatch):
    monkeypatch.setattr(features, "MAX_WEIGHTS", 900)
    monkeypatch.setattr(fitting, "MANY_WEIGHTS", 500)
    done = marginserve.train(tickets(), name="m", store=store)
    loaded, test = marginserve.load("m", store=store), tickets(100, seed=1)
    assert (loaded.scorer.weights.shape, loaded.scorer.weights.dtype) == ((300, 3), np.float32)
    rows = loaded.features.encode(test)
    prediction = loaded.predict(rows)
    assert prediction.score.tolist() == done.model.predict(test).score.tolist()
    assert np.mean(prediction.label == test["topic"]) > 0.95
    totals = [each["base_value"] + each["contributions"]["text"] for each in explain(loaded, rows, prediction)]
    assert totals == pytest.approx(prediction.score, abs=1e-12)


def test_pairs_of_many_classes_have_sparse_weights_that_score_alike(store, monkeypatch):
    monkeypatch.setattr(fitting, "MANY_WEIGHTS", 500)
    topics = {f"topic {at}": [f"{word}{at}x" for word in TOPICS["login"]] for at in range(20)}
    frame = tickets(400, topics=topics)
    marginserve.train(frame, name="m", store=store, C=10)
    model = marginserve.load("m", store=store)
    together = model.predict(frame)
    assert not isinstance(model.scorer.weights, np.ndarray) and np.mean(together.label == frame["topic"]) > 0.9
    assert model.predict(frame["text"][0]).score[0] == pytest.approx(together.score[0], abs=1e-12)
