"""Which features matter: how much worse the model does on held-out rows when one feature's values are shuffled."""

import numpy as np

from marginserve.core.explanation import explain
from marginserve.core.features.features import Encoded
from marginserve.core.model import Model
from marginserve.data.dataset import Dataset
from marginserve.training.evaluation import Importance, answers_of
from marginserve.training.metrics import accuracy, log_loss

MAX_FEATURES = 25
MAX_ROWS = 2000
MAX_COST = 2e9  # Multiplications, over all the shuffles.


def measure_importance(model: Model, held_out: Dataset) -> list[Importance]:
    """The most important first. The model must be calibrated."""
    count = min(model.features.count, MAX_FEATURES)
    held_out = held_out.sample(int(np.clip(MAX_COST / (count * (model.row_cost + 20_000)), 200, MAX_ROWS)))
    rows, labels = held_out.rows, held_out.labels
    if len(labels) < 200:  # A few rows are shuffled many times over, so that luck evens out.
        again = np.tile(np.arange(len(labels)), 400 // len(labels))
        rows, labels = rows[again], labels[again]
    others = rows[np.random.default_rng(0).permutation(len(labels))]
    before, found = answers_of(model.predict(rows), labels), []
    for name in _likeliest(model, held_out.rows):
        after = answers_of(model.predict(_mixed(model, rows, others, name)), labels)
        rise, drop = (float(np.mean(measure(before) - measure(after))) for measure in (log_loss, accuracy))
        found.append(Importance(name, rise, drop))
    return sorted(found, key=lambda each: -each.log_loss_rise)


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


def _mixed(model: Model, rows: Encoded, others: Encoded, name: str) -> Encoded:
    if numbered := model.features.sparse:
        column = int(name) - numbered.first_index
        own, other = rows.parts[0].copy(), others.parts[0].copy()
        own.data[own.indices == column], other.data[other.indices != column] = 0, 0
        return Encoded([own + other])
    kinds = zip(model.features.kinds, rows.parts, others.parts, strict=True)
    return Encoded(
        [kind.mixed(own, other, kind.names.index(name)) if name in kind.names else own for kind, own, other in kinds]
    )
