import pytest
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from marginserve.training.evaluation import count_confusions, evaluate
from tests.support import blobs, command, customers, train, write


def test_figures_agree_with_scipy_and_scikit_learn():
    actual, predicted = blobs(classes=3)[1], blobs(classes=3, noise=2)[1]
    result = evaluate(count_confusions(actual, predicted, 3), (0, 1, 2))
    precision, recall, *_ = precision_recall_fscore_support(actual, predicted, average=None)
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
