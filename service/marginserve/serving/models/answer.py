"""What the service says about a request's rows."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from marginserve.core.matrix import Ints
from marginserve.core.prediction import Oddities, Prediction
from marginserve.serving.models.served import RawRows, RowId, Served
from marginserve.serving.watch.drift import Sample
from marginserve.store.log_lines import Line


class Unrecorded(msgspec.Struct, gc=False):
    """What the metrics, drift, the shadow and the log will need of one version's rows."""

    served: Served
    role: str
    prediction: Prediction
    drift_sample: Sample | None
    shadowed: RawRows | None
    lines: list[Line]


class Answer(msgspec.Struct, gc=False):
    served: Served  # The version that answered, or the live one if a canary answered only some of the rows.
    prediction: Prediction
    explanations: list[msgspec.Raw]
    ids: list[RowId] | None  # None if no row has one.
    unrecorded: list[Unrecorded]
    versions: list[int] | None = None  # Of each row, while there is a canary.

    def row_columns(self) -> dict[str, list[Any]]:
        """What a reply says of each row beside its prediction."""
        return {name: values for name, values in (("id", self.ids), ("version", self.versions)) if values}


def interleaved(parts: list[Answer], places: list[Ints]) -> Answer:
    """One answer for all rows, in the first part's name. `places` says where each part's rows go."""
    order = np.argsort(np.concatenate(places))

    def in_order(lists: Iterable[list[Any] | None]) -> list[Any]:
        joined = [each for own in lists for each in own or ()]
        return [joined[at] for at in order.tolist()] if joined else []

    prediction = _merged([part.prediction for part in parts], places, order)
    explanations, ids = in_order(part.explanations for part in parts), in_order(part.ids for part in parts)
    return Answer(parts[0].served, prediction, explanations, ids, [each for part in parts for each in part.unrecorded])


def _merged(parts: list[Prediction], places: list[Ints], order: Ints) -> Prediction:
    """A field that any part lacks is left out."""
    merged: dict[str, Any] = {"oddities": _merged_oddities(parts, places)}
    for name in {each.name for each in fields(Prediction)} - merged.keys():
        columns = [getattr(part, name) for part in parts]
        merged[name] = None if any(column is None for column in columns) else np.concatenate(columns)[order]
    return Prediction(**merged)


def _merged_oddities(parts: list[Prediction], places: list[Ints]) -> Oddities | None:
    merged = Oddities({}, {})
    for part, own in zip(parts, places, strict=True):
        for by_feature, found in zip(merged, part.oddities or ({}, {}), strict=True):
            for name, rows in found.items():
                by_feature[name] = np.union1d(by_feature.get(name, own[:0]), own[rows])
    return merged if any(part.oddities for part in parts) else None
