"""The accuracy of what was served, for the terminal."""

from marginserve.errors import counted
from marginserve.release.live_accuracy import LiveAccuracy, VersionResult
from marginserve.release.report.text import evaluation_report, percent, text_table


def live_report(result: LiveAccuracy) -> str:
    parts = [_version_report(result.name, each) for each in result.versions]
    joined = (
        f"Matched {result.labels - result.unmatched_labels:,} of {counted(result.labels, 'label')} with "
        f"{result.answers - result.unlabelled_answers:,} of {counted(result.answers, 'logged answer')}."
    )
    return "\n\n".join([*parts, _by_week(result.versions), joined])


def _version_report(name: str, result: VersionResult) -> str:
    parts = [evaluation_report(result.evaluation, f"{name} version {_title(result)}: accuracy")]
    if result.live_accuracy is not None:
        parts.append(f"The answers that callers got for the same rows were {result.live_accuracy:.1%} right.")
    return "\n\n".join([*parts, *(f"Warning: {warning}" for warning in result.evaluation.warnings)])


def _by_week(versions: list[VersionResult]) -> str:
    weeks = sorted(((week, each) for each in versions for week in each.weeks), key=lambda pair: pair[0].monday)
    rows = [
        [
            week.monday,
            _title(each),
            f"{week.rows:,}",
            percent(week.accuracy),
            " to ".join(map(percent, week.interval)),
            percent(week.balanced_accuracy),
        ]
        for week, each in weeks
    ]
    return "\n".join(text_table(["week of", "version", "rows", "accuracy", "95% interval", "balanced"], rows))


def _title(result: VersionResult) -> str:
    return f"{result.version} as the shadow" if result.shadow else str(result.version)
