"""A model in words that callers and people can read, as JSON data."""

from typing import Any

import numpy as np

from marginserve.core.model import Model
from marginserve.core.schema import Feature, NamedSchema
from marginserve.core.scorers import KernelScorer


def describe_model(model: Model) -> dict[str, Any]:
    description: dict[str, Any] = {"algorithm": model.algorithm, "kernel": model.kernel_name}
    if isinstance(model.scorer, KernelScorer):
        kernel = model.scorer.kernel
        description["gamma"] = kernel.gamma
        if kernel.name == "poly":
            description |= {"degree": kernel.degree, "coef0": kernel.coef0}
    description["classes"] = list(model.classes)
    if len(model.classes) == 2:
        description["positive_class"] = model.classes[0]
        description |= {name: float(getattr(model, name)[0]) for name in ("bias", "weight_norm", "margin")}
    if model.support:
        description["support_vectors"] = len(np.unique(np.concatenate([each.rows for each in model.support])))
    if isinstance(model.schema, NamedSchema):
        description["features"] = [_describe_feature(feature) for feature in model.schema.features]
        description["ignored_columns"] = list(model.schema.ignored)
    else:
        base = model.schema.index_base
        description["sparse"] = {"first_index": base, "last_index": base + model.schema.width - 1}
    return description


def _describe_feature(feature: Feature) -> dict[str, Any]:
    description: dict[str, Any] = {"name": feature.name, "type": feature.kind, "nullable": feature.has_gaps}
    if feature.kind == "category":
        description["categories"] = list(feature.categories or ())
    return description
