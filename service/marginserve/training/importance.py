"""Which features matter: how much worse the model does on held-out rows when one feature's values are shuffled."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from marginserve.core.explanation import explain
from marginserve.core.features.features import Encoded
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.training.evaluation import Importance, answers_of
from marginserve.training.metrics import accuracy, log_loss
from marginserve.training.splits import sample

MAX_FEATURES = 25
ENOUGH_ROWS, MAX_ROWS = 800, 2000
MAX_COST = 2e9  # Multiplications, over all the shuffles.

Fits: TypeAlias = Sequence[tuple[Model, Dataset]]  # Calibrated models, each with rows that it has not seen.


def measure_importance(fits: Fits) -> list[Importance]:
    """The most important first."""
    model, held_out = fits[0]
    found = _measure(fits, {name: {name} for name in _likeliest(model, held_out.rows)})
    return sorted(found, key=lambda each: -each.log_loss_rise)


def joint_importance(fits: Fits, names: Collection[str]) -> Importance:
    """Of these features shuffled together. It shows what features that stand in for each other are worth."""
    return _measure(fits, {"": set(names)})[0]


def _measure(fits: Fits, groups: Mapping[str, set[str]]) -> list[Importance]:
    """Later fits are used only until there are enough rows."""
    limit = int(np.clip(MAX_COST / (len(groups) * (fits[0][0].row_cost + 20_000)), 200, MAX_ROWS))
    changes, row_counts, weight = [], list[int](), 0.0
    for model, held_out in fits:
        some = sample(held_out, limit, 0).dataset
        changes.append(_changes(model, some, groups.values()))
        row_counts.append(len(some))
        weight += some.stands_for.sum()
        if sum(row_counts) >= min(0.8 * limit, ENOUGH_ROWS):  # A sample's size is only about its limit.
            break
    means = np.average(changes, axis=0, weights=row_counts).tolist()
    return [Importance(name, rise, drop, round(weight)) for name, (rise, drop) in zip(groups, means, strict=True)]


def _changes(model: Model, held_out: Dataset, groups: Iterable[set[str]]) -> list[list[float]]:
    """For each group of features, the rise in log loss and the drop in accuracy."""
    if len(held_out) < 100:  # A few rows are shuffled many times over, so that luck evens out.
        held_out = held_out.take(np.tile(np.arange(len(held_out)), 200 // len(held_out)))
    rows, labels, weights = held_out.rows, held_out.labels, held_out.stands_for
    others = rows[np.random.default_rng(0).permutation(len(labels))]
    before, changes = answers_of(model.predict(rows), labels, weights), []
    for names in groups:
        after = answers_of(model.predict(model.features.mixed(rows, others, names)), labels, weights)
        changes.append([float(np.mean(measure(before) - measure(after))) for measure in (log_loss, accuracy)])
    return changes


def _likeliest(model: Model, rows: Encoded) -> list[str]:
    """Of many features, those whose contributions to the score vary most."""
    if 0 < len(model.features.names) <= MAX_FEATURES:
        return list(model.features.names)
    rows, sizes = rows[:100], dict[str, float]()
    terms = [each["contributions"] for each in explain(model, rows, model.predict(rows))]
    for row, next_row in zip(terms, terms[1:] + terms[:1], strict=True):
        for name, value in row.items():
            sizes[name] = sizes.get(name, 0) + abs(value - next_row.get(name, 0))
    return sorted(sizes, key=lambda name: -sizes[name])[:MAX_FEATURES]
