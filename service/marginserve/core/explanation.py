"""A score, taken apart into a base value and the terms that add up to the rest."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from marginserve.core.attribution import sum_by_feature
from marginserve.core.features.features import Encoded
from marginserve.core.features.text import Texts
from marginserve.core.matrix import Floats, Ints, Sparse, csr, dense, entry_rows, product, sparse
from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.core.scorers import KernelScorer, LinearScorer
from marginserve.core.wording import share_out
from marginserve.errors import Fault, RowError

TOP_VECTORS = 5


@np.errstate(all="ignore")  # Overflow is looked for.
def explain(model: Model, rows: Encoded, prediction: Prediction) -> list[dict[str, Any]]:
    """One explanation per row, as JSON data."""
    explanations: list[dict[str, Any]] = [{}] * len(rows)
    # Rows with the same winner and rival have the same boundaries, and are explained together.
    contests = prediction.class_index * len(model.classes) + prediction.rival_index
    step = model.scorer.tile_rows if isinstance(model.scorer, KernelScorer) else model.scorer.block_rows
    for contest in np.unique(contests).tolist():
        members = np.flatnonzero(contests == contest)
        for block in np.split(members, range(step, len(members), step)):
            found = _explain_contest(model, rows[block], *divmod(contest, len(model.classes)))
            for at, explanation in zip(block.tolist(), found, strict=True):
                if not all(map(math.isfinite, explanation.get("contributions", {}).values())):
                    raise RowError([Fault(np.array([at]), None, "has values so large that a contribution overflows")])
                explanations[at] = explanation
    if (text := model.features.text) and isinstance(model.scorer, LinearScorer):
        # Hashing texts has a high cost for each call, so rows of all contests go together.
        _add_text(explanations, text, rows, _text_terms(model, model.scorer, text, rows, prediction))
        if model.scorer.weights.dtype == "f4":  # What its sums round off is the text's too.
            for each, score in zip(explanations, prediction.score.tolist(), strict=True):
                each["contributions"][text.names[0]] += score - each["base_value"] - sum(each["contributions"].values())
    return explanations


def contest_weights(model: Model, winner: int, rival: int, columns: int | None = None) -> Floats:
    """For a linear model: the w that gives the score of such a row, or its first `columns`."""
    assert isinstance(model.scorer, LinearScorer)
    boundaries, factors = zip(*model.decision.terms(winner, rival), strict=True)
    return product(model.scorer.weights[:columns, list(boundaries)], np.array(factors))


def _explain_contest(model: Model, rows: Encoded, winner: int, rival: int) -> list[dict[str, Any]]:
    terms, features = model.decision.terms(winner, rival), model.features
    base = sum(factor * float(model.bias[boundary]) for boundary, factor in terms)
    if isinstance(model.scorer, KernelScorer):
        return _explain_kernel(model, model.scorer, rows, sorted((winner, rival)), terms[0][1], base)
    weights = contest_weights(model, winner, rival, features.spans[-1].start if features.text else None)
    base += sum(kind.base_term(weights[span]) for kind, span in zip(features.kinds, features.spans, strict=True))
    return [{"base_value": base, "contributions": each} for each in features.contributions(rows, weights)]


def _text_terms(model: Model, scorer: LinearScorer, text: Texts, rows: Encoded, prediction: Prediction) -> Sparse:
    """Each value of the texts' vectors, times the weight that its row's contest gives it."""
    vectors = text.vectorise(rows.parts[-1])
    contests = map(model.decision.terms, prediction.class_index.tolist(), prediction.rival_index.tolist())
    boundaries, factors = np.array(list(contests))[entry_rows(vectors)].T
    columns = model.features.spans[-1].start + vectors.indices
    weights = dense(scorer.weights[columns[None], boundaries.astype(np.int64)])
    return csr(vectors.data * (weights * factors).sum(axis=0), vectors.indices, vectors.indptr, text.width)


def _explain_kernel(
    model: Model, scorer: KernelScorer, rows: Encoded, pair: list[int], sign: float, bias: float
) -> list[dict[str, Any]]:
    """Two accounts of the same score: by feature, and by support vector."""
    features, vectors = model.features, model.vectors(rows)
    places, by_vector = scorer.terms(vectors, *pair)
    one, other = (
        model.kernel_shares.of_class(own, sign * scorer.coefficients_against(own, rival), vectors)
        for own, rival in (pair, pair[::-1])
    )
    at_reference, by_column = one[0] + other[0], one[1] + other[1]
    table = sum_by_feature(features, by_column if isinstance(by_column, np.ndarray) else sparse(by_column))
    if features.sparse:
        contributions = features.sparse.by_index(sparse(table))
    else:
        contributions = [dict(zip(features.names, row, strict=True)) for row in dense(table).tolist()]
    found = [
        {"base_value": bias + at_reference, "contributions": own, **top}
        for own, top in zip(contributions, _top_vectors(places, sign * by_vector, at_reference), strict=True)
    ]
    if features.text:
        _add_text(found, features.text, rows, sparse(by_column[:, features.spans[-1]]))
    return found


def _add_text(explanations: list[dict[str, Any]], text: Texts, rows: Encoded, terms: Sparse) -> None:
    for explanation, (shares, words) in zip(explanations, share_out(text, rows.parts[-1], terms), strict=True):
        explanation["contributions"] |= shares
        explanation["words"] = words


def _top_vectors(places: Ints, terms: Floats, in_base: float) -> Iterator[dict[str, Any]]:
    """`terms` has a row for each row, and a column for each of the vectors at `places`."""
    count = min(TOP_VECTORS, len(places))
    top = np.argpartition(-np.abs(terms), count - 1, axis=1)[:, :count]
    weights = np.take_along_axis(terms, top, axis=1)
    remainders = terms.sum(axis=1) - weights.sum(axis=1) - in_base
    for indices, own, remainder in zip(places[top].tolist(), weights.tolist(), remainders.tolist(), strict=True):
        listed = sorted(zip(indices, own, strict=True), key=lambda each: -abs(each[1]))
        vectors = [{"index": index, "weight": weight} for index, weight in listed if weight]
        yield {"support_vectors": vectors, "remainder": remainder}
