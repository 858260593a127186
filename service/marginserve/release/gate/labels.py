"""Whether the new labels still mean what the live model learned."""

import numpy as np

from marginserve.errors import shorten
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.incumbent import SKILL_MEASURES, Incumbent
from marginserve.release.gate.scorecard import OWN_ROWS, Drop, Scorecard, named, shown
from marginserve.training.evaluation import count_confusions
from marginserve.training.metrics import Answers

UNDER_CHANCE = 0.1  # Of AUC. A boundary that has merely turned leaves the live model near chance.
KEPT_SKILL = 2 / 3  # Of the lead over guessing.
KNOWN_CLASS_ERROR = 0.6  # With 1 - F1 under this, the live model knew the class.


def broken_labels(new: Candidate, live: Incumbent, answers: Answers) -> list[str]:
    """The `answers` are the live model's for the new rows."""
    if not live.has_skill:  # Then its answers say nothing about the labels.
        return []
    tried = live.scorecard(answers)
    if figures := (_reversed(live, tried) if len(live.stored.model.classes) == 2 else _renamed(live, answers)):
        return [
            f"The live model gets the new labels wrong far more often than chance: {figures}. "
            "Check whether the labels are swapped."
        ]
    return _noisy(new, live, tried)


def _reversed(live: Incumbent, tried: Scorecard | None) -> str | None:
    if tried is None:
        return None
    skill = tried.over_chance("auc")
    if not skill.is_a_rise(UNDER_CHANCE, errors=3):  # Guessing would do better.
        return None
    now = tried.figures["accuracy"].value
    before = f", where it had {live.record.figures['accuracy'].value:.1%}" if live.record else ""
    return f"{named('auc', skill.live)}, and accuracy {now:.1%}{before}"


def _renamed(live: Incumbent, answers: Answers) -> str | None:
    """It knew a class, and now gives its rows another's name more readily than it gives that to the other's own."""
    classes = live.stored.model.classes
    confusion = count_confusions(answers.labels, answers.winners, len(classes))
    rows = np.maximum(confusion.sum(axis=1), 1)
    rates = confusion / rows[:, None]
    excess = rates - rates.diagonal()  # At (a, b): how much more often it says b of a's rows than of b's.
    pooled = (confusion + confusion.diagonal()) / (rows[:, None] + rows)
    errors = np.sqrt(pooled * (1 - pooled) * (1 / rows[:, None] + 1 / rows))
    was_known = np.array(live.record.class_errors if live.record else [0.0] * len(classes)) < KNOWN_CLASS_ERROR
    # Every pair of classes is tried, so it takes more standard errors.
    is_suspect = (excess > np.maximum(2 * UNDER_CHANCE, 3.5 * errors)) & was_known[:, None]
    if not is_suspect.any():
        return None
    label, other = divmod(int((excess * is_suspect).argmax()), len(classes))
    before = f", where its F1 for that class was {1 - live.record.class_errors[label]:.1%}" if live.record else ""
    return (
        f"it is right on {rates[label, label]:.1%} of the rows labelled {shorten(classes[label])}{before}, and takes "
        f"{rates[label, other]:.1%} for {shorten(classes[other])}"
    )


def _noisy(new: Candidate, live: Incumbent, tried: Scorecard | None) -> list[str]:
    """After drift the new model does about as well as the live one once did. With noise, neither does."""
    record, card = live.record, new.scorecard
    if record is None or tried is None or card is None:
        return []
    measure = next(each for each in SKILL_MEASURES if each in record.figures and each in card.figures)
    least = max(0.05, (1 - KEPT_SKILL) * record.over_chance(measure).size)
    of_live, of_new = (Drop.between(measure, record.figures[measure], each.figures[measure]) for each in (tried, card))
    if not (of_live.exceeds(least) and of_new.exceeds(least)):
        return []
    return [
        f"It is clearly worse than the live version was: {of_new}, {OWN_ROWS}. The live model too falls to "
        f"{shown(measure, of_live.new)} on the new rows. Check that the labels belong to their rows."
    ]
