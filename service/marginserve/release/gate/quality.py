"""Whether the new model answers worse than the live one."""

import math

import numpy as np

from marginserve.option_types import Floors
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.incumbent import LEAST_SKILL, SKILL_MEASURES, Incumbent
from marginserve.release.gate.scorecard import Drop, Scorecard, figure, measures_of, named
from marginserve.training.evaluation import answers_of
from marginserve.training.metrics import credits, lead

DEFAULT_MEASURES = ("accuracy", "balanced_accuracy", "auc")
# With very many rows, a drop can be certain and still not matter.
LEAST_DROP = 0.01
# These hang on how often a rare class is named. That follows the class's share, and differs between healthy fits.
FICKLE_MEASURES = ("balanced_accuracy", "f1", "recall", "precision")
LEAST_FICKLE_DROP = 0.05  # With the same options.
# Figures from different rows also differ by drift, and those out of fold come from smaller fits.
UNPAIRED_FACTOR = 2
ENOUGH_FAIR_ROWS = (30, 300)  # Between these, a tenth of all that were held out. Fewer could hide a drop.

ADVICE = "Check what changed in the options and the data. If it is a trade that you mean, accept it."


def clearly_worse(new: Candidate, live: Incumbent) -> list[str]:
    """In any measure that decides, whatever it gains in another."""
    card, fair, is_paired = new.scorecard, live.on_fair_rows, len(new.trained.test) > 0
    if card is None:
        if live.has_same_rows and live.has_same_options:
            return []
        return [
            "It cannot be compared with the live version: it has no test rows, and too few rows for folds. "
            "Check that the data is whole."
        ]
    measures = _deciding_measures(new, live)
    direct = _paired(new, live, measures) if is_paired else _unpaired(card, live.scorecard(fair), measures)
    if worse := [drop for drop in direct if drop.exceeds(_least_drop(drop, live, is_paired))]:
        rows = f"{len(fair.rows):,} test rows" if is_paired else "the new rows, which it was judged on out of fold"
        return [_refusal(worse, f"on {rows}")]
    enough_rows = max(fair.offered / 2, np.clip(card.rows / 10, *ENOUGH_FAIR_ROWS))
    if direct and len(fair.rows) >= enough_rows:
        return []  # Any fall from the live version's record is then the data's, and both models share it.
    by_record = _unpaired(card, live.record or live.sample_card, measures)
    worse = [drop for drop in by_record if drop.exceeds(_least_drop(drop, live, is_paired=False))]
    basis = "each on its own held-out rows" if live.record else "on rows that the live one may have trained on"
    return [_refusal(worse, basis)] if worse else []


def lost_skill(new: Candidate, live: Incumbent) -> list[str]:
    """Labels that are noise make the two look alike on the new rows, so this goes by the live version's record."""
    card, record = new.scorecard, live.record
    if card is None or not live.has_skill:
        return []
    for measure in SKILL_MEASURES:
        if measure not in card.figures or (skill := card.over_chance(measure)).exceeds(LEAST_SKILL):
            continue
        if record is None:
            figures = f"{named(measure, skill.live)} is as good as guessing, and the live version kept no figure"
        elif (drops := _unpaired(card, record, [measure])) and drops[0].exceeds(0.05, errors=2):
            figures = f"{drops[0]}, each on its own held-out rows"
        else:
            continue
        return [f"It has no skill: {figures}. Check that the labels belong to their rows, and the model's options."]
    return []


def _deciding_measures(new: Candidate, live: Incumbent) -> list[str]:
    validation = new.trained.recipe.validation
    shared = [each for each in measures_of(new.trained.model) if each in measures_of(live.stored.model)]
    asked = {validation.metric, *(Floors.split(bound)[0] for bound in validation.require)}
    return [each for each in shared if each in asked] or [each for each in shared if each in DEFAULT_MEASURES]


def _paired(new: Candidate, live: Incumbent, measures: list[str]) -> list[Drop]:
    trained, fair = new.trained, live.on_fair_rows
    labels, drops = fair.answers.labels, []
    if not len(labels):
        return []
    both = (fair.answers, answers_of(trained.prediction, trained.test.labels).take(fair.rows))
    for measure in measures:
        theirs, ours = (credits(measure, answers, len(trained.model.classes)) for answers in both)
        gap, error = lead(theirs, ours)
        # A few rows that all went one way have no spread, yet prove little. McNemar's test allows for it likewise.
        deciding_rows = len(labels) - (0 if measure == "accuracy" else int(np.bincount(labels).max()))
        error = math.hypot(error, gap / math.sqrt(max(1, deciding_rows)))
        drops.append(Drop(measure, figure(theirs).value, figure(ours).value, error))
    return drops


def _unpaired(new: Scorecard, live: Scorecard | None, measures: list[str]) -> list[Drop]:
    figures = live.figures if live else {}
    return [Drop.between(each, figures[each], new.figures[each]) for each in measures if each in figures]


def _least_drop(drop: Drop, live: Incumbent, is_paired: bool) -> float:
    least = LEAST_FICKLE_DROP if drop.measure in FICKLE_MEASURES and live.has_same_options else LEAST_DROP
    return least if is_paired else UNPAIRED_FACTOR * least


def _refusal(drops: list[Drop], basis: str) -> str:
    return f"It is clearly worse: {' and '.join(map(str, drops))}, {basis}. {ADVICE}"
