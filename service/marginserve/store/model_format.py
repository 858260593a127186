"""A model as plain data, and back. Once a format is released, every later release must read it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Matrix, sparse
from marginserve.core.model import Model
from marginserve.core.preprocessing import Preprocessor
from marginserve.core.profile import Profile
from marginserve.core.schema import Feature, NamedSchema, Schema, SparseSchema
from marginserve.core.scorers import KernelScorer, LinearScorer, Scorer
from marginserve.core.support import Evidence, Supports
from marginserve.errors import StoreError

FORMAT = 1
_MARK = "marginserve model"


def to_plain(model: Model, profile: Profile) -> dict[str, Any]:
    preprocessor = model.preprocessor
    return {
        "kind": _MARK,
        "format": FORMAT,
        "algorithm": model.algorithm,
        "classes": model.classes,
        "schema": asdict(model.schema),
        "preprocessing": {"fills": preprocessor.fills, "offsets": preprocessor.offsets, "scales": preprocessor.scales},
        "scorer": _scorer_to_plain(model.scorer),
        "bias": model.bias,
        "weight_norm": model.weight_norm,
        "margin": model.margin,
        "support": {
            "counts": [len(each.rows) for each in model.support],
            "rows": np.concatenate([np.empty(0, np.int64), *(each.rows for each in model.support)]),
            "multipliers": np.concatenate([np.empty(0), *(each.multipliers for each in model.support)]),
        },
        "evidence": asdict(model.evidence),
        "profile": asdict(profile),
    }


def check_format(data: Any) -> None:
    number = data.get("format") if isinstance(data, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise StoreError(f"it is in format {number}, newer than this release reads ({FORMAT}): upgrade marginserve")
    if number != FORMAT or data.get("kind") != _MARK:
        raise StoreError("it is not a marginserve model")


def from_plain(data: dict[str, Any]) -> tuple[Model, Profile]:
    support = data["support"]
    model = Model(
        algorithm=data["algorithm"],
        classes=tuple(data["classes"]),
        preprocessor=Preprocessor(_schema_from_plain(data["schema"]), **data["preprocessing"]),
        scorer=_scorer_from_plain(data["scorer"]),
        bias=data["bias"],
        weight_norm=data["weight_norm"],
        margin=data["margin"],
        support=Supports(np.cumsum([0, *support["counts"]]), support["rows"], support["multipliers"]),
        evidence=Evidence(**data["evidence"]),
    )
    return model, Profile(**data["profile"])


def _schema_from_plain(data: dict[str, Any]) -> Schema:
    if "features" not in data:
        return SparseSchema(**data)
    return NamedSchema(tuple(Feature(**feature) for feature in data["features"]), data["ignored"])


def _scorer_to_plain(scorer: Scorer) -> dict[str, Any]:
    if isinstance(scorer, LinearScorer):
        return {"weights": _matrix_to_plain(scorer.weights)}
    return {
        "kernel": asdict(scorer.kernel),
        "vectors": _matrix_to_plain(scorer.vectors),
        "class_starts": scorer.class_starts,
        "coefficients": scorer.coefficients,
    }


def _scorer_from_plain(data: dict[str, Any]) -> Scorer:
    if "weights" in data:
        return LinearScorer(_matrix_from_plain(data["weights"]))
    vectors = _matrix_from_plain(data["vectors"])
    return KernelScorer(Kernel(**data["kernel"]), vectors, data["class_starts"], data["coefficients"])


def _matrix_to_plain(matrix: Matrix) -> Any:
    if isinstance(matrix, np.ndarray):
        return matrix
    shape = tuple(int(size) for size in matrix.shape)
    return {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr, "shape": shape}


def _matrix_from_plain(data: Any) -> Matrix:
    if isinstance(data, np.ndarray):
        return data
    from scipy.sparse import csr_array

    matrix = csr_array((data["values"], data["columns"], data["starts"]), shape=data["shape"])
    matrix.check_format(full_check=True)  # SciPy's compiled code trusts the indices.
    return sparse(matrix)
