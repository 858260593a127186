"""Whether the new model answers worse than the live one."""

import math

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.option_types import Floors
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.incumbent import LEAST_SKILL, SKILL_MEASURES, Incumbent
from marginserve.release.gate.scorecard import OWN_ROWS, Drop, Scorecard, figure, measures_of, named
from marginserve.store.versions import Stored
from marginserve.training.metrics import OF_LABELS, credits, lead

DEFAULT_MEASURES = ("accuracy", "balanced_accuracy", "auc")
# With very many rows, a drop can be certain and still not matter.
LEAST_DROP = 0.01
# With the same options, these differ more between healthy fits. Most hang on how often a rare class is named.
LEAST_DROPS_BY_LUCK = {"accuracy": 0.02} | dict.fromkeys(("balanced_accuracy", "f1", "recall", "precision"), 0.05)
SHARE_FREE_MEASURES = ("balanced_accuracy", "recall", "auc")  # A change of base rate alone does not move these.
# Figures from different rows also differ by drift, and those out of fold come from smaller fits.
UNPAIRED_FACTOR = 2
ENOUGH_FAIR_ROWS = (30, 300)  # Between these, a tenth of all that were held out. Fewer could hide a drop.
TIME_BLOCKS = 8  # Few enough to be long, and enough to show their spread.

ADVICE = "Check what changed in the options and the data. If it is a trade that you mean, accept it."


def changed_threshold(new: Candidate, live: Stored) -> list[str]:
    """Callers act on the labels that it gives, however well the new model ranks."""
    before, now = live.receipt.options.get("threshold"), new.trained.recipe.validation.threshold
    if before in (None, now):
        return []
    change = f"changes it to {now}" if now else "has none"
    return [
        f"The live version has --threshold {before}, and this one {change}, so callers would get other labels. If it "
        "is a trade that you mean, accept it."
    ]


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
    direct = _paired(new, live, measures) if is_paired else _unpaired(card, live.scorecard(fair.answers), measures)
    if worse := [drop for drop in direct if drop.exceeds(_least_drop(drop, live, is_paired))]:
        both = f"both on the same {len(fair.rows):,} of this version's test rows"
        return [_refusal(worse, both if is_paired else "on the new rows, which this version was judged on out of fold")]
    enough_rows = max(0 if live.has_same_options else fair.offered / 2, np.clip(card.rows / 10, *ENOUGH_FAIR_ROWS))
    if direct and len(fair.rows) >= enough_rows:
        return []  # Any fall from the live version's record is then the data's, and both models share it.
    if (record := live.record or live.sample_card) and card.has_another_base_rate_than(record):
        measures = [each for each in measures if each in SHARE_FREE_MEASURES]
    worse = [drop for drop in _unpaired(card, record, measures) if drop.exceeds(_least_drop(drop, live, False))]
    basis = OWN_ROWS if live.record else "on rows that the live one may have trained on"
    return [_refusal(worse, basis)] if worse else []


def lost_skill(new: Candidate, live: Incumbent) -> list[str]:
    """Labels that are noise make the two look alike on the new rows, so this goes by the live version's record."""
    card, record = new.scorecard, live.record
    if card is None or not live.has_skill:
        return []
    measures = [each for each in SKILL_MEASURES if each in card.figures]
    # With the same options, a model that ranks well but seldom names a rare class is as it was meant to be.
    for measure in measures[:1] if live.has_same_options else measures:
        if (skill := card.over_chance(measure)).exceeds(LEAST_SKILL):
            continue
        if record is None:
            figures = (
                f"{named(measure, skill.live)} on held-out rows is as good as guessing, and the live one kept none"
            )
        elif (drops := _unpaired(card, record, [measure])) and drops[0].exceeds(0.05, errors=2):
            figures = f"{drops[0]}, {OWN_ROWS}"
        else:
            continue
        return [f"It has no skill: {figures}. Check that the labels belong to their rows, and the model's options."]
    return []


def _deciding_measures(new: Candidate, live: Incumbent) -> list[str]:
    validation = new.trained.recipe.validation
    shared = [each for each in measures_of(new.trained.model) if each in measures_of(live.stored.model)]
    asked = {validation.metric, *(Floors.split(bound)[0] for bound in validation.require)}
    chosen = [each for each in shared if each in asked]
    if validation.threshold and validation.threshold == live.stored.receipt.options.get("threshold"):
        # Each cut is placed anew for the same goal, and where it falls is partly luck. Floors still judge the labels.
        return [each for each in shared if each == "auc" or (each in chosen and each not in OF_LABELS)]
    usual: tuple[str, ...] = DEFAULT_MEASURES
    if live.has_same_options:  # No trade was made, so only the measure that both fits aim at tells them apart.
        usual = ("balanced_accuracy" if new.trained.options.class_weight else "accuracy", "auc")
    return chosen or [each for each in shared if each in usual]


def _paired(new: Candidate, live: Incumbent, measures: list[str]) -> list[Drop]:
    trained, fair = new.trained, live.on_fair_rows
    labels, drops = fair.answers.labels, []
    if not (len(labels) and trained.test_answers):
        return []
    both = (fair.answers, trained.test_answers.take(fair.rows))
    for measure in measures:
        theirs, ours = (credits(measure, answers, len(trained.model.classes)) for answers in both)
        gap, error = lead(theirs, ours)
        if trained.test.times is not None:
            error = max(error, _batch_means_error(theirs - ours, trained.test.times[fair.rows]))
        # A few rows that all went one way have no spread, yet prove little. McNemar's test allows for it likewise.
        deciding_rows = len(labels) - (0 if measure == "accuracy" else int(np.bincount(labels).max()))
        error = math.hypot(error, gap / math.sqrt(max(1, deciding_rows)))
        drops.append(Drop(measure, figure(theirs).value, figure(ours).value, error))
    return drops


def _batch_means_error(differences: Floats, times: Floats) -> float:
    """Rows that are close in time err together, so the standard error is taken over stretches of time."""
    blocks = np.array_split(differences[np.argsort(times, kind="stable")], min(TIME_BLOCKS, len(times)))
    return lead(np.array([block.mean() for block in blocks]), np.zeros(len(blocks)))[1]


def _unpaired(new: Scorecard, live: Scorecard | None, measures: list[str]) -> list[Drop]:
    figures = live.figures if live else {}
    return [
        Drop.between(each, figures[each], new.figures[each])
        for each in measures
        if each in figures and each in new.figures
    ]


def _least_drop(drop: Drop, live: Incumbent, is_paired: bool) -> float:
    least = LEAST_DROPS_BY_LUCK.get(drop.measure, LEAST_DROP) if live.has_same_options else LEAST_DROP
    return least if is_paired else UNPAIRED_FACTOR * least


def _refusal(drops: list[Drop], basis: str) -> str:
    return f"It is clearly worse: {' and '.join(map(str, drops))}, {basis}. {ADVICE}"
