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


@pytest.mark.parametrize(
    "alter",
    [
        lambda text, at: text.replace(" ", " " * (1 + at), 2),
        lambda text, at: f"{text} #{at}7{len(text)}" if at else text,
    ],
    ids=["spaces", "a reference number"],
)
def test_altered_copies_do_not_make_luck_look_like_skill(store, alter):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), 5)) for _ in range(500)]
    texts, labels = [" ".join(random.choice(words, 8)) for _ in range(200)], random.choice(["a", "b"], 200)
    rows = [(alter(text, at), label) for text, label in zip(texts, labels, strict=True) for at in range(3)]
    manifest = train(pd.DataFrame(rows, columns=["text", "label"]), store, search=True)
    assert manifest["test_accuracy"] < 0.68 and "no better than the baseline" in manifest["warnings"][0]


def test_a_name_with_a_reference_is_no_copy(store):
    shops = np.random.default_rng(0).integers(0, 30, 300)
    texts = [f"SHOP{chr(65 + shop % 26)}{chr(65 + shop // 26)} REF{at}" for at, shop in enumerate(shops)]
    assert train(pd.DataFrame({"text": texts, "label": shops % 2}), store, "--text", "text")["test_accuracy"] > 0.9


def test_latest_rows_that_contradict_the_earlier_ones(store):
    X, y = blobs(100, noise=0.1)
    frame = frame_of(X, np.where(np.arange(100) < 80, y, 1 - y)).assign(at=np.arange(100))
    (warning,) = train(frame, store, "--time", "at", "--label", "y")["warnings"][:1]
    assert "of the latest 20 rows by 'at'" in warning


@pytest.mark.parametrize("flags", [[], ["--time", "day"]])
def test_a_change_of_base_rate_is_no_loss_of_skill(store, flags):
    random, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=5000, freq="h")
    is_late = random.random(5000) < np.where(np.arange(5000) < 4000, 0.15, 0.35)
    frame = pd.DataFrame({"day": days, "x": random.normal(size=5000) + 0.5 * is_late, "label": is_late})
    manifest = train(frame, store, "--loss", "squared", *flags)
    assert manifest["latest"] is None and "right on only" not in " ".join(manifest["warnings"])


@pytest.mark.parametrize(
    "filled", [lambda rows: np.resize(["rude", "late", "lost"], rows), lambda rows: np.arange(rows) / 7]
)
def test_a_column_that_is_filled_for_one_class_of_three(store, filled):
    X, y = blobs(300, classes=3, noise=2)
    frame = frame_of(X, y).assign(complaint=pd.Series(filled(300)).where(y == 1))
    (warning,) = train(frame, store, "--label", "y")["warnings"]
    assert "'complaint' alone nearly gives the label away" in warning and "which rows are '1'" in warning


@pytest.mark.parametrize("classes", [2, 3])
def test_a_search_that_finds_nothing_gives_one_piece_of_advice(store, classes):
    frame = frame_of(
        np.random.default_rng(0).normal(size=(600, 1)), np.arange(600) % classes * (np.arange(600) % 7 > 0)
    )
    (warning,) = train(frame, store, search=True)["warnings"]
    assert "features say too little" in warning and "always answering the commonest class" in warning


def test_a_common_class_is_not_called_rare(store):
    X, y = blobs(900, noise=0.1)
    frame = frame_of(X, np.where((y == 1) & (np.arange(900) % 5 < 2), 2, y))
    (warning,) = train(frame, store, "--C", 0.01)["warnings"]
    assert "never predicts '2'" in warning and "too like the others" in warning
