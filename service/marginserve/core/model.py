"""A trained classifier: features, then a scorer, then a decision. Every interface predicts through here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from marginserve.core.attribution import KernelShares
from marginserve.core.decision import Decision
from marginserve.core.features.features import Encoded, Features
from marginserve.core.matrix import Floats, Matrix, all_finite, dense, sparse, stretched
from marginserve.core.prediction import Label, Prediction
from marginserve.core.record import Record
from marginserve.core.scorers import KernelScorer, LinearScorer, Scorer
from marginserve.core.support import Evidence, Supports
from marginserve.core.voting import Outcome
from marginserve.errors import Fault, RowError

MAX_BLOCK_SCORES = 2**19  # Rows times boundaries, which bounds the memory that a batch takes.

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    """A trained perceptron or SVM, from `train`, `fit` or `load`.

    A boundary is that of a pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ..., with its first class as +1.
    In a model of one against the rest it is that of one class.

    Attributes:
        classes: With two, the positive one is first.
        bias: b, for each boundary.
        support: For each boundary, the support vectors' `rows` among the training rows, and their `multipliers`.
        weight_norm: The norm of w, for each pair of classes.
        margin: Half the width of the band round the boundary, for each pair of classes.
        scorer: For a linear model, `scorer.weights` is w on the preprocessed columns, with a column for each boundary.
        evidence: The solver, its iterations, why it stopped, the KKT violation and the duality gap.

    >>> import marginserve
    >>> model = marginserve.fit([[0], [4]], ["no", "yes"], scale="none")
    >>> model.classes, model.margin.round(3).tolist(), model.support[0].rows.tolist()
    (('yes', 'no'), [2.0], [0, 1])
    """

    algorithm: str
    features: Features
    scorer: Scorer
    bias: Floats
    decision: Decision
    support: Supports  # Empty for a perceptron.
    evidence: Evidence
    relevance: Floats | None = None  # A factor for each column of the vectors that a kernel sees.

    def __repr__(self) -> str:
        sizes = f"{self.features.count} features, {len(self.classes)} classes"
        return f"<marginserve {self.kernel_name} {self.algorithm}: {sizes}>"

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.decision.classes

    @property
    def weight_norm(self) -> Floats:
        return self.decision.weight_norm

    @property
    def margin(self) -> Floats:
        return self.decision.margin

    @property
    def kernel_name(self) -> str:
        return self.scorer.kernel.name if isinstance(self.scorer, KernelScorer) else "linear"

    def predict(self, X: Any, *, every_class: bool = True) -> Prediction:
        """Score rows. Their values are read as a file's or a request's are, so a row gets one answer everywhere.

        Args:
            X: A pandas or Polars dataframe, a dictionary for one row or a list of them, whose columns are found by
                name. Or an array, a list of lists or a sparse matrix, whose columns go by position.
            every_class: False leaves `probabilities` out, which saves memory with many rows and classes.

        Raises:
            MarginserveError: A column is missing, or a row cannot be scored. The message names it.

        >>> import marginserve
        >>> marginserve.fit([[0], [4]], ["no", "yes"]).predict([[1], [3]]).label.tolist()
        ['no', 'yes']
        """
        rows, ids = (X, None) if isinstance(X, Encoded) else (self.features.encode(X), self.features.ids(X))
        prediction = self._predict(rows, every_class)
        prediction.id = ids
        return prediction

    def by_block(self, rows: Encoded, work: Callable[[Encoded, int], T]) -> list[T]:
        """`work` on each block of at most `block_rows`, with the position of its first row."""
        count, step = len(rows), self.block_rows
        if count <= step:
            return [work(rows, 0)]
        return [work(rows[at : at + step], at) for at in range(0, count, step)]

    def boundary_scores(self, rows: Encoded) -> Floats:
        """f(x), with a column for each boundary. Give it at most `block_rows` at a time."""
        linear = self._linear_scores
        scores = linear(rows) if linear else self.scorer.scores(self.vectors(rows))
        scores += self._bias_row
        return scores

    def vectors(self, rows: Encoded) -> Matrix:
        """What the scorer sees."""
        vectors = self.features.vectorise(rows)
        if isinstance(self.scorer, LinearScorer):
            return vectors
        vectors = stretched(vectors, self.relevance)
        return dense(vectors) if isinstance(self.scorer.vectors, np.ndarray) else sparse(vectors)

    @cached_property
    def block_rows(self) -> int:
        room = max(1, MAX_BLOCK_SCORES // len(self.bias))
        # A power of two: the vote moves a byte for each row at a time, and NumPy has quick ways for such sizes.
        return min(self.scorer.block_rows, 1 << (room.bit_length() - 1))

    @cached_property
    def row_cost(self) -> int:
        """Roughly the multiplications that scoring a row takes. A kernel value counts as 40, and a boundary as 100."""
        vectors = self.scorer.vectors if isinstance(self.scorer, KernelScorer) else np.empty((0, 0))
        return int(vectors.size + 40 * vectors.shape[0] + 100 * len(self.bias))

    @cached_property
    def character_cost(self) -> int:
        """What each character of a row's texts adds to `row_cost`."""
        return 500 + 6 * len(self.bias) if self.features.text else 0

    @cached_property
    def kernel_shares(self) -> KernelShares:
        """What all explanations of a kernel model have in common."""
        assert isinstance(self.scorer, KernelScorer)
        return KernelShares(self.features, self.scorer)

    @cached_property
    def sample_prediction(self) -> Prediction:
        """Of a made-up row. It shows which fields the model has, and fails if the stages do not fit together."""
        return self.predict(self.features.blank())

    @np.errstate(all="ignore")  # Overflow is looked for.
    def _predict(self, rows: Encoded, every_class: bool) -> Prediction:
        features = self.features
        if len(rows) <= self.block_rows:
            outcome, chances = self._decide(rows, 0, every_class)
        else:
            blocks = self.by_block(rows, lambda block, start: self._decide(block, start, every_class))
            outcomes, of_blocks = zip(*blocks, strict=True)
            outcome = Outcome(*map(np.concatenate, zip(*outcomes, strict=True)))
            chances = None if of_blocks[0] is None else np.concatenate(of_blocks)
        oddities = features.oddities(rows) if features.can_warn else None
        prediction = self.decision.predict(outcome, chances, oddities)
        _refuse_overflow(prediction.distance_to_boundary, 0)
        return prediction

    def _decide(self, rows: Encoded, first_row: int, every_class: bool) -> tuple[Outcome, Floats | None]:
        scores = self.boundary_scores(rows)
        if len(self.bias) > 1:  # The vote could hide a score that overflowed.
            _refuse_overflow(scores, first_row)
        outcome = self.decision.decide(scores)
        return outcome, self.decision.chances(scores, outcome.winner, every_class)

    @cached_property
    def _bias_row(self) -> Floats:
        """NumPy has a quick way for arrays of one shape, which this and a single row's scores are."""
        return self.bias[None]

    @cached_property
    def _linear_scores(self) -> Callable[[Encoded], Floats] | None:
        """It must not refer to the model, which would then stay in memory until the collector next runs."""
        if isinstance(self.scorer, LinearScorer) and self.features.names:
            return self.features.linear(self.scorer.weights)
        return None


def _refuse_overflow(values: Floats, first_row: int) -> None:
    if not all_finite(values):
        rows = first_row + np.unique(np.nonzero(~np.isfinite(values))[0])
        raise RowError([Fault(rows, None, "has values so large that the score overflows")])
