import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.stats import rankdata, zscore

import marginserve
from marginserve.core.explanation import explain
from marginserve.errors import DataError, OptionError
from tests.support import blobs, customers


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("scale", [None, "ranks", "ramps"])
def test_a_row_scores_the_same_alone_and_its_explanation_adds_up(kernel, classes, as_sparse, scale):
    X, y = blobs(300, 30, classes)
    X = sparse.csr_array(X * (np.linspace(0, 2.5, 30) < X)) if as_sparse else X
    model = marginserve.fit(X, y, kernel=kernel, C=100, scale=scale, relevance=scale == "ranks")
    prediction = model.predict(X)
    assert [model.predict(X[[at]]).score[0] for at in range(20)] == pytest.approx(prediction.score[:20], abs=1e-9)
    for each, score in zip(explain(model, model.features.encode(X), prediction), prediction.score, strict=True):
        assert each["base_value"] + sum(each["contributions"].values()) == pytest.approx(score, abs=1e-8)
        if kernel != "linear":
            weights = sum(vector["weight"] for vector in each["support_vectors"])
            assert each["base_value"] + weights + each["remainder"] == pytest.approx(score, abs=1e-8)


def test_kernel_scores_take_bounded_memory():
    model = marginserve.fit(*blobs(3000, noise=5), kernel="rbf")
    X = blobs(50_000)[0]
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * len(X) * len(model.scorer.vectors)


@pytest.mark.parametrize(
    ("scale", "by_hand"),
    [
        ("standard", lambda X: (X - X.mean(0)) / X.std(0)),
        ("center", lambda X: X - X.mean(0)),
        ("minmax", lambda X: 2 * (X - X.min(0)) / np.ptp(X, axis=0) - 1),
    ],
)
def test_scaling_is_part_of_the_model(scale, by_hand):
    X, y = blobs()
    X = X * [1, 10, 100] + 1e4
    expected = marginserve.fit(by_hand(X), y, scale="none").predict(by_hand(X)).distance_to_boundary
    assert marginserve.fit(X, y, scale=scale).predict(X).distance_to_boundary == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        ([0, 1], 1),
        ([-1, 1], 1),
        (["10", "9"], "10"),
        (["no", "yes"], "yes"),
        ([False, True], True),
        (["f", "m"], "f"),
        (["N", "Y"], "Y"),
        (["cat", "dog"], "cat"),
    ],
)
def test_the_positive_class_does_not_depend_on_row_order(labels, positive):
    for order in (labels, labels[::-1]):
        prediction = marginserve.fit([[0], [1]], order).predict([[0], [1]])
        assert prediction.label.tolist() == order
        assert prediction.sign.tolist() == [1 if label == positive else -1 for label in order]


def test_dataframes_bind_by_name():
    frame = customers()
    model = marginserve.fit(frame.drop(columns=["id", "churn"]), frame["churn"])
    expected = model.predict(frame).score
    assert model.predict(frame[frame.columns[::-1]].rename(columns=str.upper)).score == pytest.approx(expected)
    assert model.predict(pl.DataFrame(frame.to_dict("list"))).score == pytest.approx(expected)
    assert model.predict(frame[["age", "income", "plan", "member"]].to_numpy()).score == pytest.approx(expected)
    assert pickle.loads(pickle.dumps(model)).predict(frame).score == pytest.approx(expected)
    with pytest.raises(DataError, match="no column 'age'"):
        model.predict(frame.drop(columns="age"))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("levels", [3, 300])
def test_gaps_and_categories_match_doing_it_by_hand(kernel, levels):
    frame = customers(600).assign(plan=[f"p{at % levels:03}" for at in range(600)])
    model = marginserve.fit(frame[["plan", "income"]], frame["churn"], kernel=kernel, gamma=0.5)
    income = frame["income"].fillna(frame["income"].median())
    X = np.column_stack([(income - income.mean()) / income.std(ddof=0), np.eye(levels)[np.arange(600) % levels]])
    by_hand = marginserve.fit(X, frame["churn"], kernel=kernel, gamma=0.5, scale="none")
    frame.loc[0, "plan"], X[0, 1] = "new", 0
    assert model.predict(frame).score == pytest.approx(by_hand.predict(X).score, abs=0.01)
    assert list(model.predict(frame).warnings) == [0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0, 0, 0], [1, np.nan, 0]], "Row 1.*'x1' has no value"),
        ([[np.inf, 0, 0]], "'x0' is not a finite number"),
        ([[1.7e308, -1.7e308, 1.7e308]], "overflows"),
        ([[1, 2]], "rows of 3 features"),
        ([[1, 2, "three"]], "'x2' is not a finite number"),
    ],
)
def test_rows_that_cannot_be_scored(rows, message):
    with pytest.raises(DataError, match=message):
        marginserve.fit(blobs()[0] / 100, blobs()[1]).predict(rows)


@pytest.mark.parametrize(
    ("X", "y", "options", "error"),
    [
        ([[1], [2]], [1], {}, DataError),
        ([[1], [2]], [1, 1], {}, DataError),
        ([[1], [2]], [1, np.nan], {}, DataError),
        ([[1], [np.inf]], [0, 1], {}, DataError),
        ([[1], [1e200]], [0, 1], {}, DataError),
        ([1, 2], [0, 1], {}, DataError),
        ([[1], [2]], [0, 1], {"positive": 2}, DataError),
        ([[1], [2]], [0, 1], {"C": 0}, OptionError),
        ([[1], [2]], [0, 1], {"gamma": float("nan")}, OptionError),
        ([[1], [2]], [0, 1], {"kernel": "sigmoid"}, OptionError),
    ],
)
def test_bad_calls_to_fit(X, y, options, error):
    with pytest.raises(error):
        marginserve.fit(X, y, **options)


def test_fit_leaves_its_input_alone():
    X = sparse.csr_array(([1.0, 2, 3], [1, 0, 0], [0, 2, 3]), shape=(2, 2))
    marginserve.fit(X, [0, 1])
    assert X.indices.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("counts", "positive"),
    [
        ({"ham": 80, "spam": 20}, "spam"),
        ({"ham": 55, "spam": 45}, "ham"),
        ({"ham": 3, "spam": 1}, "ham"),
        ({"no": 20, "yes": 80}, "yes"),
        ({"yes": 80, "zero": 20}, "yes"),
    ],
)
def test_a_clearly_rarer_class_is_the_positive_one_unless_another_reads_so(counts, positive):
    y = np.repeat(list(counts), list(counts.values()))
    assert marginserve.fit(np.arange(len(y))[:, None], y).classes[0] == positive


def test_ramps_and_ranks_are_what_the_manual_says():
    values = np.r_[np.arange(9.0), [8] * 9]
    y = values > 3
    ramps, ranks = (marginserve.fit(values[:, None], y, scale=scale).features for scale in ("ramps", "ranks"))
    assert ramps.vectorise(ramps.encode([[-5], [2.25], [99]])).tolist() == [[0] * 8, [1, 1, 0.25, *[0] * 5], [1] * 8]
    assert ranks.vectorise(ranks.encode(values[:, None]))[:, 0] == pytest.approx(zscore(rankdata(values)))


@pytest.mark.parametrize("scale", ["ranks", "ramps"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_on_ranks_and_ramps_a_gap_in_a_number_can_tell(scale, kernel):
    frame = customers()
    y = frame["income"].isna()
    model = marginserve.fit(frame[["age", "income", "plan"]], y, scale=scale, kernel=kernel, C=10)
    assert model.predict(frame).label.tolist() == y.tolist()
    assert [model.predict(frame[at : at + 1]).score[0] for at in range(20)] == pytest.approx(
        model.predict(frame).score[:20]
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_kernel_s_contributions_go_to_the_feature_that_decides(kernel):
    frame = customers()
    model = marginserve.fit(frame[["income", "age", "plan"]], frame["age"] > 50, kernel=kernel)
    rows = model.features.encode([[3000, 20, "pro"], [3000, 78, "pro"]])
    young, old = (each["contributions"] for each in explain(model, rows, model.predict(rows)))
    assert young["age"] < -1 < 1 < old["age"]
    assert max(abs(each[name]) for each in (young, old) for name in ("income", "plan")) < old["age"] / 3


@pytest.mark.parametrize("levels", [2, 300])
def test_an_explanation_adds_up_far_from_the_origin(levels):
    X, y = blobs(600)
    frame = pd.DataFrame(X + np.array([1e9, 0, 0])).add_prefix("x").assign(shop=pd.Categorical(np.arange(600) % levels))
    model = marginserve.fit(frame, y, kernel="rbf", scale="none", gamma=0.1)
    rows = model.features.encode(frame[:20])
    found = explain(model, rows, prediction := model.predict(rows))
    sums = [each["base_value"] + sum(each["contributions"].values()) for each in found]
    assert sums == pytest.approx(prediction.score, abs=1e-9)


@pytest.mark.parametrize("far_row", [0, 9_999, 20_010])
@pytest.mark.parametrize("far_value", [-1e6, 1e6])
def test_one_far_value_in_a_large_batch_is_found_among_gaps(far_row, far_value):
    X, y = blobs()
    X[::5, 1] = np.nan
    model, batch = marginserve.fit(X, y), np.resize(X, (20_011, X.shape[1]))
    assert not model.predict(batch).warnings
    batch[far_row, 1] = far_value
    assert list(model.predict(batch).warnings) == [far_row]


@pytest.mark.parametrize("count", [4, 5, 1000, 1001])
@pytest.mark.parametrize("gaps", [0, 1])
def test_a_gap_counts_as_the_median_of_the_training_values(count, gaps):
    random = np.random.default_rng(count)
    X = np.column_stack([random.normal(size=count), random.integers(3, size=count)])
    X[:gaps, 0] = np.nan
    model = marginserve.fit(X, np.arange(count) % 2, kernel="rbf", nullable="all")
    scores = model.predict([[np.nan, np.nan], np.nanmedian(X, axis=0)]).score
    assert scores[0] == pytest.approx(scores[1], abs=1e-12)
