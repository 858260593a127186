"""The new version, with the summaries that it keeps for the gate."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.core.profile import Profile
from marginserve.data.dataset import Dataset
from marginserve.release.column_order import by_each_column
from marginserve.release.gate.scorecard import Scorecard, measures_of
from marginserve.release.trained import Trained
from marginserve.release.warnings import LEAST_CLASS_ROWS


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
        model, profile, answers = trained.model, trained.profile(), trained.held_out_answers
        scorecard = None if answers is None else Scorecard.of(answers, len(model.classes), measures_of(model))
        return cls(
            trained,
            profile,
            scorecard,
            _clues(trained.parts.sample.in_true_shares(), profile.watched_names(model.features)),
        )

    @property
    def doubt_left(self) -> dict[str, float]:
        return {name: round(clue.doubt_left, 4) for name, clue in self.clues.items()}


def _clues(dataset: Dataset, names: list[str]) -> dict[str, Clue]:
    if dataset.groups is not None:  # Copies of a row would vouch for each other.
        dataset = dataset.take(np.unique(dataset.groups, return_index=True)[1])
    counts = dataset.class_counts
    judged = np.flatnonzero(np.minimum(counts, len(dataset) - counts) >= LEAST_CLASS_ROWS)
    if not names or not judged.size:
        return {}
    lined_up = zip(names, by_each_column(dataset, names), strict=True)
    return {name: _clue(rows.labels, counts, judged) for name, rows in lined_up}


def _clue(labels: Ints, class_counts: Ints, judged: Ints) -> Clue:
    """`labels` are in the column's order. The fewer unbroken runs a class makes there, the better it is told."""
    ends_of_runs, counts = np.flatnonzero(np.diff(labels, append=-1)), class_counts[judged]
    runs = np.bincount(labels[ends_of_runs], minlength=len(class_counts))[judged]
    by_chance = counts * (1 - counts / len(labels))
    best = int(np.argmin(runs / by_chance))
    return Clue(int(judged[best]), int(runs[best]) - 1, float(by_chance[best]))
