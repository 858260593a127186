"""`marginserve.fit` as scikit-learn estimators, with that library's names, defaults and conventions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from marginserve.api import Model, fit
from marginserve.core.matrix import Floats, Ints, Matrix, dense
from marginserve.core.scorers import LinearScorer
from marginserve.core.voting import Pairs
from marginserve.errors import DataError, OptionError, shorten

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.exceptions import NotFittedError
    from sklearn.utils import check_array, check_consistent_length, check_random_state
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("The estimators need scikit-learn 1.7 or later: pip install 'marginserve[sklearn]'.") from error

__all__ = ["LinearSVMClassifier", "PerceptronClassifier", "SVMClassifier"]

_INPUT = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}
_LOSSES = {"hinge": "hinge", "squared_hinge": "squared", "squared": "squared"}


class _Classifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    class_weight: Any
    probability: bool
    _balances_sample_weights = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on an array, dataframe or sparse matrix of numbers. A row whose weight is 0 counts as absent."""
        X, y = validate_data(self, X, y, **_INPUT)
        check_classification_targets(y)
        weights, rows = self._row_weights(y, sample_weight), np.arange(len(y))
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            X, y, weights = X[rows], y[rows], weights[rows]
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError("Training needs two classes or more with a weight above zero, but y has one class or none.")
        options: dict[str, Any] = self._options(X) | ({"positive": 1} if len(self.classes_) == 2 else {})
        self.model_ = fit(
            X, labels, sample_weight=weights, nullable="all", scale="none", probability=self.probability, **options
        )
        self.n_iter_ = max(1, self.model_.evidence.iterations)
        self._after_fit(X, labels, rows)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores: (rows,) for two classes, where `classes_[1]` is positive, and otherwise (rows, classes)."""
        check_is_fitted(self)
        scores: Floats = self._by_block(X, self._summarise_pairs if self._has_pairs else lambda scores: scores)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Any:
        """The label of each row."""
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return self.classes_.take(self._by_block(X, lambda scores: scores[:, 0] > 0))
        if self._has_pairs:
            return self.classes_.take(self.model_.predict(validate_data(self, X, reset=False, **_INPUT)).class_index)
        return self.classes_.take(self._by_block(X, lambda scores: scores.argmax(axis=1)))

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """With `probability=True`: the calibrated chance of each of `classes_`, with the shape (rows, classes)."""
        check_is_fitted(self)
        chances = self.model_.predict(validate_data(self, X, reset=False, **_INPUT)).probabilities
        if chances is None:
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        return chances[:, np.argsort(self.model_.classes)]

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.log(np.asarray(self.predict_proba(X), np.float64))

    @property
    def coef_(self) -> Matrix:
        """w, with the shape (boundaries, features). Sparse only for many pairs of classes on sparse rows."""
        check_is_fitted(self)
        scorer = self.model_.scorer
        if not isinstance(scorer, LinearScorer):
            raise AttributeError("coef_ is only available when using a linear kernel")
        if self._has_pairs and not isinstance(scorer.weights, np.ndarray):
            return scorer.weights.T.tocsr()
        return _read_only(dense(scorer.weights).T)

    @property
    def intercept_(self) -> Floats:
        """b, for each boundary."""
        check_is_fitted(self)
        return _read_only(self.model_.bias)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @abstractmethod
    def _options(self, X: Any) -> dict[str, Any]:
        """The parameters, as options of `marginserve.fit`."""

    def _after_fit(self, X: Any, labels: Ints, rows: Ints) -> None:
        """`X` holds these `rows` of what the caller gave."""

    def _require(self, **supported: Any) -> None:
        for name, value in supported.items():
            if getattr(self, name) != value:
                raise OptionError(f"{type(self).__name__} supports only {name}={value!r}.")

    @property
    def _has_pairs(self) -> bool:
        return len(self.classes_) > 2 and self.model_.decision.multiclass == "pairs"

    def _row_weights(self, y: Any, sample_weight: Any) -> Floats | None:
        weights: Floats | None = None
        if sample_weight is not None:
            given = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
            weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            check_consistent_length(weights, y)
            if weights.ndim != 1:
                raise DataError(f"sample_weight needs one number for each row, not the shape {weights.shape}.")
        if self.class_weight is None:
            return weights
        classes, labels = np.unique(y, return_inverse=True)
        counted = weights if self._balances_sample_weights else None
        by_row: Floats = compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=counted)[labels]
        return by_row if weights is None else np.where(weights == 0, 0, by_row) * weights

    def _by_block(self, X: Any, summarise: Callable[[Floats], Any]) -> Any:
        """The boundaries' scores of all rows need not fit in memory."""
        model = self.model_
        rows, step = model.features.encode(validate_data(self, X, reset=False, **_INPUT)), model.block_rows
        blocks = [rows] if len(rows) <= step else (rows[at : at + step] for at in range(0, len(rows), step))
        return np.concatenate([summarise(model.boundary_scores(block)) for block in blocks])

    def _summarise_pairs(self, scores: Floats) -> Floats:
        """Each class's wins, plus its total score squeezed into ±1/3 so that it only settles ties."""
        wins, totals = _pairs_vote(len(self.classes_)).standings(scores)
        summary: Floats = wins + totals / (3 * (np.abs(totals) + 1))
        return summary


class SVMClassifier(_Classifier):
    """An SVM in place of `sklearn.svm.SVC`. A gap (NaN) in dense rows counts as its column's training median.

    Args:
        C: The cost of a margin error; `inf` for a hard margin.
        kernel: "rbf", "linear" or "poly".
        degree: For "poly".
        gamma: For "rbf" and "poly": a number, "scale" for 1 / (features x variance), or "auto" for 1 / features.
        coef0: For "poly": 0 or more.
        loss: "hinge", or "squared_hinge" (also "squared").
        multiclass: "pairs", or "rest" with the linear kernel.
        class_weight: "balanced", or a factor of C for some classes.
        probability: Calibrate, for `predict_proba`. It takes up to five more fits on a sample of the rows.
        cache_size: The most memory for kernel values, in MB.
        decision_function_shape: With pairs, "ovr" for a column for each class or "ovo" for one for each pair.
        break_ties, shrinking, tol, max_iter, verbose, random_state: No effect. A tied vote always goes to the larger
            total score, and every fit runs until the optimality conditions hold to 0.001.

    Attributes:
        classes_, coef_, intercept_, support_, support_vectors_, n_support_, dual_coef_: As in `SVC`. Against the
            rest, `coef_`, `intercept_` and `dual_coef_` have a row for each class.
        n_iter_: The solver's iterations, over all boundaries.
        model_: The `marginserve.Model`, whose classes are positions in `classes_`.

    >>> from marginserve.estimators import SVMClassifier
    >>> svm = SVMClassifier(kernel="linear").fit([[0], [4], [5]], ["no", "yes", "yes"])
    >>> svm.predict([[1], [3]]).tolist(), svm.coef_.round(2).tolist(), svm.support_.tolist()
    (['no', 'yes'], [[0.5]], [0, 1])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        loss: str = "hinge",
        multiclass: str = "pairs",
        class_weight: Any = None,
        probability: bool = False,
        cache_size: float = 1024,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        shrinking: bool = True,
        tol: float = 1e-3,
        max_iter: int = -1,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.loss, self.multiclass, self.class_weight, self.cache_size = loss, multiclass, class_weight, cache_size
        self.decision_function_shape, self.break_ties, self.shrinking = decision_function_shape, break_ties, shrinking
        self.tol, self.max_iter, self.verbose, self.random_state = tol, max_iter, verbose, random_state
        self.probability = probability

    def _options(self, X: Any) -> dict[str, Any]:
        if self.decision_function_shape not in ("ovr", "ovo"):
            shape = shorten(self.decision_function_shape)
            raise OptionError(f"decision_function_shape must be ovr or ovo, not {shape}.")
        options = {"C": self.C, "kernel": self.kernel, "loss": _LOSSES.get(self.loss, self.loss)}
        if self.kernel != "linear" and self.gamma != "scale":
            options["gamma"] = 1 / X.shape[1] if self.gamma == "auto" else self.gamma
        if self.kernel == "poly":
            options |= {"degree": self.degree, "coef0": self.coef0}
        return options | {"multiclass": self.multiclass, "memory_mb": max(16, int(self.cache_size))}

    def _after_fit(self, X: Any, labels: Ints, rows: Ints) -> None:
        supports, class_count = self.model_.support, len(self.classes_)
        used = np.flatnonzero(np.bincount(supports.rows))
        used = used[np.argsort(labels[used], kind="stable")]
        self.support_, self.support_vectors_ = rows[used].astype(np.int32), X[used]
        self.n_support_ = np.bincount(labels[used], minlength=class_count).astype(np.int32)
        places = np.empty(len(labels), dtype=np.int64)
        places[used] = np.arange(len(used))
        lines = np.arange(len(supports)).repeat(np.diff(supports.starts))
        if self._has_pairs:  # LIBSVM gives a vector one line for each other class.
            own = labels[supports.rows]
            rivals = np.add(*np.triu_indices(class_count, 1))[lines] - own
            lines = rivals - (rivals > own)
        self.dual_coef_ = np.zeros((class_count - 1 if self._has_pairs else len(supports), len(used)))
        self.dual_coef_[lines, places[supports.rows]] = supports.multipliers

    def _summarise_pairs(self, scores: Floats) -> Floats:
        return scores if self.decision_function_shape == "ovo" else super()._summarise_pairs(scores)


class LinearSVMClassifier(_Classifier):
    """A linear SVM of each class against the rest, in place of `sklearn.svm.LinearSVC`. Gaps are filled.

    Args:
        loss: "squared_hinge" or "hinge".
        C: The cost of a margin error.
        class_weight: "balanced", or a factor of C for the rows of some classes.
        probability: Calibrate, for `predict_proba`. It takes up to five more fits on a sample of the rows.
        penalty, multi_class, fit_intercept: Only their defaults are supported.
        dual, tol, intercept_scaling, max_iter, verbose, random_state: No effect. The intercept is not penalised, and
            every fit runs until it is optimal.

    Attributes:
        classes_, coef_, intercept_: As in `LinearSVC`.
        n_iter_: The solver's iterations, over all boundaries.
        model_: The `marginserve.Model`, whose classes are positions in `classes_`.

    >>> from marginserve.estimators import LinearSVMClassifier
    >>> svm = LinearSVMClassifier().fit([[0, 0], [4, 0], [0, 4]], ["a", "b", "c"])
    >>> svm.predict([[3, 1]]).tolist(), svm.coef_.shape
    (['b'], (3, 2))
    """

    _balances_sample_weights = True

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
        class_weight: Any = None,
        probability: bool = False,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        intercept_scaling: float = 1,
        max_iter: int = 1000,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.penalty, self.loss, self.C, self.class_weight = penalty, loss, C, class_weight
        self.multi_class, self.fit_intercept, self.dual, self.tol = multi_class, fit_intercept, dual, tol
        self.intercept_scaling, self.max_iter = intercept_scaling, max_iter
        self.verbose, self.random_state, self.probability = verbose, random_state, probability

    def _options(self, X: Any) -> dict[str, Any]:
        self._require(penalty="l2", multi_class="ovr", fit_intercept=True)
        return {"kernel": "linear", "C": self.C, "loss": _LOSSES.get(self.loss, self.loss), "multiclass": "rest"}


class PerceptronClassifier(_Classifier):
    """A perceptron in place of `sklearn.linear_model.Perceptron`. Gaps are filled.

    Args:
        eta0: The size of an update. It only rescales the weights, since they start next to zero.
        max_iter: The most epochs. Training always stops after one that makes no mistake.
        tol, n_iter_no_change: Unless `tol` is None, there are at most 2 x `n_iter_no_change` epochs.
        averaged: Use the mean of the weights over all visits, which wanders less on noisy rows.
        multiclass: "rest" or "pairs".
        class_weight: "balanced", or a factor of the update for the rows of some classes.
        probability: Calibrate, for `predict_proba`. It takes up to five more fits on a sample of the rows.
        random_state: Decides the start and the order of the rows.
        penalty, fit_intercept, shuffle, early_stopping, warm_start: Only their defaults are supported.
        alpha, l1_ratio, validation_fraction, n_jobs, verbose: No effect.

    Attributes:
        classes_, coef_, intercept_, n_iter_: As in `Perceptron`.
        model_: The `marginserve.Model`, whose classes are positions in `classes_`.

    >>> from marginserve.estimators import PerceptronClassifier
    >>> PerceptronClassifier().fit([[-2], [2]], ["no", "yes"]).predict([[-3], [3]]).tolist()
    ['no', 'yes']
    """

    # scikit-learn starts from zero. Beside updates this large, the standard normal start is as good as that.
    _LEARNING_RATE = 2.0**30

    def __init__(
        self,
        *,
        eta0: float = 1.0,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        n_iter_no_change: int = 5,
        averaged: bool = False,
        multiclass: str = "rest",
        class_weight: Any = None,
        probability: bool = False,
        random_state: Any = 0,
        penalty: str | None = None,
        fit_intercept: bool = True,
        shuffle: bool = True,
        early_stopping: bool = False,
        warm_start: bool = False,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        validation_fraction: float = 0.1,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eta0, self.max_iter, self.tol, self.n_iter_no_change = eta0, max_iter, tol, n_iter_no_change
        self.averaged, self.multiclass, self.class_weight = averaged, multiclass, class_weight
        self.random_state, self.penalty, self.fit_intercept = random_state, penalty, fit_intercept
        self.shuffle, self.early_stopping, self.warm_start, self.alpha = shuffle, early_stopping, warm_start, alpha
        self.l1_ratio, self.validation_fraction = l1_ratio, validation_fraction
        self.n_jobs, self.verbose, self.probability = n_jobs, verbose, probability

    def _options(self, X: Any) -> dict[str, Any]:
        self._require(penalty=None, fit_intercept=True, shuffle=True, early_stopping=False, warm_start=False)
        if not self.eta0 > 0:
            raise OptionError(f"eta0 must be above 0, not {shorten(self.eta0)}.")
        return {
            "algorithm": "perceptron",
            "learning_rate": self._LEARNING_RATE,
            "epochs": self.max_iter if self.tol is None else min(self.max_iter, 2 * self.n_iter_no_change),
            "averaged": self.averaged,
            "multiclass": self.multiclass,
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }

    def _after_fit(self, X: Any, labels: Ints, rows: Ints) -> None:
        # A mistake moves marginserve's perceptron by twice the learning rate, and scikit-learn's by eta0.
        self.model_ = _rescaled(self.model_, self.eta0 / (2 * self._LEARNING_RATE))


@lru_cache(maxsize=4)
def _pairs_vote(class_count: int) -> Pairs:
    return Pairs.without_distances(class_count)


def _rescaled(model: Model, factor: float) -> Model:
    assert isinstance(model.scorer, LinearScorer)
    calibration = model.decision.calibration and model.decision.calibration.for_scores_times(factor)
    decision = replace(model.decision, weight_norm=model.weight_norm * factor, calibration=calibration)
    return replace(
        model, scorer=LinearScorer(model.scorer.weights * factor), bias=model.bias * factor, decision=decision
    )


def _read_only(values: Floats) -> Floats:
    """Writing to it would change only some of what the model has worked out from it."""
    view = values.view()
    view.flags.writeable = False
    return view
