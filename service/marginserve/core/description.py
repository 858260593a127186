"""A model in words that callers and people can read."""

from typing import Any

import numpy as np
from msgspec import Struct

from marginserve.core.model import Model
from marginserve.core.prediction import Label
from marginserve.core.scorers import KernelScorer


class Description(Struct, kw_only=True, omit_defaults=True):
    """What does not apply to a model is None, and is left out of its JSON."""

    algorithm: str
    kernel: str
    gamma: float | None = None
    degree: int | None = None
    coef0: float | None = None
    classes: list[Label]
    calibrated: bool = False
    multiclass: str | None = None
    positive_class: Label | None = None
    threshold: float | None = None  # The least score of the positive class.
    threshold_probability: float | None = None  # Its chance there.
    bias: float | None = None
    weight_norm: float | None = None
    margin: float | None = None
    support_vectors: int | None = None
    features: list[dict[str, Any]] | None = None  # Each has a name, a type and `nullable`, and what its kind adds.
    ignored_columns: list[str] | None = None
    id_column: str | None = None
    sparse: dict[str, int] | None = None  # first_index and last_index.


def describe_model(model: Model) -> Description:
    found: dict[str, Any] = {"calibrated": model.decision.calibration is not None}
    if isinstance(model.scorer, KernelScorer):
        kernel = model.scorer.kernel
        found["gamma"] = kernel.gamma
        if kernel.name == "poly":
            found |= {"degree": kernel.degree, "coef0": kernel.coef0}
    if len(model.classes) == 2:
        decision = model.decision
        found |= {"positive_class": model.classes[0], "threshold": decision.threshold}
        if (chances := decision.chances(np.array([[decision.threshold]]), np.zeros(1, np.int64), False)) is not None:
            found["threshold_probability"] = chances.item()
        found |= {name: float(getattr(model, name)[0]) for name in ("bias", "weight_norm", "margin")}
    else:
        found["multiclass"] = model.decision.multiclass
    if model.support:
        found["support_vectors"] = int(np.count_nonzero(np.bincount(model.support.rows)))
    if numbered := model.features.sparse:
        found["sparse"] = {"first_index": numbered.first_index, "last_index": numbered.last_index}
    else:
        found["features"] = [kind.describe(at) for kind, at in model.features]
        found["ignored_columns"] = list(model.features.ignored)
        found["id_column"] = model.features.id_column
    return Description(algorithm=model.algorithm, kernel=model.kernel_name, classes=list(model.classes), **found)
