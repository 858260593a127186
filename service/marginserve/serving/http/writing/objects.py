"""An object for each row, as `/predict` and KServe's V1 protocol answer."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from marginserve.core.prediction import Prediction
from marginserve.serving.http.replies import JSON, Reply, list_pieces, to_json
from marginserve.serving.models.answer import Answer
from marginserve.serving.models.served import Served

_encode = msgspec.json.Encoder().encode


def write_objects(answer: Answer, likeliest: int = 0, is_single: bool = False) -> bytes:
    """A list of them or, for a single row, one that also names the model. Each has its `likeliest` classes."""
    served, prediction = answer.served, answer.prediction
    columns = prediction.columns()
    names, values = tuple(columns), [column.tolist() for column in columns.values()]
    if answer.ids:
        names, values = (*names, "id"), [*values, answer.ids]
    if answer.versions and not is_single:
        names, values = (*names, "version"), [*values, answer.versions]
    row_type = _row_type(names, is_single)
    objects = list(map(row_type, [served.name], [served.version], *values) if is_single else map(row_type, *values))
    if prediction.oddities and any(prediction.oddities):
        for row, warnings in prediction.warnings.items():
            objects[row].warnings = warnings
    if likeliest and prediction.probabilities is not None:
        for row, chances in enumerate(_likeliest_classes(served.model.classes, prediction, likeliest)):
            objects[row].probabilities = chances
    for row, explanation in enumerate(answer.explanations):
        objects[row].explanation = explanation
    return _encode(objects[0] if is_single else objects)


def write_apart(answer: Answer, likeliest: int) -> tuple[bytes, bytes]:
    """A list of objects, and a list of their explanations."""
    return write_objects(replace(answer, explanations=[]), likeliest), _encode(answer.explanations)


def lists_reply(served: Served, **lists: list[bytes]) -> Reply:
    """The model's name and version, and under each key its slices' lists as one."""
    pieces = [to_json({"model": served.name, "version": served.version})[:-1]]
    for key, own in lists.items():
        pieces += [b',"%b":' % key.encode(), *list_pieces(own)]
    return Reply([*pieces, b"}"], JSON)


class _Chance(msgspec.Struct, gc=False):
    label: Any
    probability: float


def _likeliest_classes(classes: Sequence[Any], prediction: Prediction, count: int) -> list[list[_Chance]]:
    assert prediction.probabilities is not None
    order = np.argsort(-prediction.probabilities, axis=1, kind="stable")[:, :count]
    labels, chances = (
        np.array(classes, dtype=object)[order],
        np.take_along_axis(prediction.probabilities, order, axis=1),
    )
    return [list(map(_Chance, *row)) for row in zip(labels.tolist(), chances.tolist(), strict=True)]


@cache
def _row_type(names: tuple[str, ...], is_single: bool) -> Any:
    """A struct is quicker to make and to write than a dictionary."""
    given = ("model", "version", *names) if is_single else names
    optional = [(name, Any, None) for name in ("probabilities", "warnings", "explanation")]
    return msgspec.defstruct("Row", [*given, *optional], omit_defaults=True, gc=False)
