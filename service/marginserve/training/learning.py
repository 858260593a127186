"""From training rows to a calibrated model: choose its options if there is a choice, fit it, and set its threshold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from marginserve.core.calibration import Curve
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.errors import DataError, FitError, listing
from marginserve.options import Options
from marginserve.training.evaluation import Epoch
from marginserve.training.fitting.model import fit_model
from marginserve.training.search.choosing import Chooser, OutOfFold
from marginserve.training.search.head_start import compiling_ahead
from marginserve.training.search.results import Search
from marginserve.training.search.space import Space
from marginserve.training.thresholds import choose_threshold


class Learned(NamedTuple):
    model: Model
    options: Options  # As the search left them.
    search: Search | None
    out_of_fold: OutOfFold | None  # None if the rows are too few to hold any out. The model then has no calibration.
    epochs: list[Epoch]


def learn(
    chooser: Chooser, threshold: str | None, test: Dataset | None = None, live_choice: Mapping[str, Any] | None = None
) -> Learned:
    """The `test` rows are only for a perceptron's learning curve."""
    dataset = chooser.dataset
    if threshold and len(dataset.classes) > 2:
        raise DataError(
            f"--threshold needs two classes, but there are {len(dataset.classes)}: {listing(dataset.classes)}."
        )
    with compiling_ahead(chooser.space.kernels()):
        candidates = chooser.space.first()
        choice = chooser.choose(live_choice) if len(candidates) > 1 and chooser.can_hold_out else None
    options = choice.options if choice else candidates[0]
    model, epochs = fit_model(dataset, options, chooser.progress, test)
    out_of_fold = choice.out_of_fold if choice else chooser.validate(options)
    decision = replace(model.decision, calibration=out_of_fold and out_of_fold.standing.calibration)
    if threshold:
        if out_of_fold is None or not isinstance(decision.calibration, Curve):
            raise FitError("--threshold needs rows to hold out of the fit, and there are too few.")
        scored = out_of_fold.standing.scored
        cut = choose_threshold(threshold, decision.calibration, scored.signs[0, :, 0], scored.labels == 0)
        decision = replace(decision, threshold=cut)
    return Learned(replace(model, decision=decision), options, choice and choice.search, out_of_fold, epochs)


def learn_exactly(dataset: Dataset, options: Options, threshold: str | None) -> Model:
    learned = learn(Chooser(dataset, Space(dataset, options, {}, is_open=False)), threshold)
    if learned.out_of_fold is None:
        raise FitError("Probabilities need rows to hold out of the fit, and there are too few.")
    return learned.model
