import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import (
    average_precision_score,
    confusion_matrix,
    log_loss,
    precision_recall_fscore_support,
    roc_auc_score,
)

import marginserve
from marginserve.training.evaluation import answers_of, evaluate
from marginserve.training.metrics import METRICS, Answers
from tests.support import blobs, command, customers, train, write


@pytest.mark.parametrize("count", [2, 3])
def test_figures_agree_with_scipy_and_scikit_learn(count):
    X, actual = blobs(classes=count, noise=1.5)
    prediction = marginserve.fit(X.round(), actual, positive=0 if count == 2 else None, probability=True).predict(
        X.round()
    )
    answers, predicted, chances = answers_of(prediction, actual), prediction.label, prediction.probabilities
    result = evaluate(answers, tuple(range(count)))
    precision, recall, f1, _ = precision_recall_fscore_support(actual, predicted, average=None)
    judged = range(1 if count == 2 else count)
    expected = {
        "auc": np.mean([roc_auc_score(actual == at, chances[:, at]) for at in judged]),
        "average_precision": np.mean([average_precision_score(actual == at, chances[:, at]) for at in judged]),
        "log_loss": log_loss(actual, chances),
        "balanced_accuracy": recall.mean(),
    }
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected)
    expected |= {"f1": f1[judged].mean(), "accuracy": np.mean(actual == predicted)}
    expected |= {"recall": recall[judged].mean(), "precision": precision[judged].mean()}
    assert {name: abs(credit(answers).mean()) for name, credit in METRICS.items()} == pytest.approx(expected)
    for each in result.thresholds or ():
        is_named = chances[:, 0] >= each.probability
        assert (each.precision, each.recall) == pytest.approx(
            (np.mean(actual[is_named] == 0), np.mean(is_named[actual == 0]))
        )
    assert result.confusion == confusion_matrix(actual, predicted).tolist()
    assert [each.precision for each in result.classes] == pytest.approx(precision)
    assert [each.recall for each in result.classes] == pytest.approx(recall)
    assert result.interval == pytest.approx(
        binomtest(int((actual == predicted).sum()), 200).proportion_ci(method="wilson")
    )


def test_the_terminal_report(store, tmp_path):
    file = write(tmp_path / "churn.csv", customers().to_csv(index=False))
    text = " ".join(command("train", file, "--store", store, "--C", 1e-6).stdout.split())
    for part in ("churn version 1", "240 rows to train, 60 to test", "id (a row number or id)", "positive: yes"):
        assert part in text
    assert "95% interval" in text and "Always answering no" in text and "precision" in text
    assert "only ever predicts one class, 'no'. Try --class-weight balanced" in text


@pytest.mark.parametrize("classes", [2, 40])
def test_the_terminal_report_fits_a_screen_and_ends_with_its_warnings(store, classes):
    X, y = blobs(1200, 60, classes)
    frame = pd.DataFrame(X).add_prefix("a_long_name_").assign(leak=y, y=[f"the class number {at}" for at in y])
    done = marginserve.train(frame, name="m", store=store, algorithm="perceptron", epochs=12)
    body, *warnings = done.report.split("\n\nWarning: ")
    assert [" ".join(each.split()) for each in warnings] == done.warnings != []
    *lines, path = body.splitlines()
    assert len(lines) <= 20 and max(map(len, lines)) <= 110 and path.endswith("report.html")
    assert "a_long_name_59" not in body and "a_long_name_59" in done.report_path.read_text()


def test_the_perceptron_records_each_epoch(store):
    manifest = train(customers(), store, "--algorithm", "perceptron", "--epochs", 4)
    assert [each["epoch"] for each in manifest["epochs"]] == [1, 2, 3, 4]
    assert manifest["epochs"][-1]["test_accuracy"] == manifest["test_accuracy"]


def test_names_stay_text_in_the_page_and_the_terminal(store, tmp_path):
    frame = (
        customers()[["age", "income", "churn"]]
        .rename(columns={"age": "<script>x</script>"})
        .replace("yes", "\x1b[2J<b>")
    )
    output = command("train", write(tmp_path / "m.csv", frame.to_csv(index=False)), "--store", store).stdout
    page = (store / "m" / "1" / "report.html").read_text()
    assert "\\x1b[2J" in output
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    assert "Rings mark support vectors" in page and "http" not in page.replace("http-equiv", "")


def test_lift_counts_tied_rows_in_proportion():
    labels, scores = np.repeat([0, 1, 0, 1], [10, 10, 5, 75]), np.repeat([2.0, 1], [20, 80])
    assert evaluate(Answers.of(labels, labels, scores[:, None]), ("a", "b")).lift == pytest.approx(0.5 / 0.15)


@pytest.mark.parametrize(
    "flags",
    [
        ["--scale", "none"],
        ["--kernel", "rbf"],
        ["--scale", "ramps", "--test-fraction", 0],
        ["--algorithm", "perceptron", "--averaged"],
    ],
    ids=str,
)
def test_the_features_are_ranked_by_what_they_tell_and_not_by_their_weights(store, flags):
    X, _ = blobs(800, 4)
    frame = pd.DataFrame(
        {"noise": X[:, 0] / 100, "weak": X[:, 1], "strong": 100 * X[:, 2], "y": X[:, 1] + 3 * X[:, 2] + X[:, 3] > 0}
    )
    assert [each["feature"] for each in train(frame, store, *flags)["importance"]] == ["strong", "weak", "noise"]


def test_the_page_draws_the_curves(store):
    train(customers(), store, "--scale", "ramps", "--C", "0.1,1")
    page = (store / "m" / "1" / "report.html").read_text()
    for part in (
        "Calibration",
        "ROC curve",
        "recall by threshold",
        "Gains",
        "The curve of age",
        "features matter",
        "Search:",
    ):
        assert part in page
