import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import marginserve
from marginserve.errors import DataError, FitError, OptionError
from marginserve.training.thresholds import Cuts, choose_threshold
from tests.support import blobs, customers, predict, records, serving, train, write

MODELS = [
    {},
    {"loss": "squared", "multiclass": "rest"},
    {"kernel": "rbf"},
    {"algorithm": "perceptron", "averaged": True},
]


def skewed(rows, seed=0):
    X, _ = blobs(rows, 4, seed=seed)
    return X[:, :3], np.where(X[:, 0] + X[:, 1] + X[:, 3] > 2, "yes", "no")


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("options", MODELS, ids=str)
def test_probabilities_are_true_to_fresh_rows_and_agree_with_the_label(classes, options):
    (X, y), (fresh, truth) = (blobs(rows, 4, classes, noise=1.2, seed=seed) for rows, seed in ((1500, 0), (6000, 1)))
    model = marginserve.fit(X, y, probability=True, **options)
    prediction = model.predict(np.vstack([fresh, 1e4 * fresh[:50]]))
    chances = prediction.probabilities
    assert chances.sum(axis=1) == pytest.approx(1) and chances.min() >= 0
    assert np.array_equal(chances.argmax(axis=1), prediction.class_index)
    assert prediction.probability == pytest.approx(
        model.predict(np.vstack([fresh, 1e4 * fresh[:50]]), every_class=False).probability
    )
    said, is_right = prediction.probability[:6000], prediction.label[:6000] == truth
    for third in np.array_split(np.argsort(said), 3):
        assert said[third].mean() == pytest.approx(is_right[third].mean(), abs=0.06)
    peer = log_loss(truth, LogisticRegression().fit(X, y).predict_proba(fresh))
    assert log_loss(truth, chances[:6000, np.argsort(model.classes)]) < peer + 0.08


def test_a_model_that_memorises_is_not_sure_of_itself():
    X, _ = blobs(400)
    model = marginserve.fit(X, np.arange(400) % 2, kernel="rbf", gamma=30, C=100, probability=True)
    assert model.predict(blobs(400, seed=1)[0]).probability.mean() < 0.6


def test_class_weights_move_the_label_and_leave_the_probability_true():
    fresh, truth = skewed(5000, 1)
    prediction = marginserve.fit(*skewed(2000), class_weight="balanced", probability=True).predict(fresh)
    assert np.mean(prediction.label == "yes") > 1.8 * np.mean(truth == "yes")
    assert prediction.probabilities[:, 0].mean() == pytest.approx(np.mean(truth == "yes"), abs=0.02)


def test_the_test_rows_play_no_part(store, tmp_path):
    for at in (1, 2):
        train(
            customers(),
            store,
            "--threshold",
            "recall=0.9",
            "--force",
            "--test",
            write(tmp_path / "t.csv", customers(seed=at).to_csv(index=False)),
        )
    first, second = (marginserve.load("m", at, store=store).predict(customers()) for at in (1, 2))
    assert np.array_equal(first.probabilities, second.probabilities) and np.array_equal(first.label, second.label)


@pytest.mark.parametrize("threshold", [0.2, "recall=0.9", "precision=0.8"])
def test_a_threshold_gives_what_was_asked_and_changes_only_the_label(threshold):
    fresh, truth = skewed(20_000, 1)
    model = marginserve.fit(*skewed(4000), loss="squared", threshold=threshold)
    cut, plain = model.predict(fresh), marginserve.fit(*skewed(4000), loss="squared", probability=True).predict(fresh)
    is_named = cut.label == "yes"
    assert np.array_equal(is_named, cut.score >= model.decision.threshold) and np.array_equal(is_named, cut.sign == 1)
    for field in ("score", "distance_to_boundary", "distance_to_margin", "probabilities"):
        assert np.array_equal(getattr(cut, field), getattr(plain, field))
    assert cut.probability == pytest.approx(np.where(is_named, *cut.probabilities.T))
    reached = {
        0.2: (cut.probabilities[is_named, 0].min(), 0.2, 0.001),
        "recall=0.9": (is_named[truth == "yes"].mean(), 0.9, 0.04),
        "precision=0.8": (np.mean(truth[is_named] == "yes"), 0.8, 0.07),
    }
    found, wanted, slack = reached[threshold]
    assert found == pytest.approx(wanted, abs=slack)


def test_thresholds_that_cannot_be(store):
    for threshold in (0, 1, "recall=2", "f1=0.5", "high"):
        with pytest.raises(OptionError, match="threshold must be"):
            marginserve.fit(*blobs(), threshold=threshold)
    with pytest.raises(DataError, match="needs two classes"):
        marginserve.fit(*blobs(classes=3), threshold=0.3)
    same = pd.DataFrame({"a": [0, 1] * 50, "y": [0, 0, 1, 1] * 25})
    assert "No threshold gives a precision of 90%" in train(same, store, "--threshold", "precision=0.9", code=1)


def test_every_interface_gives_them(store, tmp_path):
    frame = customers().assign(churn=lambda frame: np.where(frame["age"] < 30, "young", frame["churn"]))
    train(frame, store)
    cut = train(customers(), store, "--threshold", 0.25, name="cut")["model"]
    model, rows = marginserve.load("m", store=store), records(frame[:20])
    expected, names = model.predict(frame[:20]), [f"probability_{label}" for label in model.classes]
    lines = pd.DataFrame(predict(write(tmp_path / "a.csv", frame[:20].to_csv(index=False)), store, "--probabilities"))
    assert list(lines)[-5:] == ["warnings", "probability", *names]
    assert lines[names].to_numpy(float) == pytest.approx(expected.probabilities)
    with serving(store) as server:
        assert (server.get("/models/cut").json()["threshold"], cut["threshold_probability"]) == (
            cut["threshold"],
            pytest.approx(0.25),
        )
        for path, body in (("/predict", {"model": "m"}), ("/v1/models/m:predict", {})):
            for wanted, count in ((True, 3), (2, 2), (99, 3), (False, 0)):
                replies = server.post(path, json=body | {"instances": rows, "probabilities": wanted}).json()[
                    "predictions"
                ]
                assert [each["probability"] for each in replies] == pytest.approx(expected.probability)
                for each, chances in zip(replies, expected.probabilities, strict=True):
                    likeliest = [
                        {"label": model.classes[at], "probability": pytest.approx(chances[at])}
                        for at in np.argsort(-chances)
                    ]
                    assert each.get("probabilities", []) == likeliest[:count]
        assert {
            server.predict(model="m", features=rows[0], probabilities=each).status_code for each in (0, -1, 1.5, "2")
        } == {422}
        tensors = [
            {"name": name, "shape": [20], "datatype": "BYTES", "data": [row[name] for row in rows]}
            for name in model.features.names
        ]
        reply = server.post(
            "/v2/models/m/infer", json={"inputs": tensors, "outputs": [{"name": "probabilities"}]}
        ).json()
        assert np.reshape(reply["outputs"][0]["data"], reply["outputs"][0]["shape"]) == pytest.approx(
            expected.probabilities
        )


def test_a_number_far_outside_the_training_range_is_flagged_and_counted(store):
    train(customers(), store)
    rows = [[age, 2000, "pro", True] for age in (-999, 10, 90, 400)]
    assert list(marginserve.load("m", store=store).predict(rows).warnings) == [0, 3]
    with serving(store) as server:
        replies = server.predict(instances=rows).json()["predictions"]
        assert [each.get("warnings", [""])[0][:22] for each in replies] == [
            "age: this value is far",
            "",
            "",
            "age: this value is far",
        ]
        assert server.metric("out_of_range_total", model="m", feature="age") == 2


def test_a_precision_that_is_just_missed_does_not_read_as_reached():
    scores, is_positive = np.ones(1000), np.arange(1000) >= 8
    with pytest.raises(FitError, match=r"precision of 99\.4% .* the best is 99\.2%"):
        choose_threshold("precision=0.994", None, Cuts.of(scores, is_positive, np.ones(1000)))
