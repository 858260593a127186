"""Reasons not to put a new model in place of the live one."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Mask, Matrix, dense, sparse
from marginserve.core.model import Model
from marginserve.core.schema import GAP, UNSEEN, Encoded, NamedSchema, Schema, SparseSchema
from marginserve.errors import listing, shorten
from marginserve.training.fingerprints import fingerprints
from marginserve.training.pipeline import Trained

CLEARLY = 2.0  # Standard errors.
LEAST_DROP = 0.005  # With very many rows, a drop can be certain and still not matter.


def objections(
    new: Trained, live: Model, live_test: Mapping[str, Any] | None, live_rows: NDArray[np.uint64]
) -> list[str]:
    """`live_test` is the live model's own test result, and `live_rows` its training rows' fingerprints."""
    breaks = _changed_classes(live, new.model) + _changed_inputs(live.schema, new.model.schema)
    if breaks or not len(new.test):
        return [f"It would break current callers: {reason}." for reason in breaks]
    rows, test_prints = _recode(new.test.rows, new.model.schema, live.schema), fingerprints(new.test)
    # A row that one model trained on and the other did not would favour the first.
    is_fair = _among(test_prints, live_rows) == _among(test_prints, new.training_rows)
    fair = np.flatnonzero(is_fair & _is_scorable(rows, live))
    labels = new.test.labels[fair]
    live_hits = live.predict(Encoded(rows[fair])).class_index == labels
    new_hits = new.prediction.class_index[fair] == labels
    # Trading accuracy against balanced accuracy, as class weights do, is a choice and not a fault.
    weightings = {"accuracy": np.ones(len(fair)), "balanced accuracy": 1 / np.bincount(labels)[labels]}
    verdicts = {metric: _verdict(new_hits, live_hits, weights) for metric, weights in weightings.items()}
    if 1 in verdicts.values():
        return []
    for metric, weights in weightings.items():
        if verdicts[metric] < 0:
            ours, theirs = (np.average(hits, weights=weights) for hits in (new_hits, live_hits))
            return [
                f"It is clearly worse: {metric} {ours:.1%} against the live {theirs:.1%}, on {len(fair):,} test rows."
            ]
    return _fell_from_record(new, live_test, 2 * len(fair) < len(new.test))


def _fell_from_record(new: Trained, live_test: Mapping[str, Any] | None, few_fair_rows: bool) -> list[str]:
    """For when the test rows cannot judge: few are fair, or their labels look like noise to both models."""
    result = new.evaluation
    has_no_skill = result.interval[0] <= result.baseline
    if live_test is None or not (few_fair_rows or has_no_skill):
        return []
    before, rows = live_test["accuracy"], live_test["rows"]
    pooled = (before * rows + result.accuracy * result.rows) / (rows + result.rows)
    error = math.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / result.rows))
    if before - result.accuracy > max(CLEARLY * error, LEAST_DROP):
        return [f"It is clearly worse: test accuracy {result.accuracy:.1%}, where the live version had {before:.1%}."]
    return []


def _verdict(new_hits: Mask, live_hits: Mask, weights: Floats) -> int:
    """+1 or -1 if the new model is clearly better or worse, by a paired test. Else 0."""
    gains = (new_hits.astype(np.int8) - live_hits) * weights
    is_clear = abs(gains.sum()) > max(CLEARLY * math.sqrt(gains @ gains), LEAST_DROP * weights.sum())
    return int(np.sign(gains.sum())) if is_clear else 0


def _among(hashes: NDArray[np.uint64], ordered: NDArray[np.uint64]) -> Mask:
    order, found = np.argsort(hashes), np.empty(len(hashes), dtype=bool)  # Sorted look-ups stay in the cache.
    found[order] = np.append(ordered, np.uint64(0))[np.searchsorted(ordered, hashes[order])] == hashes[order]
    return found


def _changed_classes(live: Model, new: Model) -> list[str]:
    if {repr(label) for label in live.classes} != {repr(label) for label in new.classes}:
        return [f"the classes were {listing(live.classes)} and would be {listing(new.classes)}"]
    if live.classes != new.classes:
        return [f"the positive class was {shorten(live.classes[0])}, so every score would change its sign"]
    return []


def _changed_inputs(live: Schema, new: Schema) -> list[str]:
    if isinstance(live, SparseSchema) and isinstance(new, SparseSchema):
        if live.index_base == new.index_base and live.width <= new.width:
            return []
        was, now = (f"{each.index_base} to {each.index_base + each.width - 1}" for each in (live, new))
        return [f"the indices ran from {was} and would run from {now}"]
    if not (isinstance(live, NamedSchema) and isinstance(new, NamedSchema)):
        return ["one model takes sparse rows and the other named features"]
    reasons = []
    if added := [name for name in new.names if name not in live.names]:
        reasons.append(f"it needs the new features {listing(added)}")
    if dropped := [name for name in live.names if name not in new.names]:
        reasons.append(f"it drops the features {listing(dropped)}")
    if reasons or live.names != new.names:
        return reasons or ["the features are in another order (--features sets it)"]
    for was_feature, feature in zip(live.features, new.features, strict=True):
        if (was_feature.categories is None) != (feature.categories is None):
            reasons.append(f"{shorten(feature.name)} was a {was_feature.kind} and would be a {feature.kind}")
        elif was_feature.has_gaps and not feature.has_gaps:
            reasons.append(f"{shorten(feature.name)} could be null and no longer could (--nullable allows it)")
    return reasons


def _recode(rows: Matrix, new: Schema, live: Schema) -> Matrix:
    if not (isinstance(new, NamedSchema) and isinstance(live, NamedSchema)):
        return sparse(rows[:, : live.width])
    recoded = dense(rows).copy()
    for at in new.categorical:
        codes = [*map(live.features[at].code, new.features[at].categories or ()), GAP, UNSEEN]
        recoded[:, at] = np.array(codes)[np.nan_to_num(recoded[:, at], nan=-2).astype(np.int64)]
    return recoded


def _is_scorable(rows: Matrix, live: Model) -> Mask:
    if not isinstance(live.schema, NamedSchema):
        return np.ones(rows.shape[0], dtype=bool)
    needed = [not feature.has_gaps for feature in live.schema.features]
    return np.asarray(~np.isnan(dense(rows)[:, needed]).any(axis=1))
