"""A check on data that has dates: does the accuracy hold on rows that come after all the training rows?"""

import math
from dataclasses import replace

import numpy as np

from marginserve.data.dataset import Dataset
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.evaluation import Latest
from marginserve.training.fitting.model import fit_model
from marginserve.training.splits import hold_out

FRACTION = 0.2
LEAST_DROP = 0.02


def check_latest(column: str, dated: Dataset, options: Options) -> Latest | None:
    """None unless the latest rows do clearly worse than rows held out at random."""
    try:
        accuracy, rows = _accuracy(replace(dated, groups=None), options)
        usual, usual_rows = _accuracy(replace(dated, times=None), options)
    except FitError:
        return None
    if min(rows, usual_rows) < 20:
        return None
    error = math.sqrt(accuracy * (1 - accuracy) / rows + usual * (1 - usual) / usual_rows)
    return Latest(column, rows, accuracy, usual) if usual - accuracy > max(2.5 * error, LEAST_DROP) else None


def _accuracy(dataset: Dataset, options: Options) -> tuple[float, int]:
    train, test = map(dataset.take, hold_out(dataset, FRACTION, options.seed))
    if not len(test):
        return 0.0, 0
    winners = fit_model(train, options)[0].predict(test.rows, every_class=False).class_index
    return float(np.mean(winners == test.labels)), len(test)
