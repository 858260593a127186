"""In place of `SVC` and `LinearSVC`."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.errors import OptionError, shorten
from marginserve.estimators.base import Classifier

_LOSSES = {"hinge": "hinge", "squared_hinge": "squared", "squared": "squared"}


class SVMClassifier(Classifier):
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


class LinearSVMClassifier(Classifier):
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
