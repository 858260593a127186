"""For a model of two numbers: its predictions over the plane, which the page and the report draw."""

from typing import NamedTuple

import numpy as np

from marginserve.core.features.features import Encoded
from marginserve.core.features.numbers import Numbers
from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.prediction import Prediction


class Grid(NamedTuple):
    x: Floats
    y: Floats
    prediction: Prediction  # Through x for the first y, then for the next.


def has_grid(model: Model) -> bool:
    return [type(kind) for kind, _ in model.features] == [Numbers, Numbers]


def decision_grid(model: Model, low: Floats, high: Floats, padding: float, side: int) -> Grid:
    """`low` and `high` are the corners to cover, and `padding` is the share of their span to add on each side."""
    room = padding * np.where(high > low, high - low, 1 + np.abs(low))
    x, y = np.linspace(low - room, high + room, side).T
    points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    return Grid(x, y, model.predict(Encoded([points]), every_class=False))
