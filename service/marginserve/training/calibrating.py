"""Fit a calibration to scores of rows that the model did not train on, by maximum likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from marginserve.core.calibration import Calibration, Curve, Softmax, signs_of_strength
from marginserve.core.decision import Decision
from marginserve.core.matrix import Floats, Ints, Mask
from marginserve.training.metrics import Answers, log_loss

MAX_LOG_ODDS = 25.0
BEND_PENALTY = 4.0  # A curve bends only where some dozens of rows say so.
# Making the label the likeliest class is clearly wrong if it costs more log-likelihood than chance would, and either
# moves a class's mean probability by this share or gives up this share of the lead over a constant's log loss.
COST_BY_CHANCE, MOST_BIAS, MOST_SKILL_LOST = 3.0, 0.2, 0.2

# Whether the class that the scores pick is made the likeliest.
KeepsWinner: TypeAlias = Literal["always", "if sound", "never"]


class Scored(NamedTuple):
    """Rows that a model did not train on."""

    labels: Ints
    weights: Floats  # What each row stands for.
    winners: Ints
    scores: Floats  # As a prediction gives them.
    signs: Floats  # (signs, rows, classes) of strength. With two classes, the scores with the shape (1, rows, 1).

    @classmethod
    def of(cls, decision: Decision, boundary_scores: Floats, labels: Ints, weights: Floats) -> "Scored":
        count, outcome = len(decision.classes), decision.decide(boundary_scores)
        signs = [boundary_scores] if count == 2 else signs_of_strength(boundary_scores, count, decision.multiclass)
        return cls(labels, weights, outcome.winner, outcome.score, np.array(signs))

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        *by_row, signs = zip(*parts, strict=True)
        return cls._make([*map(np.concatenate, by_row), np.concatenate(signs, axis=1)])

    def take(self, rows: Mask) -> "Scored":
        return Scored._make([*(values[rows] for values in self[:-1]), self.signs[:, rows]])


class Calibrated(NamedTuple):
    calibration: Calibration
    answers: Answers  # For the rows that it was fitted to.

    @property
    def log_loss(self) -> float:
        return -float(log_loss(self.answers).mean())


def calibrate(scored: Scored, multiclass: str, keeps_winner: bool) -> Calibrated:
    """With `keeps_winner`, the class that the scores pick is always the likeliest."""
    calibration: Calibration
    if scored.signs.shape[2] == 1:
        calibration = _fit_curve(scored, keeps_winner)
    else:
        calibration = _fit_softmax(scored, multiclass, keeps_winner)
    return applied(calibration, scored)


def calibrate_to_serve(scored: Scored, multiclass: str, keeps_winner: KeepsWinner) -> Calibration:
    free: Calibration
    kept: Calibration
    if scored.signs.shape[2] == 1:
        free, kept = (_fit_curve(scored, through_zero) for through_zero in (False, True))
    else:
        free = _with_vector_scaling(_fit_softmax(scored, multiclass, keeps_winner=False), scored)
        kept = replace(free, keeps_winner=True)
    if keeps_winner == "if sound":
        return free if _is_clearly_wrong(applied(kept, scored), applied(free, scored)) else kept
    return kept if keeps_winner == "always" else free


def _is_clearly_wrong(kept: Calibrated, free: Calibrated) -> bool:
    """As when a perceptron names a rare class far too often, or a tiny C leaves every score on one side of 0."""
    labels, _, chances, weights = kept.answers
    rows, cost = np.bincount(labels, weights, chances.shape[1]), kept.log_loss - free.log_loss
    constant_loss = -float(weights @ np.log(rows[labels] / rows.sum())) / rows.sum()
    is_biased = bool((abs(weights @ (chances - free.answers.chances)) > MOST_BIAS * rows)[rows > 0].any())
    return cost * rows.sum() > COST_BY_CHANCE and (
        is_biased or cost > MOST_SKILL_LOST * (constant_loss - free.log_loss)
    )


def applied(calibration: Calibration, scored: Scored) -> Calibrated:
    if isinstance(calibration, Curve):
        chances = calibration.chances(scored.signs[0], scored.winners)
    else:
        chances = calibration.chances_from(scored.signs, scored.winners)
    return Calibrated(calibration, Answers(scored.labels, scored.winners, chances, scored.weights))


def _with_vector_scaling(softmax: Softmax, scored: Scored) -> Softmax:
    """A slope and an offset for each class, where they gain more than Akaike's criterion asks.

    A rare class's scores may lie and spread quite unlike the others', so that shared ones say nothing of it.
    """
    labels, weights, signs, shared = scored.labels, scored.weights, scored.signs[0], applied(softmax, scored)
    count, base = signs.shape[1], np.log(np.maximum(shared.answers.chances, 1e-300))
    means, spreads = signs.mean(axis=0), signs.std(axis=0) + 1e-9 * abs(signs).max() + 1e-300
    design = np.stack([(signs - means) / spreads, np.ones(signs.shape)], axis=1)  # (rows, terms, classes)
    is_own = labels[:, None] == np.arange(count)

    def likelihood(changes: Floats) -> tuple[float, Floats, Floats]:
        logits = base + (design * changes.reshape(2, count)).sum(axis=1)
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        expected = design * np.exp(logits)[:, None]
        flat, within_class = expected.reshape(len(labels), -1), np.einsum("r,rsc,rtc->stc", weights, expected, design)
        hessian = np.block([[np.diag(each) for each in row] for row in within_class]) - (flat.T * weights) @ flat
        return (
            -float(weights @ logits[is_own]),
            weights @ (flat - (design * is_own[:, None]).reshape(flat.shape)),
            hessian,
        )

    start = np.zeros(2 * count)
    slopes, offsets = _minimise(likelihood, start, np.eye(2 * count), start - np.inf).reshape(2, count)
    by_class = softmax.weights[:, None] + np.array([slopes / spreads, np.zeros(count)])
    own = replace(softmax, weights=by_class, offsets=softmax.offsets + offsets - slopes * means / spreads)
    return own if (shared.log_loss - applied(own, scored).log_loss) * weights.sum() > 2 * count else softmax


def _fit_curve(scored: Scored, through_zero: bool) -> Curve:
    """Four slopes, which meet at a centre and at the median score on each side of it.

    Both classes count alike in the medians, or a rare one would have no knot near it.
    """
    scores, is_positive, weights = scored.scores, scored.labels == 0, scored.weights
    positives, negatives = float(weights @ is_positive), float(weights @ ~is_positive)
    balanced = weights / np.where(is_positive, positives, negatives)

    def median(values: Floats, among: Mask) -> float:
        return float(np.quantile(values[among], 0.5, weights=balanced[among], method="inverted_cdf"))

    centre = 0.0 if through_zero else float(np.average(scores, weights=balanced))
    unit = float(np.sqrt(np.average((scores - centre) ** 2, weights=balanced))) or 1.0
    scaled = (scores - centre) / unit
    low, high = (median(abs(scaled), side) if side.any() else 1.0 for side in (scaled < 0, scaled > 0))
    pieces = [
        np.minimum(scaled + low, 0),
        np.clip(scaled, -low, 0),
        np.clip(scaled, 0, high),
        np.maximum(scaled - high, 0),
    ]
    design = np.column_stack([*pieces, np.full(len(scores), float(not through_zero))])
    # Platt's targets: no count of right answers proves a chance of 1.
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    bends = np.diff(np.eye(5)[:4], axis=0)

    def likelihood(slopes: Floats) -> tuple[float, Floats, Floats]:
        log_odds = design @ slopes
        chances = 0.5 + 0.5 * np.tanh(log_odds / 2)
        loss = float(weights @ (np.logaddexp(0, log_odds) - targets * log_odds))
        return loss, (weights * (chances - targets)) @ design, (design.T * (weights * chances * (1 - chances))) @ design

    floors = np.array([1e-3] * 4 + [-np.inf])  # So that a higher score is always a higher chance.
    start = np.array([1.0] * 4 + [0.0 if through_zero else np.log((positives + 1) / (negatives + 1))])
    *slopes, middle = _minimise(likelihood, start, BEND_PENALTY * bends.T @ bends, floors).tolist()
    below, above = middle - low * slopes[1], middle + high * slopes[2]
    reach = MAX_LOG_ODDS + abs(below) + abs(above)
    knots = [-low - (reach + below) / slopes[0], -low, 0, high, high + (reach - above) / slopes[3]]
    return Curve(centre + unit * np.array(knots), np.array([-reach, below, middle, above, reach]))


def _fit_softmax(scored: Scored, multiclass: str, keeps_winner: bool) -> Softmax:
    labels, row_weights, winners, _, signs = scored
    rows, count = np.arange(len(labels))[:, None], signs.shape[2]
    totals = np.bincount(labels, row_weights, count) + row_weights.min() / 2  # A class may have no held-out row.
    log_shares = np.log(totals / totals.mean())
    units = np.sqrt(np.mean(signs**2, axis=(1, 2))) + 1e-300
    classes = np.broadcast_to(np.arange(count), (len(labels), count))
    design = np.stack([*(signs / units[:, None, None]), log_shares[classes], classes == winners[:, None]])
    design = np.moveaxis(design, 0, -1)  # (rows, classes, terms)
    # As for two classes, a little of each row's weight goes to the classes that it does not have.
    doubt = 1 / (row_weights.sum() + 2)
    wanted = row_weights @ ((1 - doubt) * design[rows[:, 0], labels] + doubt * design.mean(axis=1))
    flat = np.ascontiguousarray(design).reshape(-1, design.shape[2])

    def likelihood(weights: Floats) -> tuple[float, Floats, Floats]:
        logits = (flat @ weights).reshape(-1, count)
        highest = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - highest)
        totals = odds.sum(axis=1, keepdims=True)
        weighted = flat * (odds * (row_weights[:, None] / totals)).reshape(-1, 1)
        means = np.ones(count) @ weighted.reshape(design.shape)
        loss = float(row_weights @ (np.log(totals) + highest)[:, 0] - wanted @ weights)
        return loss, means.sum(axis=0) - wanted, weighted.T @ flat - (means.T / row_weights) @ means

    start, floors = np.array([3.0, 0, 0, 0]), np.array([1e-3, 0, -np.inf, 0])
    *weights, prior, bonus = _minimise(likelihood, start, np.diag([0.0, 1, 1, 1]), floors).tolist()
    return Softmax(multiclass, np.array(weights) / units, prior * log_shares, bonus, keeps_winner)


def _minimise(
    likelihood: Callable[[Floats], tuple[float, Floats, Floats]], start: Floats, penalty: Floats, floors: Floats
) -> Floats:
    """Newton's method on a convex loss, given with its gradient and Hessian, plus ½·xᵀ·penalty·x, with x >= floors."""

    def objective(point: Floats) -> tuple[float, Floats, Floats]:
        loss, gradient, hessian = likelihood(point)
        pull = 1e-3 * (point - start)  # It settles what the rows leave open.
        total = loss + float(point @ penalty @ point + pull @ (point - start)) / 2
        return total, gradient + penalty @ point + pull, hessian + penalty + 1e-3 * np.eye(len(point))

    point, (loss, gradient, hessian) = start, objective(start)
    for _ in range(50):
        free, step = np.flatnonzero((point > floors) | (gradient < 0)), np.zeros(len(point))
        step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if -gradient @ step < 1e-3:
            break
        for length in 0.3 ** np.arange(12):
            trial = np.maximum(point + length * step, floors)
            if (found := objective(trial))[0] < loss:
                break
        else:
            break
        point, (loss, gradient, hessian) = trial, found
    return point
