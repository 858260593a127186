"""Fit a calibration to scores of rows that the model did not train on, by maximum likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marginserve.core.calibration import Calibration, Curve, Softmax, signs_of_strength
from marginserve.core.matrix import Floats, Ints, Mask

MAX_LOG_ODDS = 25.0
BEND_PENALTY = 4.0  # A curve bends only where some dozens of rows say so.


class Scored(NamedTuple):
    """Rows that a model did not train on."""

    labels: Ints
    winners: Ints
    signs: Floats  # (signs, rows, classes) of strength. With two classes, the scores with the shape (1, rows, 1).

    @classmethod
    def of(cls, labels: Ints, winners: Ints, scores: Floats, class_count: int, multiclass: str) -> "Scored":
        signs = [scores] if class_count == 2 else signs_of_strength(scores, class_count, multiclass)
        return cls(labels, winners, np.array(signs))

    @classmethod
    def joined(cls, parts: list["Scored"]) -> "Scored":
        labels, winners, signs = zip(*parts, strict=True)
        return cls(np.concatenate(labels), np.concatenate(winners), np.concatenate(signs, axis=1))


def calibrate(scored: Scored, class_counts: Ints, multiclass: str, keeps_winner: bool) -> tuple[Calibration, Floats]:
    """The calibration, and the chances that it gives these rows.

    With `keeps_winner`, the class that the scores pick is always the likeliest.
    """
    if len(class_counts) == 2:
        curve = _fit_curve(scored.signs[0, :, 0], scored.labels == 0, keeps_winner)
        return curve, curve.chances(scored.signs[0], scored.winners)
    softmax = _fit_softmax(scored, np.log(class_counts / class_counts.mean()), multiclass, keeps_winner)
    return softmax, softmax.chances_from(scored.signs, scored.winners)


def _fit_curve(scores: Floats, is_positive: Mask, through_zero: bool) -> Curve:
    """Four slopes, which meet at 0 and at the median score on each side."""
    unit = float(np.sqrt(np.mean(scores**2))) or 1.0
    scaled = scores / unit
    low, high = (float(np.median(side)) if side.size else 1.0 for side in (-scaled[scaled < 0], scaled[scaled > 0]))
    pieces = [
        np.minimum(scaled + low, 0),
        np.clip(scaled, -low, 0),
        np.clip(scaled, 0, high),
        np.maximum(scaled - high, 0),
    ]
    design = np.column_stack([*pieces, np.full(len(scores), float(not through_zero))])
    # Platt's targets: no count of right answers proves a chance of 1.
    positives = np.count_nonzero(is_positive)
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (len(scores) - positives + 2))
    bends = np.diff(np.eye(5)[:4], axis=0)

    def likelihood(slopes: Floats) -> tuple[float, Floats, Floats]:
        log_odds = design @ slopes
        chances = 0.5 + 0.5 * np.tanh(log_odds / 2)
        loss = float(np.logaddexp(0, log_odds).sum() - targets @ log_odds)
        return loss, (chances - targets) @ design, (design.T * (chances * (1 - chances))) @ design

    floors = np.array([1e-3] * 4 + [-np.inf])  # So that a higher score is always a higher chance.
    *slopes, middle = _minimise(
        likelihood, np.array([1.0] * 4 + [0.0]), BEND_PENALTY * bends.T @ bends, floors
    ).tolist()
    below, above = middle - low * slopes[1], middle + high * slopes[2]
    reach = MAX_LOG_ODDS + abs(below) + abs(above)
    knots = [-low - (reach + below) / slopes[0], -low, 0, high, high + (reach - above) / slopes[3]]
    return Curve(unit * np.array(knots), np.array([-reach, below, middle, above, reach]))


def _fit_softmax(scored: Scored, log_shares: Floats, multiclass: str, keeps_winner: bool) -> Softmax:
    labels, winners, signs = scored
    rows, count = np.arange(len(labels))[:, None], len(log_shares)
    units = np.sqrt(np.mean(signs**2, axis=(1, 2))) + 1e-300 if len(labels) else np.ones(len(signs))
    classes = np.broadcast_to(np.arange(count), (len(labels), count))
    design = np.stack([*(signs / units[:, None, None]), log_shares[classes], classes == winners[:, None]])
    design = np.moveaxis(design, 0, -1)  # (rows, classes, terms)
    # As for two classes, a little of each row's weight goes to the classes that it does not have.
    doubt = 1 / (len(labels) + 2)
    wanted = ((1 - doubt) * design[rows[:, 0], labels] + doubt * design.mean(axis=1)).sum(axis=0)
    flat = np.ascontiguousarray(design).reshape(-1, design.shape[2])

    def likelihood(weights: Floats) -> tuple[float, Floats, Floats]:
        logits = (flat @ weights).reshape(-1, count)
        highest = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - highest)
        totals = odds.sum(axis=1, keepdims=True)
        weighted = flat * (odds / totals).reshape(-1, 1)
        means = np.ones(count) @ weighted.reshape(design.shape)
        loss = float((np.log(totals) + highest).sum() - wanted @ weights)
        return loss, means.sum(axis=0) - wanted, weighted.T @ flat - means.T @ means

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
