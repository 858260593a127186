import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse

from marginserve.core.voting import VOTES, rest_pair_norms


def by_definition(multiclass, scores, classes, norms):
    """One row's (winner, rival, pair, score), in plain loops."""
    pairs = list(combinations(range(classes), 2))

    def contest(one, other):
        if multiclass == "rest":
            return (scores[one] - scores[other]) / 2
        return scores[pairs.index((one, other))] if one < other else -scores[pairs.index((other, one))]

    def standing(one):
        contests = {other: contest(one, other) for other in range(classes) if other != one}
        return sum(score > 0 or (score == 0 and one < other) for other, score in contests.items()), sum(
            contests.values()
        )

    def pair(other):
        return pairs.index((min(winner, other), max(winner, other)))

    def distance(other):
        return contest(winner, other) / norms[pair(other)] if norms[pair(other)] else np.inf

    winner = max(range(classes), key=standing)
    rival = min((other for other in range(classes) if other != winner), key=distance)
    return winner, rival, pair(rival), contest(winner, rival)


def make_vote(multiclass, classes, norms):
    inverse = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
    return VOTES[multiclass](classes, inverse, np.flatnonzero(norms == 0))


@pytest.mark.parametrize("multiclass", VOTES)
@pytest.mark.parametrize("classes", [3, 4, 9])
@pytest.mark.parametrize("flat_share", [0, 0.4, 1])
def test_the_vote_follows_its_definition(multiclass, classes, flat_share):
    random, pair_count = np.random.default_rng(classes), classes * (classes - 1) // 2
    norms = random.choice([0.5, 1, 2, 4], pair_count) * (random.random(pair_count) >= flat_share)
    # Whole numbers make ties and zeros common.
    scores = random.integers(-3, 4, (100, classes if multiclass == "rest" else pair_count)).astype(float)
    vote = make_vote(multiclass, classes, norms)
    outcomes = list(zip(*vote.decide(scores), strict=True))
    assert outcomes == [by_definition(multiclass, row, classes, norms) for row in scores]
    for row, (winner, rival, _, score) in zip(scores, outcomes, strict=True):
        assert sum(row[boundary] * factor for boundary, factor in vote.terms(winner, rival)) == score


@pytest.mark.parametrize("multiclass", VOTES)
def test_the_tables_take_a_few_numbers_a_pair(multiclass):
    norms = np.ones(300 * 299 // 2)
    tracemalloc.start()
    vote = make_vote(multiclass, 300, norms)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 6 * norms.nbytes
    # The first class wins more pairs than a byte can count.
    assert vote.winners(np.ones((1, 300 if multiclass == "rest" else len(norms)))) == [0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_pair_norms_keep_their_digits_when_classes_are_alike(form):
    weights = np.random.default_rng(0).normal(size=(30, 5))
    weights[:, 3], weights[:, 4] = weights[:, 0], weights[:, 1] + 1e-9
    expected = [np.linalg.norm(one - other) / 2 for one, other in combinations(weights.T, 2)]
    assert rest_pair_norms(form(weights)) == pytest.approx(expected, rel=1e-10, abs=0)
