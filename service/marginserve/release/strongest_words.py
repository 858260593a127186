"""The words that speak most for each class, for the reports."""

from itertools import combinations

import numpy as np

from marginserve.core.features.features import Encoded
from marginserve.core.features.text import Passages
from marginserve.core.features.text_terms import text_lengths
from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.wording import shared_words
from marginserve.data.dataset import Dataset

WORDS_PER_CLASS = 8
MAX_ROWS, MAX_CHARACTERS = 20_000, 1_000_000  # Of the sample in which shared words are looked for.


def strongest_words(model: Model, train: Dataset) -> list[list[str]]:
    """For each class in order, the shared words that would score highest for it alone."""
    if not (kind := model.features.text):
        return []
    texts = train.sample(MAX_ROWS).rows.parts[-1].texts
    step = int(text_lengths(texts).sum()) // MAX_CHARACTERS + 1
    words = ["", *shared_words([" ".join(row) for row in texts[::step].tolist()])]
    parts = list(model.features.blank()[np.zeros(len(words), np.int64)].parts)
    parts[-1] = Passages(np.array(words, dtype=object)[:, None].repeat(len(kind.names), axis=1))
    scores = _class_scores(model, Encoded(parts))
    gains = scores - scores[0]
    gains[gains < gains.max(axis=1, keepdims=True)] = 0  # A word speaks for one class.
    orders = np.argsort(-gains, axis=0, kind="stable")[:WORDS_PER_CLASS].T
    return [[words[at] for at in order if gains[at, label] > 0] for label, order in enumerate(orders.tolist())]


def _class_scores(model: Model, rows: Encoded) -> Floats:
    """For each class, the sum of its scores against all the others."""
    count = len(model.classes)
    factors = np.zeros((len(model.bias), count))
    for first, second in combinations(range(count), 2):
        for boundary, factor in model.decision.terms(first, second):
            factors[boundary, first] += factor
            factors[boundary, second] -= factor
    return np.vstack(model.by_block(rows, lambda block, _: model.boundary_scores(block) @ factors))
