"""What a dataset's shape allows: which forms suit it, and how much work a fit is.

Work is counted, never timed, so that the same file gives the same model on any machine. Its unit is roughly a second
of one core.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from marginserve.core.features.numbers import Numbers
from marginserve.core.matrix import stored_values
from marginserve.data.dataset import Dataset
from marginserve.options import Options

MAX_RAMPED_NUMBERS = 128  # More would make over 2,000 columns.
MAX_DENSE_CELLS = 20_000_000  # Of sparse rows that a form would fill in.
MAX_KERNEL_WIDTH = 5000  # Of sparse vectors. In wider ones, such as words, a line does as well as a curve.

_PAIR_WORK = 2.5e-4  # To set up one boundary.
_KERNEL_WORK = 1e-10  # For each pair of rows and each value in a row.
_LINEAR_WORK = 6e-8  # For each value and each boundary that sees it.
_EXPONENTIAL = 12  # Counts as this many values.


def number_count(dataset: Dataset) -> int:
    """The features that a form would change."""
    if dataset.features.sparse:
        values, count = stored_values(dataset.rows.parts[0]), dataset.features.count
        is_small = count <= MAX_RAMPED_NUMBERS and count * len(dataset) <= MAX_DENSE_CELLS
        return count if is_small and (values[:100_000] != 1).any() else 0
    return sum(len(kind.names) for kind in dataset.features.kinds if isinstance(kind, Numbers))


def can_ramp(dataset: Dataset) -> bool:
    return 0 < number_count(dataset) <= MAX_RAMPED_NUMBERS


@dataclass(frozen=True)
class Shape:
    """Of the vectors of one form."""

    values: float  # That a row has, apart from zeros and each column's usual value.
    is_wide: bool
    classes: int

    @classmethod
    def of(cls, dataset: Dataset, options: Options) -> Self:
        some = dataset.sample(300)
        vectors = some.features.learn(some.rows, options).vectorise(some.rows)
        if isinstance(vectors, np.ndarray):
            values, is_wide = int((vectors != np.median(vectors, axis=0)).sum()), False
        else:
            values, is_wide = vectors.nnz, vectors.shape[1] > MAX_KERNEL_WIDTH or vectors.nnz > 200 * len(some)
        return cls(max(1, values / len(some)), is_wide or bool(dataset.features.text), len(dataset.classes))

    def setup_work(self, options: Options) -> float:
        return _PAIR_WORK * (self.classes if options.multiclass == "rest" else math.comb(self.classes, 2))

    def rows_to_fit(self, options: Options, work: float) -> int:
        """The most rows on which one fit takes this much work."""
        if options.kernel == "linear":
            return int(work / (_LINEAR_WORK * (self.values + 4) * math.sqrt(self.classes - 1)))
        return int(math.sqrt(work / (_KERNEL_WORK * (self.values + _EXPONENTIAL))))

    def vectors_to_score(self, rows: int, work: float) -> int:
        """The most support vectors with which scoring these rows takes this much work."""
        return int(work / (_KERNEL_WORK / 3 * (self.values + _EXPONENTIAL) * rows))
