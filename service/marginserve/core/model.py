"""A trained classifier, and the one prediction path that every interface uses."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from marginserve.core.binding import bind
from marginserve.core.matrix import Floats, Ints, Matrix, all_finite, dense, sparse
from marginserve.core.preprocessing import Preprocessor
from marginserve.core.schema import UNSEEN, Encoded, NamedSchema, Schema
from marginserve.core.scorers import KernelScorer, LinearScorer, Scorer
from marginserve.core.support import Evidence, Supports
from marginserve.core.voting import VOTES, Vote
from marginserve.errors import RowError

Label: TypeAlias = str | int | float | bool


@dataclass(frozen=True, eq=False)
class Prediction:
    """One entry per row in each array."""

    class_index: Ints
    label: NDArray[Any]
    sign: Ints | None  # With two classes.
    runner_up: NDArray[Any] | None  # With three or more.
    score: Floats
    distance_to_boundary: Floats
    distance_to_margin: Floats
    pair: Ints  # The pair of classes that the score is from.
    unseen: dict[str, Ints]  # By feature: the rows whose category training never saw.
    can_warn: bool

    @cached_property
    def warnings(self) -> dict[int, list[str]]:
        """By row, for the rows that have any."""
        found: dict[int, list[str]] = {}
        for name, rows in self.unseen.items():
            message = f"{name}: training never saw this category, so it counts as none of the known ones"
            for row in rows.tolist():
                found.setdefault(row, []).append(message)
        return found

    def columns(self) -> dict[str, NDArray[Any]]:
        """The public fields that apply to this model, in their public order."""
        names = ("label", "sign", "score", "distance_to_boundary", "distance_to_margin", "runner_up")
        return {name: values for name in names if (values := getattr(self, name)) is not None}

    def table(self) -> dict[str, NDArray[Any]]:
        """`columns`, and for a model with categories the warnings as one more, empty where a row has none."""
        if not self.can_warn:
            return self.columns()
        texts = np.full(len(self.score), "", dtype=object)
        texts[list(self.warnings)] = ["; ".join(messages) for messages in self.warnings.values()]
        return self.columns() | {"warnings": texts}


@dataclass(frozen=True, eq=False)
class Model:
    """`bias`, `weight_norm`, `margin` and `support` have one entry per pair of classes.

    The first class of a pair is its +1, so with two classes `classes[0]` is the positive one.
    """

    algorithm: str
    classes: tuple[Label, ...]
    preprocessor: Preprocessor = field(repr=False)
    scorer: Scorer = field(repr=False)
    bias: Floats = field(repr=False)
    weight_norm: Floats = field(repr=False)
    margin: Floats = field(repr=False)
    support: Supports = field(repr=False)  # Empty for a perceptron.
    evidence: Evidence
    multiclass: str = "pairs"

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema

    @property
    def kernel_name(self) -> str:
        return self.scorer.kernel.name if isinstance(self.scorer, KernelScorer) else "linear"

    def __getstate__(self) -> dict[str, Any]:
        """For pickle and copy: the fields, without what is cached."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def predict(self, X: Any) -> Prediction:
        """Score a dataframe (by column name), or an array or sparse matrix (by position)."""
        rows = X.rows if isinstance(X, Encoded) else bind(self.schema, X)
        count, step = rows.shape[0], self._block_rows
        with np.errstate(all="ignore"):  # Overflow is looked for below.
            if count <= step:
                winner, rival, pair, score = self._decide(rows, 0)
            else:
                blocks = [self._decide(rows[at : at + step], at) for at in range(0, count, step)]
                winner, rival, pair, score = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
            distance = score * self._inverse_norms[pair]
        _refuse_overflow(distance, 0)
        two_classes = len(self.classes) == 2
        return Prediction(
            class_index=winner,
            label=self._labels[winner],
            sign=1 - 2 * winner if two_classes else None,
            runner_up=None if two_classes else self._labels[rival],
            score=score,
            distance_to_boundary=distance,
            distance_to_margin=np.abs(distance) - self.margin[pair],
            pair=pair,
            unseen=self._find_unseen(rows) if self._has_categories else {},
            can_warn=self._has_categories,
        )

    @cached_property
    def row_cost(self) -> int:
        """Roughly the multiplications that scoring a row takes."""
        vectors = self.scorer.vectors if isinstance(self.scorer, KernelScorer) else np.empty((0, 0))
        return int(vectors.size + 40 * vectors.shape[0] + 100 * len(self.bias))

    @cached_property
    def trial(self) -> Prediction:
        """For a row of zeros. This fails if the parts do not fit together, and prepares them if they do."""
        shape = (1, self.schema.width)
        return self.predict(Encoded(np.zeros(shape) if isinstance(self.schema, NamedSchema) else sparse(shape)))

    def _decide(self, rows: Matrix, first_row: int) -> tuple[Ints, Ints, Ints, Floats]:
        try:
            scores = self._scores(self.preprocessor.fill_gaps(rows)) + self.bias
        except RowError as error:
            raise RowError(first_row + error.row, error.reason) from None
        if len(self.classes) > 2:
            _refuse_overflow(scores, first_row)
            return self._vote.decide(scores)
        winner = (scores[:, 0] < 0).astype(np.int64)
        return winner, 1 - winner, np.zeros(len(scores), dtype=np.int64), scores[:, 0]

    def _find_unseen(self, rows: Matrix) -> dict[str, Ints]:
        schema = self.schema
        assert isinstance(schema, NamedSchema) and isinstance(rows, np.ndarray)
        unseen = rows.take(self.preprocessor.categorical, axis=1) == UNSEEN
        if not np.count_nonzero(unseen):
            return {}
        return {
            schema.names[schema.categorical[at]]: np.flatnonzero(unseen[:, at])
            for at in np.flatnonzero(unseen.any(axis=0))
        }

    @cached_property
    def _scores(self) -> Callable[[Matrix], Floats]:
        """From finite encoded rows to scores without the bias."""
        scorer, preprocessor = self.scorer, self.preprocessor
        if isinstance(scorer, LinearScorer) and isinstance(self.schema, NamedSchema):
            return preprocessor.fold_into(dense(scorer.weights))
        return lambda rows: scorer.scores(preprocessor.vectorise(rows))

    @cached_property
    def _has_categories(self) -> bool:
        return isinstance(self.schema, NamedSchema) and bool(self.schema.categorical)

    @cached_property
    def _block_rows(self) -> int:
        return max(1, min(self.scorer.block_rows, 2**19 // len(self.bias)))

    @cached_property
    def _inverse_norms(self) -> Floats:
        # With w = 0 there is no boundary to be distant from, and distances are 0.
        return np.divide(1.0, self.weight_norm, out=np.zeros(len(self.weight_norm)), where=self.weight_norm > 0)

    @cached_property
    def _labels(self) -> NDArray[Any]:
        return np.array(self.classes)

    @cached_property
    def _vote(self) -> Vote:
        return VOTES[self.multiclass](len(self.classes), self._inverse_norms, np.flatnonzero(self.weight_norm == 0))


def _refuse_overflow(values: Floats, first_row: int) -> None:
    if not all_finite(values):
        row = first_row + int(np.argwhere(~np.isfinite(values))[0, 0])
        raise RowError(row, "the values are so large that the score overflows.")
