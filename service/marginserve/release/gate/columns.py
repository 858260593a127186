"""Whether a column has changed its unit, its coding or its source, so that callers and the file now disagree.

A column is judged by its effect. A model must rely on it, it must have changed, and the live model must have lost by
it. Where the world has merely moved, as a temperature does with the seasons, the live model keeps up.
"""

import math
from collections.abc import Sequence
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
from marginserve.training.importance import joint_importance
from marginserve.training.metrics import Answers, credits

MAX_NAMED = 5
# A model relies on a column if shuffling it raises the log loss by a share of itself, and by an amount summed over the
# rows. The one may be small if the other is large, since luck seldom gives both.
RELIANCE = ((0.04, 7.0), (0.12, 2.0))
STRONG_RELIANCE = ((0.25, 7.0),)  # Luck hardly ever gives this, even to several columns together.
MOVED, TRANSFORMED = 0.1, 0.4  # Shares of the rows that would have to change bins, beyond what chance gives.
WORTH_LEFT = 1 / 3  # With less of its importance left, a column has stopped helping the live model.
SHARED_ROWS = 0.25  # With this share of its rows in the live version's too, a file has only grown or slid.
WELL_BEHIND = 0.1  # A share of the new model's log loss or, with no probabilities, of its errors.


class Changes(NamedTuple):
    reasons: list[str]
    recoded: list[str]  # Columns that have not moved, but relate to the labels otherwise than they did.
    answers: Answers  # The live model's for the new rows, spared the columns that moved and do not matter.


def changed_columns(new: Candidate, live: Incumbent) -> Changes:
    if live.stored.model.features.sparse or new.scorecard is None or len(live.readable_sample) < LEAST_ROWS:
        return Changes([], [], live.on_sample.answers)
    effects = _Effects(new, new.scorecard, live)
    moved = sorted(filter(effects.has_moved, effects.columns), key=effects.worth.__getitem__, reverse=True)
    recoded = [] if moved else list(filter(effects.is_recoded, effects.columns))
    changes = [f"{shorten(name)} {effects.columns[name].describe()}" for name in moved[:MAX_NAMED]]
    changes += [f"The meaning of {listing(recoded, MAX_NAMED)} seems to have changed"] * bool(recoded)
    effect = "The answers depend on it"
    if lag := effects.lag:
        figures = f"{named(lag.measure, lag.live)} against {shown(lag.measure, lag.new)}"
        effect = f"On the new rows the live model falls behind, with {figures}"
    reasons = [f"{change}. {effect}. Check how it was exported, and what callers send." for change in changes]
    reasons += [f"{len(moved) - MAX_NAMED:,} more columns have changed too."] * (len(moved) > MAX_NAMED)
    return Changes(reasons, recoded, effects.answers)


class _Effects:
    """What each column is worth to the two models, and how the live one fares on the new rows."""

    def __init__(self, new: Candidate, card: Scorecard, live: Incumbent) -> None:
        self._model, manifest = live.stored.model, live.manifest
        self._to_live = _relied_on(manifest.importance, live.record, manifest.data.test_rows) if manifest else {}
        self._to_new = _relied_on(new.trained.importance, card, len(new.trained.test))
        self.columns = compare_columns(live.stored.profile, live.readable_sample.in_true_shares())
        strong = _least_rise(STRONG_RELIANCE, card, card.rows)
        self.worth = {name: self._worth(name, strong) for name in self.columns}  # 0 if neither model relies on it.
        idle = {name for name, column in self.columns.items() if column.moved > MOVED and not self.worth[name]}
        fits = new.trained.held_out_fits
        # Columns such as pixels stand in for each other, so that none matters alone and all do together.
        if fits and len(idle) > 1 and (together := joint_importance(fits, idle).log_loss_rise) > strong:
            self.worth |= dict.fromkeys(idle, together / len(idle))
            idle = set()
        # A week's number that rolls on can upset the live model, which would then blame other columns or the labels.
        self._rows, self.answers = _live_answers(live, idle)
        self.lag = _lag(card, live, self.answers)
        # Both figures are mostly of the same rows, so one standard error of two separate ones is about two of a pair's.
        self._is_clearly_behind = self.lag is not None and self.lag.is_a_rise(0, errors=1)
        self._has_only_grown = _has_learned_old_and_new_rows(card, live)

    def has_moved(self, name: str) -> bool:
        """The further it has moved, the less proof of harm it takes."""
        column = self.columns[name]
        if not self.worth[name]:  # A version with no probabilities recorded no importance, so it may have mattered.
            return column.has_gone_constant and not self._model.decision.calibration
        if column.is_degraded:  # Both models may have lost it, and then neither is behind.
            return True
        if column.is_number and self._has_only_grown:
            return False
        if column.moved > TRANSFORMED:
            # New codes are of no use to any live model, so they count only if it relied on the old ones.
            worth = self._to_new.get(name, 0) if column.is_number else self._to_both(name)
            return self.lag is not None or self._fails_live(name, worth)
        return column.moved > MOVED and self._is_clearly_behind

    def is_recoded(self, name: str) -> bool:
        """Codes with equal shares can swap places and not move."""
        if self.columns[name].is_number and self._has_only_grown:
            return False
        return self._is_clearly_behind and self._fails_live(name, self._to_both(name))

    def _worth(self, name: str, strong: float) -> float:
        """One version may rely on any column by luck, and one that rolls on would then be held for it."""
        worth = max(self._to_live.get(name, 0), self._to_new.get(name, 0))
        return worth if worth > strong or self._to_both(name) or not self.columns[name].may_roll_on else 0.0

    def _to_both(self, name: str) -> float:
        return min(self._to_live.get(name, 0), self._to_new.get(name, 0))

    def _fails_live(self, name: str, worth: float) -> bool:
        """Whether the live model gets little of this `worth` from the column, in the new rows."""
        if not (worth and len(self._rows) and self._model.decision.calibration):
            return False
        return joint_importance([(self._model, self._rows)], [name]).log_loss_rise < WORTH_LEFT * worth


def _has_learned_old_and_new_rows(card: Scorecard, live: Incumbent) -> bool:
    """A growing or sliding file still has the live version's rows, so its units are those that callers send.

    If its newest rows had others, the mixture would cost the new model some of its skill.
    """
    if live.shared_rows < SHARED_ROWS or live.record is None or "auc" not in live.record.figures.keys() & card.figures:
        return False
    return not Drop.between("auc", live.record.figures["auc"], card.figures["auc"]).exceeds(LEAST_DROP, errors=2)


def _least_rise(bars: Sequence[tuple[float, float]], card: Scorecard | None, rows: float) -> float:
    """The importance, measured on so many rows, that clears one of the `bars`."""
    if card is None or "log_loss" not in card.figures:
        return math.inf
    return min(max(share * card.figures["log_loss"].value, total / rows) for share, total in bars)


def _relied_on(importance: list[Importance], card: Scorecard | None, test_rows: int) -> dict[str, float]:
    """Each feature that a version relies on, with its importance. Release 0.2.0 measured that on the `test_rows`."""
    if not (importance and card):
        return {}
    least = _least_rise(RELIANCE, card, importance[0].rows or test_rows or card.rows / 5)
    return {each.feature: each.log_loss_rise for each in importance if each.log_loss_rise > least}


def _live_answers(live: Incumbent, idle: set[str]) -> tuple[Dataset, Answers]:
    """The new rows that it can score, given its typical value in the `idle` columns and for gaps that it refuses."""
    model, sample = live.stored.model, live.readable_sample
    usual = live.stored.profile.usual(sample.features)
    typical, parts = sample.features.encode({name: each["typical"] for name, each in usual.items()}), []
    for kind, part, row in zip(model.features.kinds, sample.rows.parts, typical.parts, strict=True):
        is_refused = kind.gaps(part) & ~np.array(kind.nullable)
        parts.append(kind.mixed(part, row, is_refused | [name in idle for name in kind.names]))
    rows = Encoded(parts)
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
    least = WELL_BEHIND * ours.value if measure == "log_loss" else max(WELL_BEHIND * (1 - ours.value), LEAST_DROP)
    return lag if -lag.size > least else None
