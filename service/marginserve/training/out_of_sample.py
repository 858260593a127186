"""The scores that a fit would give to rows that it has not seen, estimated for the rows that it has.

Its own scores of those rows are optimistic. The folds' scores are not, but they come from other fits, whose bias and
scale differ and whose skill may. So each fold's scores are first brought to this fit's scale. They are then mixed with
the fit's own, much as in Efron's .632 estimator, in the share that removes the optimism and nothing else.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.training.calibrating import Scored, applied, calibrate
from marginserve.training.metrics import log_loss
from marginserve.training.splits import sample

SHARED_ROWS = 400  # Of each fold. Two fits are compared row by row, so few are enough.
# A lead under this share of the loss hardly matters, and the fit's own scores are then the truer in their shape.
SLIGHT_LEAD = 0.03
MAX_SCORES = 4_000_000  # Rows times boundaries, that one fold keeps. With 200 classes a row has 19,900.


class FoldFit:
    """A fit that held some rows out, to be compared with a fuller one."""

    def __init__(self, model: Model, dataset: Dataset, train_rows: Ints, held_out: Dataset, seed: int) -> None:
        self.model = model
        self.class_rows = np.bincount(dataset.labels[train_rows], minlength=len(model.classes))
        self.shared = sample(dataset, SHARED_ROWS, seed, among=train_rows).dataset  # Both fits trained on these.
        self.held_out = sample(held_out, MAX_SCORES // len(model.bias), seed).dataset
        # Kept for the refit, since scoring can take as long as fitting.
        self.scores = _boundary_scores(model, [self.shared, self.held_out])


class OutOfSample(NamedTuple):
    estimate: Scored  # The mix, to calibrate on.
    out_of_fold: Scored  # The folds' scores alone, on the fit's scale. They cannot flatter it.


def out_of_sample_scores(model: Model, fitted_on: Dataset, folds: Sequence[FoldFit]) -> OutOfSample:
    """For the folds' held-out rows. Those and the folds' training rows are all among `fitted_on`."""
    by_fold = [_beside_fold(model, fold) for fold in folds]
    own_shared, folds_shared, own, out_of_fold = (Scored.joined(each) for each in zip(*by_fold, strict=True))
    # A fit clings far more to each row of a rare class, so the commonest class and the others are taken apart.
    side_of = (np.arange(len(model.classes)) == fitted_on.class_counts.argmax()).astype(np.int64)
    losses = _yardstick(Scored.joined([own, out_of_fold]), model, side_of)
    # The fit leads on the held-out rows partly because it trained on them. The rest of that lead is a real difference
    # between the fits, which also shows on the rows that both trained on.
    fold_loss = losses(out_of_fold)
    lead, difference = fold_loss - losses(own), losses(folds_shared) - losses(own_shared)
    # Optimism falls no faster than the rows grow, so the folds' own sets a floor.
    fold_rows = np.mean([fold.class_rows for fold in folds], axis=0)
    floor = (lead - difference) * np.bincount(side_of, fold_rows) / np.bincount(side_of, fitted_on.class_counts)
    optimism = np.maximum(lead - abs(difference), floor)
    shares = np.divide(optimism, np.maximum(lead, SLIGHT_LEAD * fold_loss), out=np.zeros(2), where=lead > 0)
    is_replaced = np.random.default_rng(0).random(len(own.labels)) < shares[side_of[own.labels]]
    return OutOfSample(Scored.joined([out_of_fold.take(is_replaced), own.take(~is_replaced)]), out_of_fold)


def _beside_fold(model: Model, fold: FoldFit) -> list[Scored]:
    """The model's scores and the fold's on the shared rows, and then both on the held-out rows."""
    datasets = [fold.shared, fold.held_out]
    own = _boundary_scores(model, datasets)
    spread = fold.scores[0].std(axis=0)
    scale = np.divide(own[0].std(axis=0), spread, out=np.ones(len(spread)), where=spread > 0)
    shift = own[0].mean(axis=0) - scale * fold.scores[0].mean(axis=0)
    return [
        Scored.of(model.decision, scores, dataset.labels, dataset.stands_for)
        for dataset, ours, theirs in zip(datasets, own, fold.scores, strict=True)
        for scores in (ours, theirs * scale + shift)
    ]


def _yardstick(pooled: Scored, model: Model, side_of: Ints) -> Callable[[Scored], Floats]:
    """The mean log loss of each side's rows, by one calibration.

    Every class counts alike in it, so that the loss does not hang on a few extreme rows.
    """
    balanced = len(pooled.labels) / len(side_of) / np.bincount(pooled.labels)[pooled.labels]
    calibration = calibrate(pooled._replace(weights=balanced), model.decision.multiclass, False).calibration

    def losses(scored: Scored) -> Floats:
        answers, sides = applied(calibration, scored).answers, side_of[scored.labels]
        by_row = -log_loss(answers._replace(weights=np.ones(len(sides))))
        return np.bincount(sides, by_row, 2) / np.maximum(np.bincount(sides, minlength=2), 1)

    return losses


def _boundary_scores(model: Model, datasets: Sequence[Dataset]) -> list[Floats]:
    """For each dataset."""
    return [
        np.concatenate(model.by_block(each.rows, lambda block, _: model.boundary_scores(block))) for each in datasets
    ]
