"""The report's curves: what the test rows' scores are good for, and what each number does in a model on ramps."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from marginserve.core.explanation import contest_weights
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.matrix import Floats, dense
from marginserve.core.model import Model
from marginserve.core.scorers import LinearScorer
from marginserve.release.report.charts import Chart, class_legend, numbers_on_ramps, series_legend
from marginserve.release.report.svg import COLOURS, OTHER_COLOURS, Plot, colour
from marginserve.release.trained import Trained
from marginserve.training.evaluation import answers_of
from marginserve.training.metrics import Answers
from marginserve.training.thresholds import Cuts

MAX_POINTS = 150
MAX_FEATURES = 24
_PERCENT = (0, 100)
_DIAGONAL = [(0.0, 0.0), (100.0, 100.0)]

Line: TypeAlias = list[tuple[float, float]]


def of_the_test(trained: Trained, threshold_probability: float | None) -> list[Chart]:
    answers = answers_of(trained.prediction, trained.checked.labels)
    if trained.evaluation is None or trained.evaluation.auc is None or trained.prediction.probabilities is None:
        return []
    if len(trained.model.classes) > 2:
        return [_calibration(answers, None)]
    positive, cuts = trained.model.classes[0], Cuts.of(answers.chances[:, 0], answers.labels == 0, answers.weights)
    threshold = 100 * (threshold_probability or 0)
    shares = cuts.named / cuts.named[-1]
    by_threshold = {"precision": (cuts.values, cuts.precision), "recall": (cuts.values, cuts.recall)}
    return [
        _chart(
            "Precision and recall by threshold",
            "least probability, %",
            "%",
            by_threshold,
            f"Of calling a row {positive}. The dashed line is where this model does so.",
            [(threshold, 0), (threshold, 100)],
        ),
        _calibration(answers, positive),
        _chart(
            "ROC curve",
            "false alarms, %",
            "recall, %",
            {"": _from_zero(cuts.false_alarms, cuts.recall)},
            "The area under it is the AUC. The dashed line is chance.",
            _DIAGONAL,
        ),
        _chart(
            "Precision against recall",
            "recall, %",
            "precision, %",
            {"": (cuts.recall, cuts.precision)},
            "The area under it is the average precision.",
        ),
        _chart(
            "Gains",
            "rows, highest score first, %",
            "recall, %",
            {"": _from_zero(shares, cuts.recall)},
            "The lift is its height over the dashed line's.",
            _DIAGONAL,
        ),
    ]


def of_the_features(trained: Trained) -> list[Chart]:
    """The most important first, all on one scale."""
    model, found = trained.model, numbers_on_ramps(trained.model)
    if found is None or not isinstance(model.scorer, LinearScorer):
        return []
    (kind, ramps), (lines, caption) = found, _class_lines(model, model.scorer)
    names: Sequence[str] = kind.names
    if isinstance(kind, SparseNumbers):
        names = [str(index) for index in range(kind.first_index, kind.last_index + 1)]
    places = {each.feature: at for at, each in enumerate(trained.importance)}
    curves = {}
    for at in sorted(range(len(names)), key=lambda at: places.get(names[at], len(places)))[:MAX_FEATURES]:
        own = np.flatnonzero(ramps.owners == at)
        edges = np.append(ramps.lefts[own], ramps.lefts[own[-1]] + ramps.widths[own[-1]])
        curves[names[at]] = (
            edges,
            [np.append(0, np.cumsum(each[own])) - each[own] @ ramps.centre[own] for each in lines.values()],
        )
    reach = 1.1 * max(np.abs(heights).max() for _, heights in curves.values()) or 1.0
    if len(curves) < len(names):
        caption += f" These are the {len(curves)} most important of {len(names):,} numbers."
    charts = []
    for name, (edges, heights) in curves.items():
        plot = Plot((edges[0], edges[-1]), (-reach, reach), name, "score")
        plot.path([[(edges[0], 0), (edges[-1], 0)]], "margin")
        for number, height in enumerate(heights):
            plot.path([np.column_stack([edges, height])], "curve", stroke=colour(number))
        charts.append(Chart(name, plot.render(f"The curve of {name}"), class_legend(lines), caption))
    return charts


def _class_lines(model: Model, scorer: LinearScorer) -> tuple[dict[Any, Floats], str]:
    """For each class that is drawn, the weights that speak for it."""
    count = len(model.classes)
    if count == 2:
        return {model.classes[0]: dense(scorer.weights)[:, 0]}, "Above the dashed line, a value speaks for this class."
    lines = {
        label: np.mean([contest_weights(model, at, rival) for rival in range(count) if rival != at], axis=0)
        for at, label in enumerate(model.classes[: len(COLOURS)])
    }
    return lines, f"Each class's mean score against the others{f', for the first {len(lines)}' * (count > len(lines))}."


def _calibration(answers: Answers, positive: object) -> Chart:
    """Of the positive class or, with none, of the label."""
    if positive is None:
        said = answers.chances[np.arange(len(answers.labels)), answers.winners]
        happened = answers.winners == answers.labels
    else:
        said, happened = answers.chances[:, 0], answers.labels == 0
    groups = np.array_split(np.argsort(said), int(np.clip(len(said) // 20, 1, 10)))
    points = np.array([[said[group].mean(), happened[group].mean()] for group in groups])
    what = "the label was right" if positive is None else f"the class was {positive}"
    caption = (
        f"Each dot is about {len(groups[0]):,} test rows, and shows how often {what}. The dashed line is the ideal."
    )
    return _chart("Calibration", "probability, %", "outcome, %", {"": (points[:, 0], points[:, 1])}, caption, _DIAGONAL)


def _chart(
    title: str,
    x_title: str,
    y_title: str,
    series: dict[str, tuple[Floats, Floats]],
    caption: str,
    dashed: Line | None = None,
) -> Chart:
    plot = Plot(_PERCENT, _PERCENT, x_title, y_title)
    if dashed:
        plot.path([dashed], "margin")
    for values, own in zip(series.values(), OTHER_COLOURS, strict=False):
        points = 100 * np.column_stack(values)
        points = points[np.unique(np.linspace(0, len(points) - 1, MAX_POINTS).astype(np.int64))]
        plot.path([points], "curve", stroke=own)
        if len(points) <= 10:
            plot.dots(points, "", 3, own)
    return Chart(title, plot.render(title), series_legend(series) if len(series) > 1 else [], caption)


def _from_zero(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return np.append(0, x), np.append(0, y)
