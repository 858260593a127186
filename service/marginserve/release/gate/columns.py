"""Whether a column has changed its unit, its coding or its source, so that callers and the file now disagree.

A column is judged by its effect. It must matter to a model, it must have changed, and the live model must have lost
by it. Where the world has merely moved, as a temperature does with the seasons, the live model keeps up.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginserve.core.features.features import Encoded
from marginserve.data.dataset import Dataset
from marginserve.data.scored import predict_sound_rows
from marginserve.errors import listing, shorten
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.incumbent import Incumbent
from marginserve.release.gate.movement import LEAST_ROWS, compare_columns
from marginserve.release.gate.quality import LEAST_DROP
from marginserve.release.gate.scorecard import Drop, Scorecard, figure, named, shown
from marginserve.training.evaluation import Importance, answers_of
from marginserve.training.importance import measure_importance
from marginserve.training.metrics import Answers, credits

MAX_NAMED = 5
# A model relies on a column if shuffling it raises the log loss by this share, and by this much summed over the rows.
# Chance seldom gives an idle column both.
RELIANCE, RELIANCE_BY_CHANCE = 0.04, 7.0
MOVED, TRANSFORMED = 0.1, 0.4  # Shares of the rows that would have to change bins, beyond what chance gives.
WORTH_LEFT = 1 / 3  # With less of its importance left, a column has stopped helping the live model.
SHARED_ROWS = 0.25  # With this share of its rows in the live version's too, a file has only grown or slid.
WELL_BEHIND = 0.1  # A share of the new model's log loss or, with no probabilities, of its errors.


class Changes(NamedTuple):
    """The gate's reasons, and the names of columns that have not moved but now relate to the labels otherwise."""

    reasons: list[str]
    recoded: list[str]


def changed_columns(new: Candidate, live: Incumbent) -> Changes:
    model, card = live.stored.model, new.scorecard
    if model.features.sparse or card is None or len(live.readable_sample) < LEAST_ROWS:
        return Changes([], [])
    columns = compare_columns(live.stored.profile, live.readable_sample)
    old_worth = _relied_on(live.manifest.importance, live.record, live.manifest.data.test_rows) if live.manifest else {}
    new_worth = _relied_on(new.trained.importance, card, 0)
    worth = {name: max(old_worth.get(name, 0), new_worth.get(name, 0)) for name in columns}
    shared_worth = {name: min(old_worth.get(name, 0), new_worth.get(name, 0)) for name in columns}
    # A week's number that rolls on can upset the live model, which would then blame the other columns.
    idle = [name for name, column in columns.items() if column.moved > MOVED and not worth[name]]
    rows, answers = _live_answers(live, idle)
    lag = _lag(card, live, answers)
    is_behind = lag is not None and lag.is_a_rise(0, errors=2)
    has_only_grown = _has_learned_old_and_new_rows(card, live)

    def has_lost(name: str, importance: float) -> bool:
        """Whether the column has stopped helping the live model."""
        if not (importance and len(rows)):
            return bool(importance)
        return measure_importance([(model, rows)], [name])[0].log_loss_rise < WORTH_LEFT * importance

    def has_moved(name: str) -> bool:
        column = columns[name]
        if not worth[name]:  # A version with no probabilities recorded no importance, so this may have mattered.
            return column.has_gone_constant and not model.decision.calibration
        if has_only_grown and column.may_have_drifted:
            return False
        if column.is_degraded:  # The new model may have lost it too, and then there is no lag.
            return lag is not None or has_lost(name, old_worth.get(name, 0))
        if column.moved > TRANSFORMED:
            return lag is not None or has_lost(name, shared_worth[name])
        return is_behind and column.moved > MOVED

    moved = sorted(filter(has_moved, columns), key=lambda name: -worth[name])
    # Codes with equal shares can swap places and not move.
    recoded = [name for name in columns if has_lost(name, shared_worth[name])] if is_behind and not moved else []
    effect = "The live model relied on it"
    if lag:
        figures = f"{named(lag.measure, lag.live)} against {shown(lag.measure, lag.new)}"
        effect = f"On the new rows the live model falls behind, with {figures}"
    changes = [f"{shorten(name)} {columns[name].describe()}" for name in moved[:MAX_NAMED]]
    changes += [f"The meaning of {listing(recoded, MAX_NAMED)} seems to have changed"] * bool(recoded)
    reasons = [f"{change}. {effect}. Check how it was exported, and what callers send." for change in changes]
    reasons += [f"{len(moved) - MAX_NAMED:,} more columns have changed too."] * (len(moved) > MAX_NAMED)
    return Changes(reasons, recoded)


def _has_learned_old_and_new_rows(card: Scorecard, live: Incumbent) -> bool:
    """A growing or sliding file still has the live version's rows, so its units are those that callers send.

    If its newest rows had others, the mixture would cost the new model some of its skill.
    """
    if live.shared_rows < SHARED_ROWS or live.record is None or "auc" not in live.record.figures.keys() & card.figures:
        return False
    return not Drop.between("auc", live.record.figures["auc"], card.figures["auc"]).exceeds(LEAST_DROP, errors=2)


def _relied_on(importance: list[Importance], card: Scorecard | None, test_rows: int) -> dict[str, float]:
    """Each feature that a version relies on, with its importance. Release 0.2.0 measured that on the `test_rows`."""
    if card is None or "log_loss" not in card.figures:
        return {}
    least = RELIANCE * card.figures["log_loss"].value
    return {
        each.feature: each.log_loss_rise
        for each in importance
        if each.log_loss_rise > max(least, RELIANCE_BY_CHANCE / (each.rows or test_rows or card.rows / 5))
    }


def _live_answers(live: Incumbent, idle: list[str]) -> tuple[Dataset, Answers]:
    """The new rows that it can score, given its typical value in the `idle` columns and for gaps that it refuses."""
    model, sample = live.stored.model, live.readable_sample
    features, rows, count = sample.features, sample.rows, len(sample)
    typical = features.encode({name: each["typical"] for name, each in live.stored.profile.usual(features).items()})
    both = Encoded.joined([rows, typical])
    for kind, part in zip(model.features.kinds, sample.rows.parts, strict=True):
        is_replaced = (kind.gaps(part) & ~np.array(kind.nullable)) | [name in idle for name in kind.names]
        for at in np.flatnonzero(is_replaced.any(axis=0)):
            rows = features.mixed(rows, both[np.where(is_replaced[:, at], count, np.arange(count))], kind.names[at])
    prediction, scored = predict_sound_rows(model, rows, [])
    sample = replace(sample, rows=rows).take(scored)
    return sample, answers_of(prediction, sample.labels, sample.stands_for)


def _lag(card: Scorecard, live: Incumbent, answers: Answers) -> Drop | None:
    """The live model's figure for its `answers` beside the new model's, if it is well behind, though perhaps by luck.

    It is not blamed for a change in the classes' shares alone.
    """
    model = live.stored.model
    measure = "log_loss" if model.decision.calibration else "accuracy"
    if (ours := card.figures.get(measure)) is None or not len(answers.labels):
        return None
    theirs = (figure(credits(measure, each, len(model.classes))) for each in (answers, live.reweighted(answers)))
    lag = max((Drop.between(measure, each, ours) for each in theirs), key=lambda drop: drop.size)
    return lag if -lag.size > WELL_BEHIND * (ours.value if measure == "log_loss" else 1 - ours.value) else None
