"""The scores that a fit would give to rows that it has not seen, estimated for the rows that it has.

Its own scores of those rows are optimistic. The folds' scores are not, but they come from other fits, whose bias and
scale differ and whose skill may. So each fold's scores are first brought to this fit's scale. They are then mixed with
the fit's own, much as in Efron's .632 estimator, in the share that removes the optimism and nothing else.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from marginserve.core.features.features import Encoded
from marginserve.core.matrix import Floats, Ints
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.errors import FitError
from marginserve.training.calibrating import Scored, applied, calibrate
from marginserve.training.metrics import log_loss
from marginserve.training.splits import sample

SHARED_ROWS = 3000  # Over all the folds. Two fits are compared row by row, so few are enough.
SHARED_SCORES = 2_000_000  # Rows times boundaries, which are held in memory at once.


class FoldFit(NamedTuple):
    model: Model
    dataset: Dataset
    train_rows: Ints  # Of the dataset.
    held_out: Dataset


class OutOfSample(NamedTuple):
    estimate: Scored  # The mix, to calibrate on.
    out_of_fold: Scored  # The folds' scores alone, on the fit's scale. They cannot flatter it.


def out_of_sample_scores(model: Model, fitted_on: Dataset, folds: Sequence[FoldFit]) -> OutOfSample:
    """For the folds' held-out rows. Those and the folds' training rows are all among `fitted_on`."""
    limit = min(SHARED_ROWS // len(folds), SHARED_SCORES // len(model.bias))
    by_fold = [_score_fold(model, fold, limit, seed) for seed, fold in enumerate(folds)]
    own_shared, folds_shared, own, out_of_fold = (Scored.joined(each) for each in zip(*by_fold, strict=True))
    # A fit clings far more to each row of a rare class, so the commonest class and the others are taken apart.
    side_of = (np.arange(len(model.classes)) == fitted_on.class_counts.argmax()).astype(np.int64)
    losses = _yardstick(Scored.joined([own, out_of_fold]), model, side_of)
    # The fit leads on the held-out rows partly because it trained on them. The rest of that lead is a real difference
    # between the fits, which also shows on the rows that both trained on.
    lead, difference = losses(out_of_fold) - losses(own), losses(folds_shared) - losses(own_shared)
    # Optimism falls no faster than the rows grow, so the folds' own sets a floor.
    fold_rows = np.mean(
        [np.bincount(side_of[fold.dataset.labels[fold.train_rows]], minlength=2) for fold in folds], axis=0
    )
    floor = (lead - difference) * fold_rows / np.bincount(side_of, fitted_on.class_counts)
    shares = np.divide(np.maximum(lead - abs(difference), floor), lead, out=np.zeros(2), where=lead > 0)
    is_replaced = np.random.default_rng(0).random(len(own.labels)) < shares[side_of[own.labels]]
    return OutOfSample(Scored.joined([out_of_fold.take(is_replaced), own.take(~is_replaced)]), out_of_fold)


@np.errstate(all="ignore")
def score_rows(model: Model, dataset: Dataset, scores_of: Callable[[Encoded], Floats] | None = None) -> Scored:
    """`scores_of` stands in for the model's own boundary scores."""

    def score(rows: Encoded, start: int) -> Scored:
        scores, span = (scores_of or model.boundary_scores)(rows), slice(start, start + len(rows))
        if not np.abs(scores).max() < 1e100:
            raise FitError("The scores of the held-out rows overflow.")
        return Scored.of(model.decision, scores, dataset.labels[span], weights[span])

    weights = dataset.stands_for
    return Scored.joined(model.by_block(dataset.rows, score))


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


def _score_fold(model: Model, fold: FoldFit, limit: int, seed: int) -> tuple[Scored, Scored, Scored, Scored]:
    """The model's scores and the fold's, on about `limit` rows that both trained on and then on the held-out rows."""
    shared = sample(fold.dataset, limit, seed, among=fold.train_rows).dataset
    own, theirs = (_boundary_scores(each, shared.rows) for each in (model, fold.model))
    spread = theirs.std(axis=0)
    scale = np.divide(own.std(axis=0), spread, out=np.ones(len(spread)), where=spread > 0)
    shift = own.mean(axis=0) - scale * theirs.mean(axis=0)
    return (
        Scored.of(model.decision, own, shared.labels, shared.stands_for),
        Scored.of(model.decision, theirs * scale + shift, shared.labels, shared.stands_for),
        score_rows(model, fold.held_out),
        score_rows(model, fold.held_out, lambda rows: _boundary_scores(fold.model, rows) * scale + shift),
    )


def _boundary_scores(model: Model, rows: Encoded) -> Floats:
    return np.concatenate(model.by_block(rows, lambda block, _: model.boundary_scores(block)))
