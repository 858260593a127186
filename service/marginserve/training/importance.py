"""Which features matter: how much worse the model does on held-out rows when one feature's values are shuffled."""

from collections.abc import Sequence

import numpy as np

from marginserve.core.explanation import explain
from marginserve.core.features.features import Encoded
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.training.evaluation import Importance, answers_of
from marginserve.training.metrics import accuracy, log_loss
from marginserve.training.splits import sample

MAX_FEATURES = 25
ENOUGH_ROWS, MAX_ROWS = 1000, 2000
MAX_COST = 2e9  # Multiplications, over all the shuffles.


def measure_importance(fits: Sequence[tuple[Model, Dataset]], names: Sequence[str] = ()) -> list[Importance]:
    """The most important first. Each fit is calibrated, and comes with rows that it has not seen.

    Later fits are used only until there are enough rows.
    """
    first = fits[0][0]
    names = names or _likeliest(first, fits[0][1].rows)
    limit = int(np.clip(MAX_COST / (len(names) * (first.row_cost + 20_000)), 200, MAX_ROWS))
    changes, row_counts, weight = [], list[int](), 0.0
    for model, held_out in fits:
        some = sample(held_out, limit, 0).dataset
        changes.append(_changes(model, some, names))
        row_counts.append(len(some))
        weight += some.stands_for.sum()
        if sum(row_counts) >= min(limit, ENOUGH_ROWS) * 0.8:
            break
    means = np.average(changes, axis=0, weights=row_counts).tolist()
    found = [Importance(name, rise, drop, round(weight)) for name, (rise, drop) in zip(names, means, strict=True)]
    return sorted(found, key=lambda each: -each.log_loss_rise)


def _changes(model: Model, held_out: Dataset, names: Sequence[str]) -> list[list[float]]:
    """For each feature, the rise in log loss and the drop in accuracy."""
    if len(held_out) < 100:  # A few rows are shuffled many times over, so that luck evens out.
        held_out = held_out.take(np.tile(np.arange(len(held_out)), 200 // len(held_out)))
    rows, labels, weights = held_out.rows, held_out.labels, held_out.stands_for
    others = rows[np.random.default_rng(0).permutation(len(labels))]
    before, changes = answers_of(model.predict(rows), labels, weights), []
    for name in names:
        after = answers_of(model.predict(model.features.mixed(rows, others, name)), labels, weights)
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
