import json
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pytest
from sklearn import metrics

from marginserve.release import tally
from marginserve.store import log_lines
from marginserve.store.log_folder import LogFolder
from marginserve.store.log_lines import Line, ShadowAnswer
from tests.support import command, write

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)


def line(row_id, label, probability=0.9, version=1, time=MONDAY, model="churn", score=1.0, shadow=None):
    return Line(time, "r", model, version, "live", row_id, label, score, probability, 0.0, shadow)


@pytest.fixture
def evaluate(zoo, tmp_path):
    def run(lines, labels, *flags, name="churn", code=0):
        LogFolder(tmp_path / "log", 100).append(msgspec.json.Encoder().encode_lines(lines))
        arguments = [name, write(tmp_path / "labels.csv", labels), "--log", tmp_path / "log", "--store", zoo]
        result = command("evaluate", *arguments, "--id", "id", "--json", *flags, code=code)
        return result.stderr if code else json.loads(result.stdout)

    return run


@pytest.mark.parametrize(("most_ranked", "tolerance"), [(10_000, 1e-9), (2000, 0.03)])
def test_the_figures_are_scikit_learns_and_counts_stay_exact_past_the_sample(
    evaluate, monkeypatch, most_ranked, tolerance
):
    monkeypatch.setattr(tally, "MAX_RANKED_ROWS", most_ranked)
    monkeypatch.setattr(log_lines, "BLOCK_BYTES", 50_000)
    random = np.random.default_rng(0)
    chances = np.sort(random.random(5000))  # Sorted, so that a sample of the first or the last rows would be wrong.
    truth, said = (np.where(chances > cut, "yes", "no").tolist() for cut in (random.random(5000), 0.3))
    own = np.where(chances > 0.3, chances, 1 - chances).tolist()
    labels = "id,churn\n" + "".join(f"{at},{label}\n" for at, label in enumerate(truth))
    result = evaluate(list(map(line, range(5000), said, own)), labels)
    found = result["versions"][0]["evaluation"]
    assert found["confusion"] == metrics.confusion_matrix(truth, said, labels=["yes", "no"]).tolist()
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, chances), abs=tolerance)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, chances), abs=tolerance)
    assert ("sample" in "".join(result["notes"])) == (most_ranked < 5000)


def test_a_version_number_that_two_models_have_had_is_ranked_by_its_scores(evaluate, monkeypatch):
    monkeypatch.setattr(log_lines, "BLOCK_BYTES", 1)
    result = evaluate([line("a", "yes"), line("b", "no", None, score=-1.0)], "id,churn\na,yes\nb,no\n")
    found = result["versions"][0]["evaluation"]
    assert (found["auc"], found["log_loss"]) == (1, None)


def test_versions_shadows_and_weeks_are_kept_apart(evaluate):
    sunday, shadow = MONDAY - timedelta(seconds=1), ShadowAnswer(9, "no", -1.0, 0.8, 0.0)
    lines = [
        line("a", "yes", time=sunday),
        line("b", "yes", shadow=shadow),
        line("c", "no", time=MONDAY + timedelta(days=6)),
        line("a", "no", None, version=7),  # No longer in the store, and with no calibration.
        line("b", "no", None, version=7, score=-2.0),
        line("a", "no", model="other"),
        line(None, "no"),
    ]
    result = evaluate(lines, "id,churn\na,yes\nb,no\nc,no\nd,no\n")
    assert [result[key] for key in ("labels", "unmatched_labels", "answers", "unlabelled_answers")] == [4, 1, 6, 1]
    weeks = {
        (each["version"], each["shadow"]): [(week["monday"], week["rows"], week["accuracy"]) for week in each["weeks"]]
        for each in result["versions"]
    }
    assert weeks == {
        (1, False): [("2026-12-28", 1, 1), ("2027-01-04", 2, 0.5)],
        (7, False): [("2027-01-04", 2, 0.5)],
        (9, True): [("2027-01-04", 1, 1)],
    }
    assert [each["live_accuracy"] for each in result["versions"]] == [None, None, 0]
    assert result["versions"][1]["evaluation"]["auc"] == 1


def test_ids_match_by_their_spelling_and_disputed_labels_are_left_out(evaluate):
    lines = [line(each, "yes") for each in (17, "18", "019", 2**62 + 1, "é", "twice", "disputed", None, "")]
    ids = ["17.0", " 18", "19", 2**62 + 1, 2**62, "e\u0301", "twice", "twice", "disputed", ""]
    result = evaluate(lines, "id,churn\n" + "".join(f"{each},yes\n" for each in ids) + "disputed,no\nlater,\n")
    assert (result["labels"], result["unmatched_labels"], result["versions"][0]["evaluation"]["rows"]) == (7, 2, 5)
    assert result["notes"] == ["Skipped 2 rows with no id or no label.", "Left out 1 id with two labels that differ."]


def test_three_classes(evaluate):
    lines = [line(1, "setosa", model="flowers"), line(2, "virginica", model="flowers")]
    result = evaluate(lines, "id,kind\n1,setosa\n2,versicolor\n", "--label", "kind", name="flowers")
    found = result["versions"][0]["evaluation"]
    assert (found["accuracy"], found["auc"], found["log_loss"]) == (0.5, None, None)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("id,churn\n1,yes\n", "2 lines for churn, 1 of them with no id"),
        ("customer,churn\n2,yes\n", "--id and --label name"),
        ("id,churn\n2,maybe\n", "knows only 'yes', 'no'"),
        ("id,churn\n2,\n", "No id has a label"),
    ],
)
def test_a_join_that_finds_nothing_says_why(evaluate, labels, message):
    assert message in evaluate([line(None, "yes"), line(2, "yes")], labels, code=1)
