"""Features that hold free text, as TF-IDF vectors of hashed terms. A gap is an empty text.

The part has the texts themselves, which are hashed a block at a time as they are scored. The model keeps no words,
only the buckets that training saw and how rare each was.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import NoneType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from marginserve.core.binning import decile_edges, value_bins
from marginserve.core.features.kind import Kind, Summary, json_type
from marginserve.core.features.text_terms import (
    BUCKET_BITS,
    BUCKETS,
    Block,
    Counts,
    Table,
    blocks,
    group_bits,
    text_lengths,
)
from marginserve.core.matrix import Floats, Ints, Mask, Matrix, Sparse, csr, entry_rows
from marginserve.core.raw.cells import Cells
from marginserve.core.raw.spelling import fold
from marginserve.core.scorers import LinearScorer
from marginserve.errors import Fault
from marginserve.options import Options

MAX_CHARACTERS = 250_000  # Of one text.
MAX_WEIGHTS = 5_500_000  # Columns times classes. The rarest terms give way, which keeps a model small.
FEW_COLUMNS = 30_000  # Terms that only one row has are kept if there is this much room for them all.
FEW_VALUES = 1000  # One text with fewer terms is scored without SciPy.
PAIR_WEIGHT = 0.8  # Beside 1 for the words and 1 for the pieces.

DRIFT_CHARACTERS = 1000  # Drift looks at no more of a text.
RARE_ROWS = 5  # To drift, a word is as good as new unless more rows had it.

_WORD_BITS = 44  # A word's feature, and below that its hash in 32 bits.
_DAMPED = np.append(0, 1 + np.log(np.arange(1, 256)))  # What a term counts for, by how often the row has it.


class _Vectors(NamedTuple):
    """Laid out as a CSR matrix is."""

    values: NDArray[Any]
    columns: NDArray[np.int32]
    starts: NDArray[np.int32]


class _Corpus:
    """Texts to train on. Their terms are counted once, for every fold and fit."""

    def __init__(self, texts: Table) -> None:
        self._texts = texts

    @cached_property
    def counts(self) -> Any:
        found = Passages(self._texts).counts()
        return _stacked((each._replace(times=np.minimum(each.times, 255).astype(np.uint8)) for each in found), BUCKETS)


class Passages:
    """The part. Rows to train on also know their places in a corpus."""

    __slots__ = ("_corpus", "_places", "texts")

    def __init__(self, texts: Table, corpus: _Corpus | None = None, places: Any = None) -> None:
        self.texts, self._corpus, self._places = texts, corpus, places

    @classmethod
    def to_train_on(cls, texts: Table) -> Self:
        return cls(texts, _Corpus(texts), np.arange(len(texts)))

    @classmethod
    def joined(cls, parts: Sequence["Passages"]) -> Self:
        return cls(np.concatenate([part.texts for part in parts]))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.to_train_on, (self.texts,)  # A fold goes to a cluster without the rest of its corpus.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.texts.shape

    def __getitem__(self, rows: slice | Ints) -> "Passages":
        return Passages(self.texts[rows], self._corpus, self._places[rows] if self._corpus else None)

    def runs(self) -> Iterator[slice]:
        return blocks(text_lengths(self.texts).sum(axis=1)) if len(self.texts) > 1 else iter([slice(0, 1)])

    def counts(self) -> Iterator[Counts]:
        """A block at a time."""
        for run in self.runs():
            if self._corpus:
                rows = self._corpus.counts[self._places[run]]
                yield Counts(rows.data, rows.indices, rows.indptr)
            else:
                yield Block(self.texts[run]).counts()


@dataclass(frozen=True, eq=False)
class Texts(Kind):
    key = option = "text"
    tensor_type = "BYTES"
    json_types = frozenset({str, NoneType})
    needs_spelling = True

    max_columns: int = BUCKETS
    buckets: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))  # Of each column, ascending.
    rarities: Floats = field(default_factory=lambda: np.empty(0))  # Each column's inverse document frequency.

    def __post_init__(self) -> None:
        object.__setattr__(self, "nullable", (True,) * len(self.names))

    def read(self, cells: Cells) -> tuple[Passages, list[Fault]]:
        texts, gap_words, faults = cells.spellings(len(self.names)), self.gap_words, []
        lengths, flat = text_lengths(texts), texts.reshape(-1)
        for at in (lengths.ravel() <= self._longest_gap_word).nonzero()[0].tolist():
            if fold(flat[at]) in gap_words:
                flat[at] = ""
        if np.count_nonzero(is_long := lengths > MAX_CHARACTERS):
            problem = f"is longer than the limit of {MAX_CHARACTERS:,} characters"
            columns = zip(self.names, is_long.T, strict=True)
            faults = [Fault(np.flatnonzero(rows), name, problem) for name, rows in columns if rows.any()]
        return Passages(texts) if self.buckets.size else Passages.to_train_on(texts), faults

    def type_fault(self, at: int, value: Any) -> str | None:
        return None if type(value) in self.json_types else f"must be a string, not {json_type(value)}"

    def gaps(self, part: Passages) -> Mask:
        return np.asarray(part.texts == "")

    def blank(self) -> Passages:
        return Passages(np.full((1, len(self.names)), "", dtype=object))

    def mixed(self, part: Passages, other: Passages, is_other: Mask) -> Passages:
        if is_other.all() and other.shape == part.shape:  # Its terms may have been counted already.
            return other
        return Passages(np.where(is_other, other.texts, part.texts))

    def learn(self, part: Passages, options: Options) -> Self:
        buckets, rows = np.unique(np.concatenate([each.buckets for each in part.counts()]), return_counts=True)
        kept = np.flatnonzero(rows >= (2 if len(buckets) > FEW_COLUMNS else 1))
        if len(kept) > self.max_columns:
            kept = np.sort(np.argsort(-rows, kind="stable")[: self.max_columns])
        if not kept.size:  # Solvers need a column.
            return replace(self, buckets=np.zeros(1, np.int32), rarities=np.zeros(1))
        rarities = 1 + np.log((1 + len(part.texts)) / (1 + rows[kept]))
        return replace(self, buckets=buckets[kept].astype(np.int32), rarities=rarities)

    def vectorise(self, part: Passages) -> Sparse:
        vectors: Sparse = _stacked(map(self._weighed, part.counts()), self.width)
        return vectors

    @cached_property
    def owners(self) -> Ints:
        """The pieces belong to all the features, and count here as the first's. `word_terms` shares them out."""
        groups = self.buckets.astype(np.int64) >> self._group_bits  # The pieces, and then two for each feature.
        return np.maximum(groups - 1, 0) // 2

    def column_name(self, column: int) -> str:
        return f"{self.names[self.owners[column]]} #{self.buckets[column]}"

    def linear(self, weights: Matrix) -> Callable[[Passages], Floats]:
        scorer = LinearScorer(weights)

        def score(counts: Counts) -> Any:
            values, columns, starts = self._weighed(counts)
            values = values.astype(weights.dtype, copy=False)  # Or SciPy would convert all the weights.
            if len(starts) == 2 and len(values) < FEW_VALUES and isinstance(weights, np.ndarray):
                # The same sums in the same order. Making a sparse matrix takes longer than they do.
                terms = weights.take(columns, axis=0) * values[:, None]
                return np.add.reduce(terms, axis=0, keepdims=True)
            return scorer.scores(csr(values, columns, starts, self.width))

        return lambda part: np.concatenate([score(counts) for counts in part.counts()], dtype=np.float64)

    def word_terms(self, part: Passages, terms: Sparse) -> Iterator[tuple[Block, Floats]]:
        """For each block, how much of `terms`, which has a value for each of the vectors', is due to each word."""
        for run in part.runs():
            block, own = Block(part.texts[run]), terms[run]
            keys, words = block.occurrences()
            distinct, places, times = np.unique(keys, return_inverse=True, return_counts=True)
            values = np.zeros(len(distinct))
            values[distinct.searchsorted((entry_rows(own) << BUCKET_BITS) | self.buckets[own.indices])] = own.data
            yield block, np.bincount(words, (values / times)[places], len(block.word_starts)).astype(np.float64)

    def describe(self, at: int) -> dict[str, Any]:
        return super().describe(at) | {"max_length": MAX_CHARACTERS}

    def hashable_values(self, part: Passages) -> Matrix:
        sums = [zlib.crc32(text.encode(errors="surrogatepass")) for text in part.texts.flat]
        return np.asarray(text_lengths(part.texts) * 2.0**32 + np.reshape(sums, part.shape))

    def copy_keys(self, part: Passages) -> Matrix:
        return np.concatenate([Block(part.texts[run]).wording_hashes() for run in part.runs()]).reshape(part.shape)

    def summarise(self, part: Passages) -> Summary:
        """The hashes of the common words with how many rows have each, and the bins of `_familiarity`."""
        cells, words = _openings(part.texts)
        in_rows = np.sort((cells // len(self.names)) << _WORD_BITS | words)
        once_a_row = in_rows[np.diff(in_rows, prepend=-1) > 0]
        hashes, rows = np.unique(once_a_row % 2**_WORD_BITS, return_counts=True)
        summary = {"words": hashes[rows > RARE_ROWS], "rows": rows[rows > RARE_ROWS]}
        found = _familiarity(summary, cells, words, part.shape)
        return summary | {"edges": np.array([decile_edges(column[~np.isnan(column)]) for column in found.T])}

    def usual(self, summary: Summary, at: int) -> dict[str, Any]:
        return {"typical": ""}  # Any other text would be some person's.

    def drift_bins(self, summary: Summary, part: Passages, watched: Ints) -> Ints:
        values = _familiarity(summary, *_openings(part.texts), part.shape)[:, watched]
        return value_bins(values, summary["edges"][watched])

    def _weighed(self, counts: Counts) -> _Vectors:
        """Each group of buckets is brought to a set length by itself."""
        columns = self._columns.take(counts.buckets)
        known = columns.astype(bool).nonzero()[0]
        columns, starts = columns.take(known).astype(np.int32) - 1, known.searchsorted(counts.starts)
        values = _DAMPED.take(counts.times.take(known), mode="clip") * self.rarities.take(columns)
        lengths, rows = self._group_lengths, len(starts) - 1
        groups = np.arange(0, rows * len(lengths), len(lengths)).repeat(starts[1:] - starts[:-1])
        groups += counts.buckets.take(known) >> self._group_bits
        squares = np.bincount(groups, values * values, rows * len(lengths)).reshape(rows, len(lengths))
        values *= (lengths / np.sqrt(squares + 1e-300)).take(groups)
        return _Vectors(values, columns, starts.astype(np.int32))

    @cached_property
    def _columns(self) -> NDArray[Any]:
        """By bucket: its column counted from 1, or 0."""
        columns = np.zeros(len(self._group_lengths) << self._group_bits, np.min_scalar_type(self.width))
        columns[self.buckets] = np.arange(1, self.width + 1)
        return columns

    @cached_property
    def _group_bits(self) -> int:
        return group_bits(len(self.names))

    @cached_property
    def _group_lengths(self) -> Floats:
        """Together they make a vector of length 1."""
        lengths = np.append(1, np.tile([1, PAIR_WEIGHT], len(self.names)) / np.sqrt(len(self.names)))
        return np.asarray(lengths / np.linalg.norm(lengths))

    @cached_property
    def _longest_gap_word(self) -> int:
        return max(map(len, self.gap_words), default=0)


def _stacked(parts: Iterator[Counts | _Vectors], width: int) -> Any:
    values, columns, starts = zip(*parts, strict=True)
    ends = np.concatenate([[0], *map(np.diff, starts)]).cumsum()
    # SciPy would widen the columns to the type of these.
    ends = ends.astype(np.int32) if ends[-1] < 2**31 else ends
    return csr(np.concatenate(values), np.concatenate(columns), ends, width)


def _openings(texts: Table) -> tuple[Ints, Ints]:
    """For each word near the start of a text: its cell, and its feature and hash in _WORD_BITS."""
    part = Passages(np.frompyfunc(lambda text: text[:DRIFT_CHARACTERS], 1, 1)(texts))
    found = [(Block(part.texts[run]), run.start * texts.shape[1]) for run in part.runs()]
    cells = np.concatenate([block.word_cells + first for block, first in found])
    return cells, (cells % texts.shape[1]) << 32 | np.concatenate([block.word_hashes for block, _ in found])


def _familiarity(summary: Summary, cells: Ints, words: Ints, shape: tuple[int, ...]) -> Floats:
    """For each cell, the mean over its words of the log of how many training rows had the word. NaN with no words."""
    places = summary["words"].searchsorted(words)
    is_common = np.append(summary["words"], -1)[places] == words
    logs = np.log(np.where(is_common, np.append(summary["rows"], 1)[places], RARE_ROWS))
    with np.errstate(invalid="ignore"):
        size = shape[0] * shape[1]
        return np.reshape(np.bincount(cells, logs, size) / np.bincount(cells, minlength=size), shape)
