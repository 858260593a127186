"""Reasons not to put a new model in place of the live one."""

import math

import numpy as np

from marginserve.core.matrix import Floats, Mask
from marginserve.data.scored import BatchScorer
from marginserve.errors import StoreError
from marginserve.release.compatibility import breaking_changes
from marginserve.release.manifest import Manifest
from marginserve.release.row_hashes import row_hashes, saved_hashes
from marginserve.release.trained import Trained
from marginserve.store.versions import Store, Stored
from marginserve.training.evaluation import Evaluation
from marginserve.training.repeats import Hashes

CLEARLY = 2.0  # Standard errors.
LEAST_DROP = 0.005  # With very many rows, a drop can be certain and still not matter.


def objections(new: Trained, live: Stored, store: Store) -> list[str]:
    if (breaks := breaking_changes(live.model, new.model)) or new.evaluation is None:
        return breaks
    hashes = row_hashes(new.test)
    live_prediction, scored = BatchScorer(live.model, live.model.features).score(new.raw_test, every_class=False)
    # A row that one model trained on and the other did not would favour the first.
    is_fair = (_among(hashes, saved_hashes(store, live)) == _among(hashes, new.train_hashes))[scored]
    fair = scored[is_fair]
    labels = new.test.labels[fair]
    live_hits = live_prediction.class_index[is_fair] == labels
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
    try:
        live_test = store.manifest(live.name, live.version, Manifest).test
    except StoreError:
        live_test = None
    return _fell_from_record(new.evaluation, live_test, 2 * len(fair) < len(new.test))


def _fell_from_record(result: Evaluation, live_test: Evaluation | None, few_fair_rows: bool) -> list[str]:
    """For when the test rows cannot judge: few are fair, or their labels look like noise to both models."""
    has_no_skill = result.interval[0] <= result.baseline
    if live_test is None or not (few_fair_rows or has_no_skill):
        return []
    before, rows = live_test.accuracy, live_test.rows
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


def _among(hashes: Hashes, ordered: Hashes) -> Mask:
    order, found = np.argsort(hashes), np.empty(len(hashes), dtype=bool)  # Sorted look-ups stay in the cache.
    found[order] = np.append(ordered, np.uint64(0))[np.searchsorted(ordered, hashes[order])] == hashes[order]
    return found
