"""What a version's manifest says, in sentences for both reports."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from marginserve.errors import counted
from marginserve.option_types import as_flags
from marginserve.release.manifest import Manifest
from marginserve.training.search.results import FOLDS, Search

LINE = 100  # The characters that fit beside a heading in the terminal.
MAX_BRIEF_NOTES = 3
TESTED_FIT = "The test figures are from a fit without the test rows."
_SCALES = {
    "standard": "each number less its mean, over its standard deviation",
    "ranks": "each number as its rank among the training rows",
    "ramps": "each number as a curve of straight pieces",
    "center": "each number less its mean",
    "minmax": "each number mapped to the range from -1 to 1",
    "none": "the numbers as they are",
}


class Fact(NamedTuple):
    heading: str
    whole: str  # For the page.
    brief: str | None = None  # For the terminal, which leaves out a fact that has none.
    is_code: bool = False  # It is to be pasted, so it is never wrapped or cut short.


def facts(manifest: Manifest) -> list[Fact]:
    parts = (_rows, _columns, _notes, _inherited, _choices, _fit)
    return [fact for part in parts for fact in part(manifest)]


def class_words(manifest: Manifest) -> list[tuple[str, list[str]]]:
    return [(str(label), own) for label, own in zip(manifest.model.classes, manifest.words, strict=False) if own]


def search_score(search: Search, score: float | None) -> str:
    if score is None:
        return "-"
    return f"{score:.1%}" if "accuracy" in search.metric else f"{score:.3f}"


def some(values: Sequence[object], room: int = LINE) -> str:
    """As many as fit in `room` characters, and at least one."""
    names = list(map(str, values))
    if len(names) < 2 or len(", ".join(names)) <= room:
        return ", ".join(names)
    count = 1
    while len(f"{', '.join(names[: count + 1])} and {len(names) - count - 1:,} more") <= room:
        count += 1
    return f"{', '.join(names[:count])} and {len(names) - count:,} more"


def _in_both(heading: str, sentence: str) -> Fact:
    return Fact(heading, sentence, sentence)


def _listed(heading: str, values: Sequence[object], before: str = "", after: str = "") -> Fact:
    whole, brief = ", ".join(map(str, values)), some(values, LINE - len(before + after))
    return Fact(heading, before + whole + after, before + brief + after)


def _rows(manifest: Manifest) -> Iterator[Fact]:
    data, source, model = manifest.data, manifest.source, manifest.model
    tested = f"{data.test_rows:,} to test" + (f" from {data.test_file}" if data.test_file else "")
    tested += f", the latest by {source.time}" if source.time and not data.test_file else ""
    tested += f", grouped by {source.group}" if source.group else ""
    yield _in_both("Data", f"{data.file}: {data.train_rows:,} rows to train, {tested}")
    if manifest.tested_sha256:
        total = data.train_rows + data.test_rows
        sample = f"a sample of {data.fitted_rows:,} of " * (data.fitted_rows != total)
        yield _in_both("Refit", f"The saved model is fitted on {sample}all {total:,} rows. {TESTED_FIT}")
    positive = f" (positive: {model.positive_class})" if model.positive_class is not None else ""
    yield _listed("Label", model.classes, f"{source.label or 'first on each line'}: ", positive)


def _columns(manifest: Manifest) -> Iterator[Fact]:
    source, model, features = manifest.source, manifest.model, manifest.model.features or []
    if model.sparse:
        yield _in_both("Features", "sparse, numbered {first_index} to {last_index}".format(**model.sparse))
    for heading, types in (("Numbers", ["number"]), ("Category", ["category", "boolean"]), ("Text", ["text"])):
        if names := [each["name"] for each in features if each["type"] in types]:
            yield _listed(heading, names)
    if names := [each["name"] for each in features if each["nullable"] and each["type"] != "text"]:
        yield Fact("Gaps in", ", ".join(names))
    accounted_for, unused = {source.label, *source.left_out}, set(model.ignored_columns or ())
    flag = "not in --features" if manifest.options["features"] else "--ignore"
    reasons = source.left_out | {name: flag for name in source.columns if name in unused and name not in accounted_for}
    if reasons:
        left_out = [f"{name} ({reason})" for name, reason in reasons.items()]
        whole, brief = f"{', '.join(left_out)}.", f"{some(left_out)}."
        if source.usable:
            hint = " --features can take {} all the same."
            whole += hint.format(", ".join(source.usable))
            brief += hint.format(some(source.usable, LINE // 2))
        yield Fact("Left out", whole, brief)


def _notes(manifest: Manifest) -> Iterator[Fact]:
    notes = manifest.source.notes
    for at, note in enumerate(notes, 1):
        if at > MAX_BRIEF_NOTES:
            yield Fact("Note", note)
        elif at == MAX_BRIEF_NOTES < len(notes):
            yield Fact("Note", note, f"{note} The full report has {counted(len(notes) - at, 'more note')}.")
        else:
            yield _in_both("Note", note)


def _inherited(manifest: Manifest) -> Iterator[Fact]:
    if (inherited := manifest.inherited) is None:
        return
    if inherited.kept:
        yield _in_both(
            "Inherited", f"from version {inherited.version}: {as_flags(inherited.kept)} (--forget drops one)"
        )
    if inherited.dropped:
        yield _in_both("Dropped", f"version {inherited.version} had {as_flags(inherited.dropped)}")


def _choices(manifest: Manifest) -> Iterator[Fact]:
    model, options = manifest.model, manifest.options
    if model.sparse or any(each["type"] == "number" for each in model.features or ()):
        scale = manifest.chosen.get("scale", options["scale"]) or ("none" if model.sparse else "standard")
        yield Fact("Scaling", f"{scale}: {_SCALES[scale]}")
    if (weights := options["class_weight"]) == "balanced":
        yield _in_both("Weights", "balanced: an error costs more, the rarer its class")
    elif weights:
        yield _listed("Weights", [f"{label} = {weight:g}" for label, weight in weights.items()], "an error costs: ")
    if manifest.search:
        yield _in_both("Search", _search_sentence(manifest.search))
        if manifest.flags:
            yield Fact("Flags", manifest.flags, manifest.flags, is_code=True)
    if model.calibrated:
        yield Fact("Probability", "Calibrated to this fit's scores, with the help of fits that had held rows out.")
    if model.threshold:
        cut = f"a probability of {model.threshold_probability:.3f}, which is a score of {model.threshold:.4g}"
        aim = f", to reach {options['threshold']}" if "=" in str(options["threshold"]) else ""
        yield _in_both("Threshold", f"{model.positive_class} from {cut}{aim}")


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


def _fit(manifest: Manifest) -> Iterator[Fact]:
    model, fit = manifest.model, manifest.fit
    outcome, evidence = f"{'Converged' if fit.converged else 'Did not converge'}: {fit.reason}.", ""
    if fit.kkt_violation is not None:
        evidence = (
            f" {fit.iterations:,} iterations of {fit.solver}, KKT violation {fit.kkt_violation:.1e}, "
            f"duality gap {fit.duality_gap:.1e}."
        )
    yield Fact("Fit", outcome + evidence, outcome)
    shape = [f"{model.support_vectors:,} support vectors"] if model.support_vectors is not None else []
    if model.margin is not None:
        shape += [f"margin {model.margin:.4g}", f"norm of w {model.weight_norm:.4g}", f"b {model.bias:.4g}"]
    if shape:
        yield _in_both("Model", ", ".join(shape))
