"""A version's manifest, or an evaluation, for the terminal."""

import textwrap
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from marginserve.release.manifest import Manifest
from marginserve.release.report.confusions import commonest_confusions
from marginserve.release.report.facts import LINE, class_words, facts, some
from marginserve.training.evaluation import Evaluation

INDENT = 10
WIDTH = INDENT + LINE
MAX_BRIEF_CLASSES = 4  # With more, a version's report names only the weakest.
MAX_MATRIX_CLASSES = 30
LEAST_RISE = 0.0005  # In log loss, for a feature to matter. The page shows a smaller one as 0.000.


def version_report(manifest: Manifest, page: Path | None = None) -> str:
    """About a screen, with the warnings last. The `page` and the manifest have the rest."""
    lines = [f"{manifest.name} version {manifest.version}: {model_title(manifest)}", ""]
    for fact in facts(manifest):
        if fact.brief:
            lines += [f"{fact.heading:<{INDENT}}{fact.brief}"] if fact.is_code else _headed(fact.heading, fact.brief)
    if len(manifest.model.classes) <= MAX_BRIEF_CLASSES:
        for label, words in class_words(manifest):
            lines += _headed("Words", f"{label}: {some(words, LINE - len(label) - 2)}")
    matter = [each.feature for each in manifest.importance[:5] if each.log_loss_rise >= LEAST_RISE]
    if matter and len(manifest.importance) > 1:
        lines += _headed("Matters", f"most first: {some(matter, LINE - 12)}")
    lines += ["", *(_test_in_brief(manifest.test) if manifest.test else ["No rows were held out to test."])]
    lines += ["", f"Report: {page}"] if page else []
    for warning in _warnings(manifest):
        lines += ["", *_wrapped(f"Warning: {warning}")]
    return "\n".join(lines)


def _test_in_brief(result: Evaluation) -> list[str]:
    lines = [*_wrapped(f"Test accuracy {accuracy_sentence(result)}"), *_wrapped(measures_sentence(result))]
    if len(result.classes) <= MAX_BRIEF_CLASSES:
        table = _class_table(result, with_matrix=True)
        return lines + (table if _display_width(table[0]) <= WIDTH else _class_table(result, with_matrix=False))
    missed = sorted((each.recall, str(each.label)) for each in result.classes if each.recall not in (None, 1))
    if missed:
        weakest = [f"{label} {percent(recall)}" for recall, label in missed[:3]]
        confused = [f"{each.actual} as {each.predicted} ({each.rows:,})" for each in commonest_confusions(result, 3)]
        lines += _headed("Weakest", f"by recall: {', '.join(weakest)}") + _headed("Mistaken", ", ".join(confused))
    return lines


def _headed(heading: str, text: str) -> list[str]:
    return _wrapped(f"{heading:<{INDENT}}{text}", INDENT)


def _wrapped(text: str, indent: int = 0) -> list[str]:
    """A flag or a name is never split."""
    return textwrap.wrap(text, WIDTH, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False)


def _warnings(manifest: Manifest) -> list[str]:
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


def accuracy_sentence(result: Evaluation) -> str:
    low, high = result.interval
    return (
        f"{result.accuracy:.1%} on {result.rows:,} rows (95% interval {low:.1%} to {high:.1%}). "
        f"Always answering {result.baseline_class} gets {result.baseline:.1%}."
    )


def evaluation_report(result: Evaluation, heading: str) -> str:
    """In full, since `evaluate` writes no page."""
    table = _class_table(result, with_matrix=len(result.classes) <= MAX_MATRIX_CLASSES)
    lines = [f"{heading} {accuracy_sentence(result)}", measures_sentence(result), "", *table]
    if cuts := result.thresholds:
        header = [f"answering {result.classes[0].label} from a probability of", *(str(cut.probability) for cut in cuts)]
        measures = [[name, *(percent(getattr(each, name)) for each in cuts)] for name in ("precision", "recall")]
        lines += ["", *text_table(header, measures)]
    return "\n".join(lines)


def _class_table(result: Evaluation, with_matrix: bool) -> list[str]:
    header = ["class", "rows", "precision", "recall"]
    rows = [[each.label, each.rows, percent(each.precision), percent(each.recall)] for each in result.classes]
    if with_matrix:
        header += ["predicted as:", *(str(each.label) for each in result.classes)]
        rows = [[*row, "", *counts] for row, counts in zip(rows, result.confusion, strict=True)]
    return text_table(header, rows)


def measures_sentence(result: Evaluation) -> str:
    named = {"AUC": result.auc, "average precision": result.average_precision, "log loss": result.log_loss}
    parts = [f"{name} {value:.3f}" for name, value in named.items() if value is not None]
    lift = [] if result.lift is None else [f"lift in the top tenth {result.lift:.1f}x"]
    return f"{', '.join([f'Balanced accuracy {result.balanced_accuracy:.1%}', *parts, *lift])}."


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(_display_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        (name, name_pad), *figures = [
            (cell, " " * (width - _display_width(cell))) for cell, width in zip(row, widths, strict=True)
        ]
        lines.append("  ".join([name + name_pad, *(pad + figure for figure, pad in figures)]))
    return lines


def _display_width(text: str) -> int:
    """In a terminal, a character of Chinese or Japanese takes two."""
    return len(text) + sum(unicodedata.east_asian_width(each) in "WF" for each in text)
