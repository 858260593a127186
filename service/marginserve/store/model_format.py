"""A model as plain data, and back. Once a format is released, every later release must read it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from marginserve.core.calibration import Curve, Softmax
from marginserve.core.decision import Decision
from marginserve.core.features.features import Features
from marginserve.core.features.kinds import KINDS
from marginserve.core.kernels import Kernel
from marginserve.core.matrix import Matrix, sparse
from marginserve.core.model import Model
from marginserve.core.profile import Profile
from marginserve.core.scorers import KernelScorer, LinearScorer, Scorer
from marginserve.core.support import Evidence, Supports
from marginserve.errors import StoreError, shorten

FORMAT = 2
_MARK = "marginserve model"


def to_plain(model: Model, profile: Profile) -> dict[str, Any]:
    kinds = {kind.key: kind.to_plain() for kind in model.features.kinds}
    return {
        "kind": _MARK,
        "format": FORMAT,
        "algorithm": model.algorithm,
        "features": model.features.field_values() | {"kinds": kinds},
        "scorer": _scorer_to_plain(model.scorer),
        "bias": model.bias,
        "relevance": model.relevance,
        "decision": _decision_to_plain(model.decision),
        "support": vars(model.support),
        "evidence": asdict(model.evidence),
        "profile": profile.field_values(),
    }


def format_of(data: Any) -> int:
    number = data.get("format") if isinstance(data, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise StoreError(f"it is in format {number}, newer than this release reads ({FORMAT}): upgrade marginserve")
    if not isinstance(number, int) or number < 1 or data.get("kind") != _MARK:
        raise StoreError("it is not a marginserve model")
    return number


def from_plain(data: dict[str, Any]) -> tuple[Model, Profile]:
    """Of the current format."""
    saved_kinds = data["features"]["kinds"]
    if unknown := saved_kinds.keys() - KINDS.keys():
        raise StoreError(f"it has features of the kind {shorten(unknown.pop())}: upgrade marginserve")
    kinds = tuple(KINDS[key].from_plain(kind) for key, kind in saved_kinds.items())
    model = Model(
        algorithm=data["algorithm"],
        features=Features(**data["features"] | {"kinds": kinds}),
        scorer=_scorer_from_plain(data["scorer"]),
        bias=data["bias"],
        decision=_decision_from_plain(data["decision"]),
        relevance=data["relevance"],
        support=Supports(**data["support"]),
        evidence=Evidence(**data["evidence"]),
    )
    return model, Profile(**data["profile"])


def _decision_to_plain(decision: Decision) -> dict[str, Any]:
    return decision.field_values() | {"calibration": decision.calibration and asdict(decision.calibration)}


def _decision_from_plain(data: dict[str, Any]) -> Decision:
    saved, shape = data["calibration"], Curve if len(data["classes"]) == 2 else Softmax
    values: dict[str, Any] = data | {"calibration": saved and shape(**saved)}
    return Decision(**values)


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
