"""Whether the new labels still mean what the live model learned."""

import numpy as np

from marginserve.errors import shorten
from marginserve.release.gate.candidate import LEAST_CLASS_ROWS, Candidate
from marginserve.release.gate.incumbent import SKILL_MEASURES, Incumbent
from marginserve.release.gate.scorecard import Drop, named, shown
from marginserve.training.evaluation import count_confusions

UNDER_CHANCE = 0.1  # Of AUC. A boundary that has merely turned leaves the live model near chance.
KEPT_SKILL = 2 / 3


def broken_labels(new: Candidate, live: Incumbent) -> list[str]:
    if not live.has_skill:  # Then its answers say nothing about the labels.
        return []
    swapped = _reversed(live) if len(live.stored.model.classes) == 2 else _renamed(live)
    return swapped or _noisy(new, live)


def _reversed(live: Incumbent) -> list[str]:
    if live.sample_card is None:
        return []
    skill = live.sample_card.over_chance("auc")
    if not skill._replace(live=skill.new, new=skill.live).exceeds(UNDER_CHANCE, 3):
        return []
    now = live.sample_card.figures["accuracy"].value
    before = f", where it had {live.record.figures['accuracy'].value:.1%}" if live.record else ""
    return [
        f"The live model gets the new labels wrong far more often than chance: {named('auc', skill.live)}, and "
        f"accuracy {now:.1%}{before}. Check whether the labels are swapped."
    ]


def _renamed(live: Incumbent) -> list[str]:
    """A class that the live model knew, and now takes for one other class."""
    classes, answers = live.stored.model.classes, live.on_sample.answers
    confusion = count_confusions(answers.labels, answers.winners, len(classes))
    rows, errors = confusion.sum(axis=1), np.array(live.record.class_errors if live.record else [0.0] * len(classes))
    is_lost = (10 * confusion.diagonal() <= rows) & (2 * confusion.max(axis=1) > rows)
    suspects = np.flatnonzero(is_lost & (rows >= LEAST_CLASS_ROWS) & (errors < 0.45))
    if not suspects.size:
        return []
    label = int(suspects[rows[suspects].argmax()])
    before = f", though its F1 for that class was {1 - errors[label]:.1%}" if live.record else ""
    return [
        f"The live model gets the new labels wrong far more often than chance: of {rows[label]:,} rows labelled "
        f"{shorten(classes[label])} it gets {confusion[label, label]:,} right{before}. It takes most for "
        f"{shorten(classes[int(confusion[label].argmax())])}. Check whether the labels are swapped."
    ]


def _noisy(new: Candidate, live: Incumbent) -> list[str]:
    """After drift the new model does about as well as the live one once did. With noise, neither does."""
    record, tried, card = live.record, live.sample_card, new.scorecard
    if record is None or tried is None or card is None:
        return []
    measure = next(each for each in SKILL_MEASURES if each in record.figures and each in card.figures)
    least = max(0.05, (1 - KEPT_SKILL) * record.over_chance(measure).size)
    of_live, of_new = (Drop.between(measure, record.figures[measure], each.figures[measure]) for each in (tried, card))
    if not (of_live.exceeds(least) and of_new.exceeds(least)):
        return []
    return [
        f"It is clearly worse than the live version was: {of_new}. The live model too falls to "
        f"{shown(measure, of_live.new)} on the new rows. Check that the labels belong to their rows."
    ]
