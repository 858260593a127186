"""The report's pictures. Each is None where it does not apply."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from markupsafe import Markup

from marginserve.core.explanation import contest_weights
from marginserve.core.features.numbers import Numbers
from marginserve.core.features.ramps import Ramps
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.grid import Grid, decision_grid, has_grid
from marginserve.core.matrix import Floats
from marginserve.core.model import Model
from marginserve.core.scorers import LinearScorer
from marginserve.data.dataset import some_rows
from marginserve.release.report.svg import OTHER_COLOURS, Plot, colour
from marginserve.release.trained import Trained
from marginserve.training.search.results import Search, Trial

MAX_DOTS = 1000
MAX_WEIGHTS = 20
GRID = 90
_MARGIN_SENTENCE = "The dashed lines are the edges of the margin."

Legend: TypeAlias = list[tuple[object, str]]  # Names and colours.


class Chart(NamedTuple):
    title: str
    picture: Markup
    legend: Legend
    caption: str


def learning_curve(trained: Trained) -> Chart | None:
    if not (epochs := trained.learned.epochs):
        return None
    series = {"training rows": [(each.epoch, 100 * each.train_accuracy) for each in epochs]}
    if len(trained.test):
        series["test rows"] = [(each.epoch, 100 * (each.test_accuracy or 0)) for each in epochs]
    lowest = min(value for points in series.values() for _, value in points)
    plot = Plot((0.8, len(epochs) + 0.2), (max(0, lowest - 5), 100), "epoch", "accuracy, %")
    for points, own in zip(series.values(), OTHER_COLOURS, strict=False):
        plot.path([points], "curve", stroke=own)
        plot.dots(points[:: len(points) // 100 + 1], "", 3, own)
    caption = "Where rows or classes are many, it follows a sample of the rows, but for the last test accuracy."
    picture = plot.render("Accuracy after each epoch", whole_x=True)
    return Chart("Learning curve", picture, series_legend(series), caption)


def score_distribution(trained: Trained) -> Chart:
    model, scores, labels = trained.tested, trained.prediction.score, trained.checked.labels
    if len(model.classes) == 2:
        groups, key, caption = [scores[labels == at] for at in range(2)], class_legend(model.classes), []
    else:
        is_right = trained.prediction.class_index == labels
        groups, key = [scores[is_right], scores[~is_right]], series_legend(["right", "wrong"])
        caption = ["Each score is that of the label against its closest rival."]
    has_margin, cut = model.algorithm == "svm" and model.margin.any(), model.decision.threshold
    edges = score_bins(scores, cut, 1.2 if has_margin else 1e-9)
    counts = [np.histogram(np.clip(group, edges[0], edges[-1]), edges)[0] for group in groups]
    top = 1.05 * max(each.max() for each in counts)
    plot = Plot((edges[0], edges[-1]), (0, top), "score", "rows")
    for heights, (_, own) in zip(counts, key, strict=True):
        plot.path([np.column_stack([np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)])], "area", own, own)
    if edges[0] <= cut <= edges[-1]:
        plot.path([[(cut, 0), (cut, top)]], "boundary")
        caption.append(_line_sentence(model))
    if has_margin:
        plot.path([[(edge, 0), (edge, top)] for edge in (-1, 1)], "margin")
        caption.append(_MARGIN_SENTENCE)
    if scores.min() < edges[0] or scores.max() > edges[-1]:
        caption.append("The outermost bars include the scores beyond them.")
    title = f"Scores of the {'test' if len(trained.test) else 'training'} rows"
    if not len(trained.test) and len(scores) < len(trained.train):
        caption.append(f"It shows a sample of {len(scores):,} of the {len(trained.train):,} rows.")
    return Chart(title, plot.render("Histogram of the scores", whole_y=True), key, " ".join(caption))


def score_bins(scores: Floats, cut: float, reach: float) -> Floats:
    """Edges from at least -`reach` to `reach`. One is at the `cut`, so that no bar holds rows of both labels."""
    low, high = np.percentile(scores, [0.5, 99.5])
    low, high = min(low, -reach), max(high, reach)
    width = (high - low) / np.clip(np.sqrt(len(scores)) * 2, 12, 50)
    if steps := round(abs(cut) / width):  # Then the boundary, at 0, is an edge too.
        width = abs(cut) / steps
    edges: Floats = cut + width * np.arange((low - cut) // width, (high - cut) // width + 2)
    return edges


def boundary(trained: Trained) -> Chart | None:
    model, numbers = trained.model, trained.model.features.kinds[0]
    if not (has_grid(model) and isinstance(numbers, Numbers)):
        return None
    count = len(trained.fitted_on)
    drawn = some_rows(count, MAX_DOTS)
    shown = trained.fitted_on.take(drawn)
    points = numbers.filled(shown.rows.parts[0])
    grid = decision_grid(model, points.min(axis=0), points.max(axis=0), 0.06, GRID)
    plot = Plot((grid.x[0], grid.x[-1]), (grid.y[0], grid.y[-1]), *numbers.names)
    sample = f"a sample of {len(drawn):,} of the {count:,} " * (len(drawn) < count)
    caption = [f"Dots are {sample}training rows.", *_draw_regions(plot, model, grid)]
    for at in range(len(model.classes)):
        plot.dots(points[shown.labels == at], "rows", 2.5, colour(at))
    if len(vectors := points[np.isin(drawn, model.support.rows)]):
        plot.dots(vectors, "support", 4.5)
        caption.append("Rings mark support vectors.")
    picture = plot.render("The boundary between the classes")
    return Chart("Boundary", picture, class_legend(model.classes), " ".join(caption))


def _draw_regions(plot: Plot, model: Model, grid: Grid) -> list[str]:
    """Returns a sentence for each kind of line that there was to draw."""
    from contourpy import contour_generator

    def contours(values: Floats) -> Any:
        table = values.reshape(GRID, GRID)
        return contour_generator(grid.x, grid.y, table, line_type="Separate", fill_type="OuterOffset")

    field = grid.prediction
    present = np.unique(field.class_index).tolist()
    reach = field.score - model.decision.threshold if len(model.classes) == 2 else field.distance_to_boundary
    for at in present:
        depth = contours(np.abs(reach) * np.where(field.class_index == at, 1, -1))
        shapes, starts = depth.filled(0, np.inf)
        rings = [ring for shape, cuts in zip(shapes, starts, strict=True) for ring in np.split(shape, cuts[1:-1])]
        plot.path(rings, "region", colour(at), "none")
        plot.path(depth.lines(0), "boundary")
    sentences = [_line_sentence(model)] if len(present) > 1 else []
    if model.margin.any() and (edges := contours(field.distance_to_margin).lines(0)):
        plot.path(edges, "margin")
        sentences.append(_MARGIN_SENTENCE)
    return sentences


def _line_sentence(model: Model) -> str:
    return f"The solid line is the {'threshold' if model.decision.threshold else 'boundary'}."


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


def class_legend(classes: Iterable[object]) -> Legend:
    return [(label, colour(at)) for at, label in enumerate(classes)]


def series_legend(names: Iterable[str]) -> Legend:
    return list(zip(names, OTHER_COLOURS, strict=False))
