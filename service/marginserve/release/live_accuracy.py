"""How right the answers in the prediction log turned out to be."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.core.prediction import Label
from marginserve.data.true_labels import TrueLabels
from marginserve.errors import DataError, OptionError, counted
from marginserve.options import Reading
from marginserve.release.manifest import Manifest
from marginserve.release.tally import MAX_RANKED_ROWS, Logged, Tally, Week
from marginserve.store.log_lines import Line, LogReader, ShadowAnswer
from marginserve.store.versions import Store
from marginserve.training.evaluation import Evaluation


@dataclass(frozen=True)
class VersionResult:
    version: int
    shadow: bool  # Whether these are its answers as the shadow, which no caller saw.
    evaluation: Evaluation
    weeks: list[Week]
    live_accuracy: float | None  # For a shadow: of the answers that callers got for the same rows.


@dataclass(frozen=True)
class LiveAccuracy:
    name: str
    labels: int
    unmatched_labels: int
    answers: int  # The model's lines in the log.
    unlabelled_answers: int
    versions: list[VersionResult]
    notes: list[str]


def measure_log(
    store: Store,
    name: str,
    version: int | None,
    folder: Path,
    labels: Path,
    reading: Reading,
    id_column: str | None,
    label_column: str | None,
) -> LiveAccuracy:
    """Of the version named or, with the live one's classes, of every version in the log, pruned ones too."""
    manifest = store.manifest(name, store.load(name, version).version, Manifest)
    if not (id_column := id_column or manifest.model.id_column):
        raise OptionError(
            f"{name} version {manifest.version} has no id to join the labels by. Train it with --id COLUMN. "
            "If another version that served has one, name that column with --id."
        )
    columns, classes = [id_column, label_column or manifest.source.label or ""], tuple(manifest.model.classes)
    truth = TrueLabels(labels, reading, columns, classes, bool(manifest.options["classes"]))
    join, reader = _Join(truth, classes), LogReader(folder)
    for lines in reader:
        join.add([line for line in lines if line.model == name])
    skipped = [f"Skipped {counted(reader.unreadable, 'torn or unreadable line')} of the log."] * (reader.unreadable > 0)
    if not (results := [each for each in join.results() if version in (None, each.version)]):
        whose = name if version is None else f"{name} version {version}"
        cause = (
            f"No label matches an answer of {whose}. The log has {counted(join.lines, 'line')} for {name}, "
            f"{join.without_id:,} of them with no id. Callers must send the id, spelled as in {labels}."
        )
        raise DataError(" ".join([cause, *skipped]))
    notes = truth.notes + join.notes() + skipped
    unmatched = len(truth) - int(join.is_matched.sum())
    return LiveAccuracy(name, len(truth), unmatched, join.lines, join.lines - join.labelled, results, notes)


class _Key(NamedTuple):
    version: int
    shadow: bool


class _Join:
    def __init__(self, truth: TrueLabels, classes: tuple[Label, ...]) -> None:
        self._truth, self._classes = truth, classes
        self._positions = {label: at for at, label in enumerate(classes)}
        self._tallies: defaultdict[_Key, Tally] = defaultdict(lambda: Tally(classes))
        self._live_hits: Counter[int] = Counter()  # By the shadow's version.
        self._other_classes = 0
        self.is_matched = np.zeros(len(truth), dtype=bool)
        self.lines = self.labelled = self.without_id = 0

    def add(self, lines: list[Line]) -> None:
        ids = [line.id for line in lines]
        places = self._truth.find(ids)
        self.lines, self.without_id = self.lines + len(ids), self.without_id + ids.count(None)
        lines, places = [lines[at] for at in np.flatnonzero(places >= 0).tolist()], places[places >= 0]
        self.is_matched[places] = True
        self.labelled += len(lines)
        labels = self._truth.labels[places].astype(np.int64)
        days = np.array([line.time.toordinal() for line in lines], dtype=np.int64)
        self._count(lines, labels, days, shadow=False)
        shadows = {at: line.shadow for at, line in enumerate(lines) if line.shadow}
        self._count(list(shadows.values()), labels[list(shadows)], days[list(shadows)], shadow=True)
        self._live_hits.update(
            shadow.version
            for at, shadow in shadows.items()
            if shadow.label in self._positions and lines[at].label == self._classes[labels[at]]
        )

    def results(self) -> list[VersionResult]:
        found = []
        for (version, shadow), tally in sorted(self._tallies.items()):
            result = tally.evaluation()
            live_accuracy = self._live_hits[version] / result.rows if shadow else None
            found.append(VersionResult(version, shadow, result, tally.weeks(), live_accuracy))
        return found

    def notes(self) -> list[str]:
        notes = []
        if repeats := self.labelled - int(self.is_matched.sum()):
            notes.append(f"Each answer counts, including {repeats:,} for an id that had been answered before.")
        if self._other_classes:
            notes.append(
                f"Left out {counted(self._other_classes, 'answer')} with a class that the model no longer has."
            )
        if len(self._classes) == 2 and any(tally.is_sampled for tally in self._tallies.values()):
            notes.append(f"Past {MAX_RANKED_ROWS:,} rows, the measures that need probabilities are of a random sample.")
        return notes

    def _count(self, given: Sequence[Line | ShadowAnswer], labels: Ints, days: Ints, shadow: bool) -> None:
        versions = np.array([each.version for each in given], dtype=np.int64)
        winners = np.array([self._positions.get(each.label, -1) for each in given], dtype=np.int64)
        scores = np.array([each.score for each in given], dtype=np.float64)
        probabilities = np.array([each.probability for each in given], dtype=np.float64)  # None becomes NaN.
        self._other_classes += int(np.count_nonzero(winners < 0))
        answers = Logged(labels, winners, scores, probabilities, days)
        for version in np.unique(versions[winners >= 0]).tolist():
            self._tallies[_Key(version, shadow)].add(answers.take((versions == version) & (winners >= 0)))
