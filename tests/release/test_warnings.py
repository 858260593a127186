import numpy as np
import pandas as pd
import pytest

from tests.support import IRIS, blobs, command, customers, train


def frame_of(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


@pytest.mark.parametrize(
    "data", [customers(), customers(60, seed=3), IRIS, frame_of(*blobs(300, 5, classes=4))], ids=range(4)
)
def test_a_clean_file_gets_no_warning(store, data):
    assert train(data, store, search=True)["warnings"] == []


@pytest.mark.parametrize(
    ("rows", "leak"),
    [
        (40, lambda is_yes: np.where(is_yes, "gone", "here")),
        (400, lambda is_yes: is_yes ^ (np.arange(400) < 4)),
        (400, lambda is_yes: is_yes * np.linspace(5, 50, 400)),
    ],
    ids=["words", "with a few errors", "an amount"],
)
def test_a_column_that_gives_the_label_away(store, rows, leak):
    frame = customers(rows)
    (warning,) = train(frame.assign(refund=leak(frame["churn"] == "yes")), store, "--label", "churn")["warnings"]
    assert "'refund' alone nearly gives the label away" in warning and "--ignore" in warning
    assert "Warning: 'refund' alone" in command("models", "show", "m", "--store", store).stdout
    assert "alone nearly gives" in (store / "m" / "1" / "report.html").read_text()


@pytest.mark.parametrize("flags", [[], ["--test-fraction", 0]])
def test_features_that_say_nothing(store, flags):
    warnings = train(frame_of(blobs()[0], blobs(seed=1)[1]), store, *flags, search=True)["warnings"]
    assert "no better than the baseline" in warnings[0] and "--label" in warnings[0]


def test_a_rare_class_collapses_the_hinge_loss_and_the_default_ranks_it(store):
    X, _ = blobs(2000, 4)
    frame = frame_of(X[:, :3], X[:, 0] + 2 * X[:, 3] > 3)
    collapsed = " ".join(train(frame, store, name="hinge")["warnings"])
    assert (
        "scores have collapsed" in collapsed
        and "--loss squared" in collapsed
        and "only ever predicts one class" in collapsed
    )
    chosen = train(frame, store, search=True)
    assert chosen["test"]["auc"] > 0.65 and "collapsed" not in " ".join(chosen["warnings"])
    assert train(frame, store, "--loss", "squared", "--threshold", "recall=0.6", name="cut")["warnings"] == []


def test_a_class_that_is_never_predicted(store):
    X, y = blobs(500)
    (warning,) = train(frame_of(X, np.where(np.arange(500) < 15, 7, y)), store)["warnings"]
    assert "never predicts '7'" in warning and "--class-weight" in warning


@pytest.mark.parametrize("seed", range(4))
def test_copies_do_not_make_luck_look_like_skill(store, seed):
    once = frame_of(blobs(150, seed=seed)[0], np.random.default_rng(seed + 50).integers(2, size=150))
    assert "no better than the baseline" in " ".join(train(pd.concat([once] * 4), store)["warnings"])


def test_no_threshold_is_advised_for_three_classes(store):
    X, _ = blobs(900)
    frame = frame_of(X, np.digitize(X[:, 0], [-1.5, 1.5]))
    manifest = train(frame, store, "--C", 1e-6)
    warnings = " ".join(manifest["warnings"] + manifest["test"]["warnings"])
    assert "only ever predicts one class" in warnings and "--threshold" not in warnings
