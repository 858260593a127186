"""What callers are told about a model. Files, paths and training rows are not part of it."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from marginserve.core.description import describe_model
from marginserve.core.grid import decision_grid, has_grid
from marginserve.core.model import Model
from marginserve.serving.http.refusals import Refusal
from marginserve.serving.models.served import Served
from marginserve.serving.service import Service
from marginserve.store.versions import Stored

MAP_SIDE = 48
_SUMMARY_KEYS = ("algorithm", "kernel", "classes", "positive_class")


def summary(service: Service, name: str, served: Served | None) -> dict[str, Any]:
    slot = service.registry.slots.get(name)
    entry = {"name": name, "version": served and served.version, "load_error": slot and slot.error}
    if served is None:
        return entry
    canary = slot.canary if slot else None
    return entry | {
        **{key: value for key, value in served.derived(_description).items() if key in _SUMMARY_KEYS},
        "created": served.receipt.created,
        "test_accuracy": served.receipt.test_accuracy,
        "shadow_version": slot and slot.shadow and slot.shadow.version,
        "canary_version": canary and canary.version,
        "canary_share": slot and canary and slot.canary_share,
        "canary_drift": canary and _drift(service, canary),
        "drift": _drift(service, served),
    }


def details(service: Service, served: Served) -> dict[str, Any]:
    description, usual = dict(served.derived(_description)), served.profile.usual(served.model.features)
    if usual:
        description["features"] = [feature | usual[feature["name"]] for feature in description["features"]]
    versions = service.registry.store.versions(served.name)
    return (
        summary(service, served.name, served) | description | {"versions": versions, "example": example_request(served)}
    )


@lru_cache(maxsize=1)
def decision_map(served: Served) -> dict[str, Any]:
    """Predictions over a grid. They are not traffic, so they reach neither the metrics nor the drift."""
    if not has_grid(served.model):
        raise Refusal(404, "Only a model with exactly two features, both numbers, has a map.")
    low, high = np.transpose([each["range"] for each in served.profile.usual(served.model.features).values()])
    x, y, prediction = decision_grid(served.model, low, high, 0.15, MAP_SIDE)
    names = ("class_index", "distance_to_boundary", "distance_to_margin")
    return {"x": x.tolist(), "y": y.tolist()} | {name: getattr(prediction, name).tolist() for name in names}


def example_request(stored: Stored) -> dict[str, Any]:
    return {"model": stored.name, "features": example_row(stored)}


def example_row(stored: Stored) -> dict[str, Any]:
    """Each feature's median or commonest category."""
    features = stored.model.features
    if features.sparse:
        return {str(features.sparse.first_index): 1.0}
    return {name: usual["typical"] for name, usual in stored.profile.usual(features).items()}


def _drift(service: Service, served: Served) -> dict[str, Any] | None:
    drift = service.drift.read(served)
    return drift._asdict() if drift else None


def _description(model: Model) -> dict[str, Any]:
    description: dict[str, Any] = msgspec.to_builtins(describe_model(model))
    return description
