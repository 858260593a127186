"""From training rows to a calibrated model: choose its options if there is a choice, fit it, and set its threshold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from marginserve.core.calibration import Curve
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.errors import DataError, FitError, listing
from marginserve.options import Options
from marginserve.training.calibrating import KeepsWinner, calibrate_to_serve
from marginserve.training.evaluation import Epoch
from marginserve.training.fitting.model import fit_model
from marginserve.training.fitting.threads import Progress
from marginserve.training.out_of_sample import FoldFit, OutOfSample, out_of_sample_scores
from marginserve.training.search.choosing import Chooser, OutOfFold
from marginserve.training.search.head_start import compiling_ahead
from marginserve.training.search.results import Search
from marginserve.training.search.space import Space
from marginserve.training.splits import sample
from marginserve.training.thresholds import Cuts, choose_threshold


class Goal(NamedTuple):
    """What is wanted of the labels and the probabilities."""

    threshold: str | None = None
    label_is_likeliest: bool = False  # Even where that makes the probabilities wrong. scikit-learn requires it.


class Fitted(NamedTuple):
    model: Model
    out_of_sample: OutOfSample | None  # None if the rows are too few to hold any out. There is then no calibration.


class Learned(NamedTuple):
    fitted: Fitted
    options: Options  # As the search left them.
    search: Search | None
    out_of_fold: OutOfFold | None
    epochs: list[Epoch]


def learn(
    chooser: Chooser, goal: Goal, test: Dataset | None = None, live_choice: Mapping[str, Any] | None = None
) -> Learned:
    """The `test` rows are only for a perceptron's learning curve."""
    dataset = chooser.dataset
    if goal.threshold and len(dataset.classes) > 2:
        raise DataError(
            f"--threshold needs two classes, but there are {len(dataset.classes)}: {listing(dataset.classes)}."
        )
    with compiling_ahead(chooser.space.kernels()):
        candidates = chooser.space.first()
        choice = chooser.choose(live_choice) if len(candidates) > 1 and chooser.can_hold_out else None
    options = choice.options if choice else candidates[0]
    model, epochs = fit_model(dataset, options, chooser.progress, test)
    out_of_fold = choice.out_of_fold if choice else chooser.validate(options)
    fitted = _calibrated(model, dataset, out_of_fold.folds if out_of_fold else [], options, goal)
    return Learned(fitted, options, choice and choice.search, out_of_fold, epochs)


def refit(
    learned: Learned, goal: Goal, whole: Dataset, train: Dataset, test: Dataset, progress: Progress | None
) -> Fitted:
    """The same options, fitted to the test rows too. The tested fit then serves as one more fold."""
    model, _ = fit_model(whole, learned.options, progress)
    if learned.out_of_fold is None:
        return Fitted(model, None)
    folds = learned.out_of_fold.folds
    held_out = sample(test, sum(len(fold.held_out) for fold in folds), learned.options.seed).dataset
    tested = FoldFit(learned.fitted.model, train, np.arange(len(train)), held_out, len(folds))
    return _calibrated(model, whole, [*folds, tested], learned.options, goal)


def learn_exactly(dataset: Dataset, options: Options, goal: Goal) -> Model:
    fitted = learn(Chooser(dataset, Space(dataset, options, {}, is_open=False)), goal).fitted
    if fitted.out_of_sample is None:
        raise FitError("Probabilities need rows to hold out of the fit, and there are too few.")
    return fitted.model


def _calibrated(model: Model, fitted_on: Dataset, folds: list[FoldFit], options: Options, goal: Goal) -> Fitted:
    if not folds:
        if goal.threshold:
            raise FitError("--threshold needs rows to hold out of the fit, and there are too few.")
        return Fitted(model, None)
    out_of_sample = out_of_sample_scores(model, fitted_on, folds)
    scored = out_of_sample.estimate
    keeps_winner: KeepsWinner = "never" if options.class_weight else "always" if goal.label_is_likeliest else "if sound"
    calibration = calibrate_to_serve(scored, model.decision.multiclass, keeps_winner)
    decision = replace(model.decision, calibration=calibration)
    if goal.threshold and isinstance(calibration, Curve):
        cuts = Cuts.of(scored.scores, scored.labels == 0, scored.weights)
        decision = replace(decision, threshold=choose_threshold(goal.threshold, calibration, cuts))
    return Fitted(replace(model, decision=decision), out_of_sample)
