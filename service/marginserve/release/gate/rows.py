"""Whether rows are missing, as from an export that was cut off or filtered."""

import numpy as np

from marginserve.errors import shorten
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.incumbent import Incumbent
from marginserve.training.metrics import Answers, log_loss

FAR_FEWER = 3  # Times: of all the rows, or of one class's odds.
CLEARLY = 3  # Standard errors. Each class is tried.


def too_few_rows(new: Candidate, live: Incumbent) -> list[str]:
    rows, before = len(new.trained.train), live.manifest.data.train_rows if live.manifest else 0
    if FAR_FEWER * rows >= before:
        return []
    return [f"It has far fewer rows to train on: {rows:,} against the live {before:,}. Check that the data is whole."]


def lost_class(new: Candidate, live: Incumbent, answers: Answers) -> list[str]:
    """A model learns the classes' shares, so it would lean away from that class on all of its callers' rows."""
    if live.class_rows is None:
        return []
    before, now = live.class_rows + 0.5, new.trained.fitted_on.class_counts + 0.5
    table = np.array([before, before.sum() - before, now, now.sum() - now])
    falls = np.log(table[0] / table[1] / (table[2] / table[3]))  # Of each class's log-odds.
    is_lost = falls > np.maximum(np.log(FAR_FEWER), CLEARLY * np.sqrt((1 / table).sum(axis=0)))
    if not is_lost.any() or _features_explain_the_shares(live, answers):
        return []
    label = int((falls * is_lost).argmax())
    return [
        f"It has far fewer rows of {shorten(live.stored.model.classes[label])}: {now[label] / now.sum():.1%} against "
        f"the live {before[label] / before.sum():.1%}, and the features do not explain that. Check that the data is "
        "whole, and that its classes are in the shares that callers send."
    ]


def _features_explain_the_shares(live: Incumbent, answers: Answers) -> bool:
    """As a season may. Then the live model's probabilities are best left as they are."""
    if live.stored.model.decision.calibration is None or not len(answers.labels):
        return False
    return bool(log_loss(answers).mean() > log_loss(live.reweighted(answers)).mean())
