import doctest
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import RFE
from sklearn.linear_model import Perceptron
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from marginserve import estimators
from marginserve.estimators import LinearSVMClassifier, PerceptronClassifier, SVMClassifier
from tests.support import blobs

NAMES = np.array(["yes", "no", "maybe", "also"])


def failures(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 50
    return {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")  # The checks provoke warnings, and look for those that they expect.
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SVMClassifier(), SVC()),
        (SVMClassifier(kernel="linear"), SVC(kernel="linear")),
        (SVMClassifier(probability=True), SVC()),
        (LinearSVMClassifier(), LinearSVC()),
        (PerceptronClassifier(), Perceptron()),
    ],
    ids=repr,
)
def test_it_fails_only_the_checks_that_the_original_fails(ours, theirs):
    excused = failures(theirs)
    assert {name: error for name, error in failures(ours).items() if name not in excused} == {}


@pytest.mark.parametrize("original", [SVC, LinearSVC, Perceptron])
def test_it_takes_the_parameters_of_the_original(original):
    ours = {SVC: SVMClassifier, LinearSVC: LinearSVMClassifier, Perceptron: PerceptronClassifier}[original]
    theirs = original().get_params()
    differing = {name for name, value in theirs.items() if ours().get_params().get(name, "missing") != value}
    assert differing <= {"probability", "cache_size", "break_ties"}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {"decision_function_shape": "ovo"},
        {"gamma": "auto", "C": 3, "class_weight": "balanced"},
        {"kernel": "poly", "degree": 2, "gamma": 0.1, "decision_function_shape": "ovo"},
        {"kernel": "linear", "class_weight": {"no": 3}},
    ],
    ids=str,
)
def test_it_has_the_conventions_of_svc(parameters, classes, form):
    X, y = blobs(90, 3, classes=classes, noise=1)
    X, y, weights = form(X), NAMES[y], np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours = SVMClassifier(**parameters).fit(X, y, weights)
    theirs = SVC(tol=1e-6, **parameters).fit(X, y, weights)
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    # A row on a boundary may win or lose a whole vote.
    assert np.isclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01).mean() > 0.98
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.95
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=0.01)
    assert multipliers(ours) == pytest.approx(multipliers(theirs), abs=0.1)
    assert y[ours.support_].tolist() == ours.classes_.repeat(ours.n_support_).tolist()
    assert abs(ours.support_vectors_ - X[ours.support_]).max() == 0
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    if hasattr(ours, "coef_"):
        assert ours.coef_ == pytest.approx(sparse.csr_array(theirs.coef_).toarray(), abs=0.01)


def multipliers(svm):
    """`dual_coef_`, with a column for each training row."""
    table = np.zeros((svm.dual_coef_.shape[0], 90))
    table[:, svm.support_] = sparse.csr_array(svm.dual_coef_).toarray()
    return table


@pytest.mark.parametrize("classes", [2, 4])
def test_it_has_the_conventions_of_linear_svc(classes):
    X, y = blobs(120, 3, classes=classes, noise=1)
    ours = LinearSVMClassifier(C=0.3).fit(X, NAMES[y])
    # So large a scaling leaves LIBLINEAR's intercept all but unpenalised, as ours is.
    theirs = LinearSVC(C=0.3, intercept_scaling=100, tol=1e-9).fit(X, NAMES[y])
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=0.01)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=0.01)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=0.03)


def test_against_the_rest_the_multipliers_give_the_weights():
    X, y = blobs(90, 3, classes=4, noise=1)
    svm = SVMClassifier(kernel="linear", multiclass="rest", loss="squared_hinge").fit(X, y)
    assert svm.dual_coef_ @ svm.support_vectors_ == pytest.approx(svm.coef_, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_perceptron_moves_by_eta0_from_zero(classes):
    X, y = blobs(100, 3, classes=classes, noise=1)
    X = np.round(3 * X)
    model = PerceptronClassifier(eta0=0.25).fit(X, y)
    steps = np.column_stack([model.coef_, model.intercept_]) / 0.25
    assert steps == pytest.approx(steps.round(), abs=1e-6)
    assert np.gcd.reduce(steps.round().astype(int).ravel()) == 1
    assert model.decision_function(X) == pytest.approx(np.squeeze(X @ model.coef_.T + model.intercept_))
    assert (model.n_iter_, PerceptronClassifier(tol=None, max_iter=30).fit(X, y).n_iter_) == (10, 30)


@pytest.mark.parametrize("kind", [SVMClassifier, LinearSVMClassifier, PerceptronClassifier])
def test_a_gap_that_training_never_saw_counts_as_the_median(kind):
    X, y = blobs(60, 3, classes=3)
    model, gapped, filled = kind().fit(X, y), X[:5].copy(), X[:5].copy()
    gapped[:, 1], filled[:, 1] = np.nan, np.median(X[:, 1])
    assert model.decision_function(gapped) == pytest.approx(model.decision_function(filled))
    assert model.predict(gapped).tolist() == model.predict(filled).tolist()


def test_rows_and_classes_of_weight_zero_are_absent():
    X, y = blobs(90, 3, classes=3, noise=1)
    kept = np.flatnonzero((y != 1) & (np.arange(90) % 5 > 0))
    full = SVMClassifier().fit(X, y, sample_weight=np.isin(np.arange(90), kept))
    fewer = SVMClassifier().fit(X[kept], y[kept])
    assert full.classes_.tolist() == [0, 2]
    assert full.support_.tolist() == kept[fewer.support_].tolist()
    assert full.decision_function(X) == pytest.approx(fewer.decision_function(X))


def test_a_grid_search_finds_what_it_finds_with_svc():
    X, y = blobs(150, 4, classes=3, noise=1)
    grid = {"svm__C": np.logspace(-2, 1, 3), "svm__gamma": ["scale", 10.0], "rfe__n_features_to_select": [2]}
    scores = []
    for kind in (SVMClassifier, SVC):
        pipeline = make_pipeline(StandardScaler(), RFE(kind(kernel="linear")))
        pipeline.steps.append(("svm", kind(break_ties=True)))
        scores.append(GridSearchCV(pipeline, grid, cv=3).fit(X, y).cv_results_["mean_test_score"])
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVMClassifier(kernel="sigmoid"), "kernel"),
        (SVMClassifier(decision_function_shape="both"), "ovr or ovo"),
        (LinearSVMClassifier(penalty="l1"), "only penalty='l2'"),
        (PerceptronClassifier(fit_intercept=False), "only fit_intercept=True"),
        (PerceptronClassifier(eta0=0), "eta0"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("kind", [SVMClassifier, LinearSVMClassifier, PerceptronClassifier])
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_on_request_are_calibrated_and_agree_with_the_label(kind, classes):
    X, y = blobs(3000, classes=classes)
    estimator = kind(probability=True).fit(X[:1500], NAMES[y[:1500]])
    chances, labels = estimator.predict_proba(X[1500:]), estimator.predict(X[1500:])
    assert estimator.classes_[chances.argmax(axis=1)].tolist() == labels.tolist()
    assert chances.sum(axis=1) == pytest.approx(1)
    assert chances.max(axis=1).mean() == pytest.approx(np.mean(labels == NAMES[y[1500:]]), abs=0.06)
    assert not hasattr(kind(), "predict_proba")


@pytest.mark.parametrize("module", [estimators.svm, estimators.perceptron])
def test_the_examples_run(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def test_without_scikit_learn_the_error_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import marginserve.estimators"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60).stderr
    assert errors.splitlines()[-1].endswith("pip install 'marginserve[sklearn]'.")
