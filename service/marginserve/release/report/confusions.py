"""Which classes a model mistakes for which."""

from typing import NamedTuple

from marginserve.core.prediction import Label
from marginserve.training.evaluation import Evaluation


class Confusion(NamedTuple):
    actual: Label
    predicted: Label
    rows: int
    share: float  # Of the actual class's rows.


def commonest_confusions(result: Evaluation, count: int) -> list[Confusion]:
    found = [
        Confusion(actual.label, predicted.label, rows, rows / actual.rows)
        for actual, counts in zip(result.classes, result.confusion, strict=True)
        for predicted, rows in zip(result.classes, counts, strict=True)
        if rows and predicted is not actual
    ]
    return sorted(found, key=lambda each: (-each.rows, -each.share))[:count]
