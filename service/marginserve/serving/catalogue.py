"""What callers are told about a model. Files, paths and training rows are not part of it."""

from functools import lru_cache
from typing import Any

import numpy as np

from marginserve.core.schema import NamedSchema
from marginserve.serving.offloading import leave_event_loop
from marginserve.serving.refusals import Refusal
from marginserve.serving.registry import Served
from marginserve.serving.service import Service
from marginserve.store.versions import Stored

MAP_SIDE = 48
_SUMMARY_KEYS = ("algorithm", "kernel", "classes", "positive_class")


def summary(service: Service, name: str, served: Served | None) -> dict[str, Any]:
    slot = service.registry.slots.get(name)
    entry = {"name": name, "version": served and served.version, "load_error": slot and slot.error}
    if served is None:
        return entry
    manifest, drift = served.manifest, service.drift.read(served)
    return entry | {
        **{key: value for key, value in manifest["model"].items() if key in _SUMMARY_KEYS},
        "created": manifest["created"],
        "test_accuracy": manifest["test_accuracy"],
        "shadow_version": slot and slot.shadow and slot.shadow.version,
        "drift": drift and drift._asdict(),
    }


def details(service: Service, served: Served) -> dict[str, Any]:
    description = dict(served.manifest["model"])
    if isinstance(served.model.schema, NamedSchema):
        typical, ranges = example_row(served).values(), served.profile.ranges.T.tolist()
        description["features"] = [
            feature | {"typical": value} | ({"range": span} if feature["type"] == "number" else {})
            for feature, value, span in zip(description["features"], typical, ranges, strict=True)
        ]
    versions = service.registry.store.versions(served.name)
    return (
        summary(service, served.name, served) | description | {"versions": versions, "example": example_request(served)}
    )


@lru_cache(maxsize=1)
def decision_map(served: Served) -> dict[str, Any]:
    """Predictions over a grid. They are not traffic, so they reach neither the metrics nor the drift."""
    schema = served.model.schema
    if not isinstance(schema, NamedSchema) or schema.width != 2 or schema.categorical:
        raise Refusal(404, "Only a model with exactly two features, both numbers, has a map.")
    leave_event_loop()
    low, high = served.profile.ranges
    padding = 0.15 * np.where(high > low, high - low, 1 + np.abs(low))
    x, y = np.linspace(low - padding, high + padding, MAP_SIDE).T
    field = served.model.predict(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    names = ("class_index", "distance_to_boundary", "distance_to_margin")
    return {"x": x.tolist(), "y": y.tolist()} | {name: getattr(field, name).tolist() for name in names}


def example_request(stored: Stored) -> dict[str, Any]:
    return {"model": stored.name, "features": example_row(stored)}


def example_row(stored: Stored) -> dict[str, Any]:
    """Each feature's median or commonest category."""
    schema = stored.model.schema
    if not isinstance(schema, NamedSchema):
        return {str(schema.index_base): 1.0}
    row: dict[str, Any] = {}
    for feature, typical in zip(schema.features, stored.profile.typical.tolist(), strict=True):
        value = typical if feature.categories is None else feature.categories[int(typical)]
        row[feature.name] = value == "true" if feature.kind == "boolean" else value
    return row
