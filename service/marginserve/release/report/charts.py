"""The report's pictures. Each is None where it does not apply."""

from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from marginserve.core.explanation import contest_weights
from marginserve.core.features.numbers import Numbers
from marginserve.core.features.ramps import Ramps
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.grid import decision_grid, has_grid
from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.scorers import LinearScorer
from marginserve.release.report.svg import Plot, colour
from marginserve.release.trained import Trained
from marginserve.training.search.results import Search, Trial

MAX_DOTS = 1000
MAX_WEIGHTS = 20
GRID = 90


class Chart(NamedTuple):
    title: str
    picture: Markup
    legend: list[tuple[object, str]]  # Names and colours.
    caption: str


def learning_curve(trained: Trained) -> Chart | None:
    if not trained.epochs:
        return None
    series = {"training rows": [(each.epoch, 100 * each.train_accuracy) for each in trained.epochs]}
    if len(trained.test):
        series["test rows"] = [(each.epoch, 100 * (each.test_accuracy or 0)) for each in trained.epochs]
    lowest = min(value for points in series.values() for _, value in points)
    plot = Plot((0.8, len(trained.epochs) + 0.2), (max(0, lowest - 5), 101), "epoch", "accuracy, %")
    for at, points in enumerate(series.values()):
        plot.path([points], "curve", stroke=colour(at))
        plot.dots(points[:: len(points) // 100 + 1], "", 3, colour(at))
    return Chart("Learning curve", plot.render("Accuracy after each epoch", whole_x=True), legend(series), "")


def score_distribution(trained: Trained) -> Chart:
    scores, labels, classes = trained.prediction.score, trained.checked.labels, trained.model.classes
    if len(classes) == 2:
        groups = {label: scores[labels == at] for at, label in enumerate(classes)}
    else:
        is_right = trained.prediction.class_index == labels
        groups = {"right": scores[is_right], "wrong": scores[~is_right]}
    reach = 1.2 if trained.model.algorithm == "svm" else 1e-9  # Enough to show the margin.
    low, high = np.percentile(scores, [0.5, 99.5])
    edges = np.linspace(min(low, -reach), max(high, reach), int(np.clip(np.sqrt(len(scores)) * 2, 12, 50)) + 1)
    counts = [np.histogram(np.clip(group, edges[0], edges[-1]), edges)[0] for group in groups.values()]
    top = 1.05 * max(each.max() for each in counts)
    plot = Plot((edges[0], edges[-1]), (0, top), "score", "rows")
    for at, heights in enumerate(counts):
        outline = np.column_stack([np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)])
        plot.path([outline], "area", colour(at), colour(at))
    cut = float(np.clip(trained.model.decision.threshold, edges[0], edges[-1]))
    plot.path([[(cut, 0), (cut, top)]], "boundary")
    caption = f"The solid line is the {'threshold' if cut else 'boundary'}."
    if trained.model.algorithm == "svm":
        plot.path([[(edge, 0), (edge, top)] for edge in (-1, 1)], "margin")
        caption += " The dashed lines are the edges of the margin."
    title = f"Scores of the {'test' if len(trained.test) else 'training'} rows"
    return Chart(title, plot.render("Histogram of the scores"), legend(groups), caption)


def boundary(trained: Trained) -> Chart | None:
    model, numbers = trained.model, trained.model.features.kinds[0]
    if not (has_grid(model) and isinstance(numbers, Numbers)):
        return None
    from contourpy import contour_generator

    shown = trained.train.sample(MAX_DOTS)
    points = numbers.filled(shown.rows.parts[0])
    xs, ys, field = decision_grid(model, points.min(axis=0), points.max(axis=0), 0.06, GRID)
    plot = Plot((xs[0], xs[-1]), (ys[0], ys[-1]), *numbers.names)

    def contours(values: Floats) -> Any:
        return contour_generator(xs, ys, values.reshape(GRID, GRID), line_type="Separate", fill_type="OuterOffset")

    for at in np.unique(field.class_index).tolist():
        reach = field.score - model.decision.threshold if len(model.classes) == 2 else field.distance_to_boundary
        depth = contours(np.abs(reach) * np.where(field.class_index == at, 1, -1))
        shapes, starts = depth.filled(0, np.inf)
        rings = [ring for shape, cuts in zip(shapes, starts, strict=True) for ring in np.split(shape, cuts[1:-1])]
        plot.path(rings, "region", colour(at), "none")
        plot.path(depth.lines(0), "boundary")
    if model.margin.any():
        plot.path(contours(field.distance_to_margin).lines(0), "margin")
    for at in range(len(model.classes)):
        plot.dots(points[shown.labels == at], "rows", 3, colour(at))
    caption = "Dots are training rows. The solid line is the boundary, and dashed lines are the edges of the margin."
    if model.support:
        support = trained.train.take(np.unique(model.support.rows))
        vectors = numbers.filled(support.sample(MAX_DOTS // 3).rows.parts[0])
        plot.dots(vectors[((vectors >= [xs[0], ys[0]]) & (vectors <= [xs[-1], ys[-1]])).all(axis=1)], "support", 6)
        caption += " Rings mark support vectors."
    return Chart("Boundary", plot.render("The boundary between the classes"), legend(model.classes), caption)


def numbers_on_ramps(model: Model) -> tuple[Numbers | SparseNumbers, Ramps] | None:
    kind = model.features.kinds[0]
    return (kind, kind.form) if isinstance(kind, Numbers | SparseNumbers) and isinstance(kind.form, Ramps) else None


def largest_weights(model: Model) -> list[tuple[str, float]]:
    """With more than two classes, each column's root mean square over the pairs."""
    if not isinstance(model.scorer, LinearScorer) or numbers_on_ramps(model) or model.features.text:
        return []
    if len(model.classes) == 2:
        weights = contest_weights(model, 0, 1)
    else:
        weights = np.sqrt(np.asarray((model.scorer.weights**2).sum(axis=1)) / len(model.bias))
    top = np.argsort(-np.abs(weights), kind="stable")[:MAX_WEIGHTS].tolist()
    return [(model.features.column_name(column), float(weights[column])) for column in top]


def leaderboard(search: Search) -> list[Trial]:
    """The winner, then the others of its race, then those that stopped earlier."""
    sign = 1 if search.metric == "log loss" else -1
    return sorted(
        search.trials,
        key=lambda each: (
            each.values != search.best,
            each.score is None,
            -(each.rows or 0),
            -each.folds,
            sign * (each.score or 0),
        ),
    )


def legend(names: Any) -> list[tuple[object, str]]:
    return [(name, colour(at)) for at, name in enumerate(names)]
