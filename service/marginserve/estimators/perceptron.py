"""In place of `Perceptron`."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from sklearn.utils import check_random_state

from marginserve.api import Model
from marginserve.core.matrix import Ints
from marginserve.core.scorers import LinearScorer
from marginserve.errors import OptionError, shorten
from marginserve.estimators.base import Classifier


class PerceptronClassifier(Classifier):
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
            "seed": (_fixed_seed if isinstance(self.random_state, int) else _seed)(self.random_state),
        }

    def _after_fit(self, X: Any, labels: Ints, rows: Ints) -> None:
        # A mistake moves marginserve's perceptron by twice the learning rate, and scikit-learn's by eta0.
        self.model_ = _rescaled(self.model_, self.eta0 / (2 * self._LEARNING_RATE))


def _seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


_fixed_seed = lru_cache(maxsize=16)(_seed)  # Seeding a `RandomState` takes as long as a small fit.


def _rescaled(model: Model, factor: float) -> Model:
    assert isinstance(model.scorer, LinearScorer)
    calibration = model.decision.calibration and model.decision.calibration.for_scores_times(factor)
    decision = replace(model.decision, weight_norm=model.weight_norm * factor, calibration=calibration)
    return replace(
        model, scorer=LinearScorer(model.scorer.weights * factor), bias=model.bias * factor, decision=decision
    )
