"""The new version, with the summaries that it keeps for the gate."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from marginserve.core.matrix import Floats, Ints, dense
from marginserve.core.profile import Profile
from marginserve.data.dataset import Dataset
from marginserve.release.gate.scorecard import Scorecard, measures_of
from marginserve.release.trained import Trained
from marginserve.release.warnings import held_out_answers

LEAST_CLASS_ROWS = 12  # With fewer in a class, or outside it, a column can single it out by luck.


class Clue(NamedTuple):
    """What one column alone says about the class that it tells best."""

    label: int
    confusions: int  # How often the next row, in the column's order, is of another class.
    by_chance: float  # How often it would be if the column said nothing.

    @property
    def doubt_left(self) -> float:
        return self.confusions / self.by_chance


@dataclass(frozen=True, eq=False)
class Candidate:
    trained: Trained
    profile: Profile
    scorecard: Scorecard | None
    clues: dict[str, Clue]  # By watched column.

    @classmethod
    def of(cls, trained: Trained) -> Self:
        model, profile, answers = trained.model, trained.profile(), held_out_answers(trained)
        scorecard = None if answers is None else Scorecard.of(answers, len(model.classes), measures_of(model))
        return cls(trained, profile, scorecard, _clues(trained.sample, profile.watched_names(model.features)))

    @property
    def doubt_left(self) -> dict[str, float]:
        return {name: round(clue.doubt_left, 4) for name, clue in self.clues.items()}


def _clues(dataset: Dataset, names: list[str]) -> dict[str, Clue]:
    # Copies of a row would vouch for each other, and ties must not follow the file, which may be sorted.
    rows = np.arange(len(dataset)) if dataset.groups is None else np.unique(dataset.groups, return_index=True)[1]
    dataset = dataset.take(np.random.default_rng(0).permutation(rows))
    counts, features = dataset.class_counts, dataset.features
    judged = np.flatnonzero(np.minimum(counts, len(dataset) - counts) >= LEAST_CLASS_ROWS)
    if not names or not judged.size:
        return {}
    columns = dict(zip(features.names, dense(features.hashable_values(dataset.rows)).T, strict=True))
    return {name: _clue(columns[name], dataset, judged) for name in names}


def _clue(values: Floats, dataset: Dataset, judged: Ints) -> Clue:
    labels, counts = dataset.labels[np.argsort(values, kind="stable")], dataset.class_counts[judged]
    runs = np.bincount(labels[np.flatnonzero(np.diff(labels, append=-1))], minlength=len(dataset.classes))[judged]
    by_chance = counts * (1 - counts / len(labels))
    best = int(np.argmin(runs / by_chance))
    return Clue(int(judged[best]), int(runs[best]) - 1, float(by_chance[best]))
