"""A column that gives the label away, and did not before. Such a model looks better on its own test rows."""

import math

from marginserve.errors import shorten
from marginserve.release.gate.candidate import Candidate, Clue
from marginserve.release.gate.incumbent import Incumbent
from marginserve.release.gate.scorecard import Drop

SUDDEN = 2.5  # The doubt that a column leaves must have shrunk this many times.
SUDDEN_FOR_MODEL = 5  # Likewise, the errors of the whole model.
ALWAYS_TOLD = 0.1  # A column that left less doubt than this nearly gave the label away before.
MAX_NAMED = 3
ADVICE = "Check whether it is filled in after the label is known."


def new_leaks(new: Candidate, live: Incumbent) -> list[str]:
    found = [reason for name, clue in new.clues.items() if (reason := _from_a_column(name, clue, live))]
    return found[:MAX_NAMED] or _from_the_model(new, live)


def _from_a_column(name: str, clue: Clue, live: Incumbent) -> str | None:
    """It alone tells a class far better than it did, and better than the whole live model could."""
    record = live.record or live.sample_card
    if record is None:
        return None
    model_doubt = record.class_errors[clue.label]
    column_doubt = live.manifest.doubt_left.get(name) if live.manifest else None
    before = model_doubt if column_doubt is None else column_doubt
    # The root of a count has a standard error of a half, so 2.2 is three standard errors of the difference of two.
    is_clear = math.sqrt(before * clue.by_chance) - math.sqrt(clue.confusions) > 2.2
    if before < ALWAYS_TOLD or not (is_clear and clue.doubt_left <= min(before / SUDDEN, model_doubt)):
        return None
    earlier = "the whole live model left" if column_doubt is None else "in the live version's rows it left"
    return (
        f"{shorten(name)} suddenly gives the label away: alone it leaves {clue.doubt_left:.0%} of the doubt about "
        f"{shorten(live.stored.model.classes[clue.label])}, where {earlier} {before:.0%}. {ADVICE}"
    )


def _from_the_model(new: Candidate, live: Incumbent) -> list[str]:
    """Texts and sparse rows have no order to read a label from. There the sign is a leap that nothing explains."""
    trained, card, record, manifest = new.trained, new.scorecard, live.record, live.manifest
    if not (card and record and manifest and live.sample_card and trained.importance and live.has_skill):
        return []
    name, features = trained.importance[0].feature, trained.model.features
    is_unordered = features.sparse or (features.text and name in features.text.names)
    if not (is_unordered and live.has_same_options and len(trained.train) < 2 * manifest.data.train_rows):
        return []
    now, before = card.figures["accuracy"], record.figures["accuracy"]
    has_leapt = Drop.between("accuracy", before, now).is_a_rise(0.02, errors=4)
    least_errors = min(1 - before.value, 1 - live.sample_card.figures["accuracy"].value)
    if not has_leapt or SUDDEN_FOR_MODEL * (1 - now.value) > least_errors:
        return []
    return [
        f"{shorten(name)} suddenly gives the label away: accuracy {now.value:.1%} against the live "
        f"{before.value:.1%}, with the same options. {ADVICE}"
    ]
