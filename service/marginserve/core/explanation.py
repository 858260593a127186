"""A score, taken apart into a base value and the terms that add up to the rest."""

import math
from typing import Any

import numpy as np

from marginserve.core.features.features import Encoded
from marginserve.core.matrix import Floats, Ints, product
from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.core.scorers import KernelScorer, LinearScorer
from marginserve.errors import Fault, RowError

TOP_VECTORS = 5


@np.errstate(all="ignore")  # Overflow is looked for.
def explain(model: Model, rows: Encoded, prediction: Prediction) -> list[dict[str, Any]]:
    """One explanation per row, as JSON data."""
    explanations: list[dict[str, Any]] = [{}] * len(rows)
    contests, step = prediction.class_index * len(model.classes) + prediction.rival_index, model.scorer.block_rows
    for contest in np.unique(contests).tolist():
        members = np.flatnonzero(contests == contest)
        for block in np.split(members, range(step, len(members), step)):
            found = _explain_contest(model, rows[block], *divmod(contest, len(model.classes)))
            for at, explanation in zip(block.tolist(), found, strict=True):
                if not all(map(math.isfinite, explanation.get("contributions", {}).values())):
                    raise RowError([Fault(np.array([at]), None, "has values so large that a contribution overflows")])
                explanations[at] = explanation
    return explanations


def contest_weights(model: Model, winner: int, rival: int) -> Floats:
    """For a linear model: the w that gives the score of such a row."""
    assert isinstance(model.scorer, LinearScorer)
    boundaries, factors = zip(*model.decision.terms(winner, rival), strict=True)
    return product(model.scorer.weights[:, list(boundaries)], np.array(factors))


def _explain_contest(model: Model, rows: Encoded, winner: int, rival: int) -> list[dict[str, Any]]:
    terms = model.decision.terms(winner, rival)
    base = {"base_value": sum(factor * float(model.bias[boundary]) for boundary, factor in terms)}
    if isinstance(model.scorer, KernelScorer):
        ((_, sign),) = terms
        places, weights = model.scorer.terms(model.vectors(rows), min(winner, rival), max(winner, rival))
        return [base | _top_vectors(places, row) for row in sign * weights]
    found = model.features.contributions(rows, contest_weights(model, winner, rival))
    return [{**base, "contributions": contributions} for contributions in found]


def _top_vectors(places: Ints, terms: Floats) -> dict[str, Any]:
    top = np.argsort(-np.abs(terms))[:TOP_VECTORS]
    listed = zip(places[top].tolist(), terms[top].tolist(), strict=True)
    return {
        "support_vectors": [{"index": index, "weight": weight} for index, weight in listed if weight],
        "remainder": float(terms.sum() - terms[top].sum()),
    }
