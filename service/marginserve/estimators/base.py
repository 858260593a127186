"""What the estimators share: checking input, fitting, and scikit-learn's shapes for the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from marginserve.core.matrix import Floats, Ints, Matrix, dense
from marginserve.core.scorers import LinearScorer
from marginserve.core.voting import Pairs
from marginserve.data.arrays import from_arrays
from marginserve.errors import DataError, OptionError
from marginserve.estimators.inputs import are_plain_labels, scoring_input, training_input
from marginserve.options import Options
from marginserve.training.fitting.model import fit_model
from marginserve.training.learning import Goal, learn_exactly


class Classifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    class_weight: Any
    probability: bool
    _balances_sample_weights = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on an array, dataframe or sparse matrix of numbers. A row whose weight is 0 counts as absent."""
        X, y = training_input(self, X, y)
        weights, rows = self._row_weights(y, sample_weight), np.arange(len(y))
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            X, y, weights = X[rows], y[rows], weights[rows]
        self.classes_ = np.unique(y)
        labels = self.classes_.searchsorted(y)  # Quicker than asking `unique`, which would sort the rows' places.
        if len(self.classes_) < 2:
            raise DataError("Training needs two classes or more with a weight above zero, but y has one class or none.")
        options = Options(**self._options(X), scale="none", positive="1" if len(self.classes_) == 2 else None)
        dataset = from_arrays(X, labels, weights, ("all",), ()).ready_to_train(options.positive)
        if self.probability:
            self.model_ = learn_exactly(dataset, options, Goal(label_is_likeliest=True))
        else:
            self.model_ = fit_model(dataset, options)[0]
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
            return self.classes_.take(self.model_.predict(scoring_input(self, X)).class_index)
        return self.classes_.take(self._by_block(X, lambda scores: scores.argmax(axis=1)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on these rows."""
        predicted = self.predict(X)
        if sample_weight is None and are_plain_labels(y, len(predicted)) and y.dtype.kind == predicted.dtype.kind:
            return int(np.count_nonzero(predicted == y)) / len(y)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """With `probability=True`: the calibrated chance of each of `classes_`, with the shape (rows, classes)."""
        check_is_fitted(self)
        chances = self.model_.predict(scoring_input(self, X)).probabilities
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
        rows = model.features.encode(scoring_input(self, X))
        return np.concatenate(model.by_block(rows, lambda block, _: summarise(model.boundary_scores(block))))

    def _summarise_pairs(self, scores: Floats) -> Floats:
        """Each class's wins, plus its total score squeezed into ±1/3 so that it only settles ties."""
        wins, totals = _pairs_vote(len(self.classes_)).standings(scores)
        summary: Floats = wins + totals / (3 * (np.abs(totals) + 1))
        return summary


@lru_cache(maxsize=4)
def _pairs_vote(class_count: int) -> Pairs:
    return Pairs.without_distances(class_count)


def _read_only(values: Floats) -> Floats:
    """Writing to it would change only some of what the model has worked out from it."""
    view = values.view()
    view.flags.writeable = False
    return view
