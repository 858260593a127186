"""A check on data that has dates: does the accuracy hold on rows that come after all the training rows?"""

import math
from dataclasses import replace

import numpy as np

from marginserve.data.dataset import Dataset
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.evaluation import Latest
from marginserve.training.fitting.model import fit_model
from marginserve.training.metrics import Answers
from marginserve.training.splits import hold_out

FRACTION = 0.2
LEAST_DROP = 0.02
CLEARLY = 2.5  # Standard errors.


def check_latest(column: str, dated: Dataset, options: Options) -> Latest | None:
    """None unless the latest rows do clearly worse than rows held out at random."""
    try:
        latest, usual = _answers(replace(dated, groups=None), options), _answers(replace(dated, times=None), options)
    except FitError:
        return None
    fall = accuracy_fall(latest, usual) if min(len(latest.labels), len(usual.labels)) >= 20 else None
    return fall and Latest(column, len(latest.labels), *fall)


def accuracy_fall(later: Answers, usual: Answers) -> tuple[float, float] | None:
    """The accuracy of `later`, and what `usual` promised, if that is clearly more.

    The promise is for the later rows' mix of classes, since a change of base rate is no loss of skill.
    """
    count = max(later.labels.max(), usual.labels.max()) + 1
    shares, rows = (
        np.bincount(later.labels, minlength=count) / len(later.labels),
        np.bincount(usual.labels, None, count),
    )
    recalls = np.bincount(usual.labels, usual.winners == usual.labels, count) / np.maximum(rows, 1)
    accuracy, promised = float(np.mean(later.winners == later.labels)), float(shares @ recalls)
    spreads = shares * recalls * (1 - recalls)
    variance = max(accuracy * (1 - accuracy), spreads.sum()) / len(later.labels) + shares @ (
        spreads / np.maximum(rows, 1)
    )
    return (accuracy, promised) if promised - accuracy > max(CLEARLY * math.sqrt(variance), LEAST_DROP) else None


def _answers(dataset: Dataset, options: Options) -> Answers:
    train, test = map(dataset.take, hold_out(dataset, FRACTION, options.seed))
    winners = fit_model(train, options)[0].predict(test.rows).class_index if len(test) else test.labels
    return Answers.of(test.labels, winners)
