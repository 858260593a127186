"""A score, taken apart into a base value and the terms that add up to the rest."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints, Matrix, dense, entry_rows, sparse
from marginserve.core.model import Model, Prediction
from marginserve.core.schema import NamedSchema
from marginserve.core.scorers import KernelScorer, LinearScorer
from marginserve.errors import RowError

TOP_VECTORS = 5


@np.errstate(all="ignore")  # Overflow is looked for.
def explain(model: Model, rows: Matrix, prediction: Prediction) -> list[dict[str, Any]]:
    """One explanation per encoded row, as JSON data."""
    explanations: list[dict[str, Any]] = [{}] * rows.shape[0]
    firsts, seconds = np.triu_indices(len(model.classes), 1)
    for pair in np.unique(prediction.pair).tolist():
        members, step = np.flatnonzero(prediction.pair == pair), model.scorer.block_rows
        for block in np.split(members, range(step, len(members), step)):
            # With more than two classes the score counts the winner as +1.
            turned = (len(model.classes) > 2) & (prediction.class_index[block] == seconds[pair])
            signs = np.where(turned, -1.0, 1.0)
            if isinstance(model.scorer, KernelScorer):
                vectors = model.preprocessor.transform(rows[block])
                places, terms = model.scorer.terms(vectors, firsts[pair], seconds[pair])
                parts = [_top_vectors(places, row_terms) for row_terms in terms * signs[:, None]]
            else:
                parts = _linear_parts(model, rows[block], pair, signs)
            for at, sign, part in zip(block.tolist(), signs.tolist(), parts, strict=True):
                if not all(map(math.isfinite, part.get("contributions", {}).values())):
                    raise RowError(at, "the values are so large that a contribution overflows.")
                explanations[at] = {"base_value": sign * float(model.bias[pair]), **part}
    return explanations


def contributions_by_feature(model: Model, rows: Matrix, pair: int) -> Floats:
    """For a linear model: weight times preprocessed value, with each feature's categories added together."""
    features = model.preprocessor.column_features
    terms = dense(model.preprocessor.transform(rows)) * pair_weights(model, pair)
    starts = np.flatnonzero(np.diff(features, prepend=-1))
    contributions = np.empty((len(terms), len(starts)))
    contributions[:, features[starts]] = np.add.reduceat(terms, starts, axis=1)
    return contributions


def pair_weights(model: Model, pair: int) -> Floats:
    assert isinstance(model.scorer, LinearScorer)
    return dense(model.scorer.weights[:, pair : pair + 1])[:, 0]


def _linear_parts(model: Model, rows: Matrix, pair: int, signs: Floats) -> list[dict[str, Any]]:
    if isinstance(model.schema, NamedSchema):
        table = (contributions_by_feature(model, rows, pair) * signs[:, None]).tolist()
        return [{"contributions": dict(zip(model.schema.names, row, strict=True))} for row in table]
    vectors = sparse(model.preprocessor.transform(rows))
    terms = (vectors.data * pair_weights(model, pair)[vectors.indices] * signs[entry_rows(vectors)]).tolist()
    names = [str(index) for index in (vectors.indices + model.schema.index_base).tolist()]
    spans = pairwise(vectors.indptr.tolist())
    return [{"contributions": dict(zip(names[start:stop], terms[start:stop], strict=True))} for start, stop in spans]


def _top_vectors(places: Ints, terms: Floats) -> dict[str, Any]:
    top = np.argsort(-np.abs(terms))[:TOP_VECTORS]
    listed = zip(places[top].tolist(), terms[top].tolist(), strict=True)
    return {
        "support_vectors": [{"index": index, "weight": weight} for index, weight in listed if weight],
        "remainder": float(terms.sum() - terms[top].sum()),
    }
