"""A version's manifest, or an evaluation, as a few lines for the terminal."""

import textwrap
from collections.abc import Sequence

from marginserve.errors import counted
from marginserve.release.manifest import Manifest
from marginserve.training.evaluation import Evaluation
from marginserve.training.search.results import FOLDS, Search

MAX_LISTED = 12
MAX_MATRIX_CLASSES = 30


def version_report(manifest: Manifest) -> str:
    lines = [f"{manifest.name} version {manifest.version}: {model_title(manifest)}", ""]
    for heading, text in facts(manifest):
        lines += textwrap.wrap(text, 110, initial_indent=f"{heading:<10}", subsequent_indent=" " * 10)
    if epochs := manifest.epochs:
        shown = epochs if len(epochs) <= 10 else [*epochs[:5], *epochs[-5:]]
        rows = [[each.epoch, percent(each.train_accuracy), percent(each.test_accuracy)] for each in shown]
        lines += ["", *text_table(["epoch", "train accuracy", "test accuracy"], rows)]
    if words := class_words(manifest):
        width = max(len(label) for label, _ in words)
        lines += ["", "The strongest words, of those that many rows share:"]
        lines += [f"{label:<{width}}  {', '.join(own)}" for label, own in words]
    test = evaluation_report(manifest.test, "Test accuracy") if manifest.test else "No rows were held out to test."
    warnings = [line for each in warnings_of(manifest) for line in ("", *textwrap.wrap(f"Warning: {each}", 110))]
    return "\n".join([*lines, "", test, *warnings])


def class_words(manifest: Manifest) -> list[tuple[str, list[str]]]:
    return [(str(label), own) for label, own in zip(manifest.model.classes, manifest.words, strict=False) if own]


def warnings_of(manifest: Manifest) -> list[str]:
    """A manifest of format 1 has only those of its test."""
    return manifest.test.warnings if manifest.format == 1 and manifest.test else manifest.warnings


def model_title(manifest: Manifest) -> str:
    model, chosen = manifest.model, manifest.chosen
    form = f" on {chosen['scale']}" if chosen.get("scale") in ("ranks", "ramps") else ""
    if model.algorithm == "perceptron":
        averaged = "averaged " if chosen.get("averaged", manifest.options["averaged"]) else ""
        return f"{averaged}perceptron{form}, learning rate {chosen['learning_rate']:g}"
    cost = "hard margin" if chosen["C"] == "inf" else f"C = {chosen['C']:g}"
    return f"{model.kernel} SVM{form}, {cost}" + (f", gamma = {model.gamma:.3g}" if model.gamma else "")


def facts(manifest: Manifest) -> list[tuple[str, str]]:
    """Headings and sentences, for both the terminal and the page."""
    data, source, model, fit = manifest.data, manifest.source, manifest.model, manifest.fit
    tested = f"{data.test_rows:,} to test" + (f" from {data.test_file}" if data.test_file else "")
    tested += f", the latest by {source.time}" if source.time and not data.test_file else ""
    tested += f", grouped by {source.group}" if source.group else ""
    found = [("Data", f"{data.file}: {data.train_rows:,} rows to train, {tested}")]
    positive = f" (positive: {model.positive_class})" if model.positive_class is not None else ""
    found.append(("Label", f"{source.label or 'first on each line'}: {_some(model.classes)}{positive}"))
    if model.sparse:
        found.append(("Features", "sparse, numbered {first_index} to {last_index}".format(**model.sparse)))
    features = model.features or []
    for heading, names in (
        ("Numbers", [each["name"] for each in features if each["type"] == "number"]),
        ("Category", [each["name"] for each in features if each["type"] not in ("number", "text")]),
        ("Text", [each["name"] for each in features if each["type"] == "text"]),
        ("Gaps in", [each["name"] for each in features if each["nullable"] and each["type"] != "text"]),
    ):
        found += [(heading, _some(names))] if names else []
    if source.left_out:
        left_out = _some([f"{name} ({reason})" for name, reason in source.left_out.items()])
        remedy = f" --features can take {_some(source.usable)} all the same." if source.usable else ""
        found.append(("Left out", f"{left_out}.{remedy}"))
    found += [("Note", note) for note in source.notes]
    if manifest.search:
        found.append(("Search", _search_sentence(manifest.search)))
        found += [("Flags", manifest.flags)] if manifest.flags else []
    if model.threshold:
        cut = f"a score of {model.threshold:.4g}, which is a probability of {model.threshold_probability:.3f}"
        found.append(("Threshold", f"{model.positive_class} from {cut}"))
    if matter := [each for each in manifest.importance[:5] if each.log_loss_rise >= 0.0005]:
        rises = ", ".join(f"{each.feature} +{each.log_loss_rise:.3f}" for each in matter)
        found.append(("Matters", f"{rises} (log loss on held-out rows when it is shuffled)"))
    outcome = f"{'Converged' if fit.converged else 'Did not converge'}: {fit.reason}."
    if fit.kkt_violation is not None:
        outcome += (
            f" {fit.iterations:,} iterations of {fit.solver}, KKT violation {fit.kkt_violation:.1e}, "
            f"duality gap {fit.duality_gap:.1e}."
        )
    found.append(("Fit", outcome))
    shape = [f"{model.support_vectors:,} support vectors"] if model.support_vectors is not None else []
    if model.margin is not None:
        shape += [f"margin {model.margin:.4g}", f"norm of w {model.weight_norm:.4g}", f"b {model.bias:.4g}"]
    return found + ([("Model", ", ".join(shape))] if shape else [])


def search_score(search: Search, score: float | None) -> str:
    return percent(score) if score is None or "accuracy" in search.metric else f"{score:.3f}"


def _search_sentence(search: Search) -> str:
    best = next(trial for trial in search.trials if trial.values == search.best)
    where = f"in {FOLDS}-fold cross-validation on the training rows"
    if best.folds < FOLDS:
        rows = f"{search.held_out_rows:,} " if search.held_out_rows else ""
        where = f"on {rows}training rows held out in {counted(best.folds, 'fold')}"
    sentence = f"The best of {len(search.trials)}, with {search.metric} {search_score(search, best.score)} {where}."
    if search.tie:
        sentence += f" It won a near tie because {search.tie}."
    if errors := [trial.error for trial in search.trials if trial.error]:
        sentence += f" Dropped {counted(len(errors), 'candidate')} that could not be fitted: {errors[0]}"
    return sentence


def accuracy_sentence(result: Evaluation) -> str:
    low, high = result.interval
    return (
        f"{result.accuracy:.1%} on {result.rows:,} rows (95% interval {low:.1%} to {high:.1%}). "
        f"Always answering {result.baseline_class} gets {result.baseline:.1%}."
    )


def evaluation_report(result: Evaluation, heading: str) -> str:
    labels = [str(each.label) for each in result.classes]
    header = ["class", "rows", "precision", "recall"]
    rows = [
        [label, each.rows, percent(each.precision), percent(each.recall)]
        for label, each in zip(labels, result.classes, strict=True)
    ]
    if len(labels) <= MAX_MATRIX_CLASSES:
        header += ["predicted as:", *labels]
        rows = [[*row, "", *counts] for row, counts in zip(rows, result.confusion, strict=True)]
    lines = [f"{heading} {accuracy_sentence(result)}", measures_sentence(result), "", *text_table(header, rows)]
    if cuts := result.thresholds:
        measures = [[name, *(percent(getattr(each, name)) for each in cuts)] for name in ("precision", "recall")]
        lines += [
            "",
            *text_table(
                [f"{labels[0]} if its probability is at least", *(str(each.probability) for each in cuts)], measures
            ),
        ]
    return "\n".join(lines)


def measures_sentence(result: Evaluation) -> str:
    named = {"AUC": result.auc, "average precision": result.average_precision, "log loss": result.log_loss}
    parts = [f"{name} {value:.3f}" for name, value in named.items() if value is not None]
    lift = [] if result.lift is None else [f"lift in the top tenth {result.lift:.1f}x"]
    return f"{', '.join([f'Balanced accuracy {result.balanced_accuracy:.1%}', *parts, *lift])}."


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]


def _some(values: Sequence[object]) -> str:
    more = f" and {len(values) - MAX_LISTED:,} more" if len(values) > MAX_LISTED else ""
    return ", ".join(map(str, values[:MAX_LISTED])) + more
