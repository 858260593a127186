"""Texts cut into terms and hashed, a block at a time, with no loop over the texts.

A term is a word, two words that stand at most one apart, or three or five characters of a word with the spaces round
it. In a script that is written without spaces each character is a word, so no language needs a setting.

Saved models hold these hashes, so the way to make them must never change. That is why characters are sorted by fixed
ranges, and not by the Unicode tables of whichever Python is running.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Ints

Table: TypeAlias = NDArray[Any]  # Of strings, with the shape (rows, features).
Hashes: TypeAlias = NDArray[Any]  # Unsigned, of 32 bits. Their arithmetic wraps round.

# A term's key is its row in the block and then its bucket, in 32 bits.
BUCKET_BITS = 22
BUCKETS = 2**BUCKET_BITS
BLOCK_ROWS = 2 ** (32 - BUCKET_BITS)
BLOCK_CHARACTERS = 2**15  # The arrays of such a block stay in the cache.
SENTENCE_WORDS = 4  # With fewer, as in a shop's name and a reference, equal words do not make one text a copy.

SPACE, SYMBOL, UNSPACED, LETTER = range(4)  # Digits and accents count as letters.
# Each range runs up to the next one's start.
_RANGES = {
    **{0: SPACE, 0x21: SYMBOL, 0x30: LETTER, 0x3A: SYMBOL, 0x41: LETTER, 0x5B: SYMBOL, 0x61: LETTER, 0x7B: SYMBOL},
    **{0x7F: SPACE, 0xA1: SYMBOL, 0xC0: LETTER},
    **{0x60C: SYMBOL, 0x620: LETTER, 0x6D4: SYMBOL, 0x6D5: LETTER, 0x964: SYMBOL, 0x966: LETTER},  # Arabic, Indic stops
    **{0xE00: UNSPACED, 0x10A0: LETTER, 0x1361: SPACE, 0x1362: SYMBOL, 0x1369: LETTER},  # Thai to Burmese; Ethiopic
    **{0x1780: UNSPACED, 0x1800: LETTER},  # Khmer
    **{0x2000: SPACE, 0x2010: SYMBOL, 0x2028: SPACE, 0x2030: SYMBOL, 0x205F: SPACE, 0x2070: SYMBOL, 0x2C00: LETTER},
    **{0x2E00: SYMBOL, 0x3000: SPACE, 0x3001: SYMBOL, 0x3040: UNSPACED, 0xA4D0: LETTER},  # Chinese and Japanese
    **{0xAC00: UNSPACED, 0xD800: SYMBOL, 0xF900: UNSPACED, 0xFB00: LETTER},  # A Korean syllable says as much.
    **{0xFE00: SPACE, 0xFE10: SYMBOL, 0xFE70: LETTER, 0xFEFF: SPACE, 0xFF5F: SYMBOL, 0xFF66: UNSPACED, 0xFFE0: SYMBOL},
    **{0x10000: LETTER, 0x1F000: SYMBOL, 0x20000: UNSPACED, 0x34000: SPACE},  # Emoji are symbols.
}
# Odd numbers with no pattern. Arrays of no dimensions, since NumPy takes those quickest.
_A, _B, _C, _D, _E, _F, _HALF = (
    np.array(number, np.uint32)
    for number in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1, 0xD3A2646D, 15)
)
_BUCKET_MASK = np.array(BUCKETS - 1, np.uint32)
_SORTS = [np.array(sort, np.uint8) for sort in range(4)]
_ROW_KEYS = np.arange(BLOCK_ROWS, dtype=np.uint32) << BUCKET_BITS


class Counts(NamedTuple):
    """How often each row has each bucket, laid out as a CSR matrix is."""

    times: NDArray[Any]
    buckets: NDArray[np.int32]
    starts: NDArray[Any]


def group_bits(features: int) -> int:
    """The buckets are in groups with this many bits: pieces of words, then each feature's words and its pairs.

    The features share the pieces, so that what is learned from a body also serves its title.
    """
    return BUCKET_BITS - (2 * features).bit_length()


def blocks(lengths: Ints) -> Iterator[slice]:
    """Runs of rows whose `lengths` add up to about BLOCK_CHARACTERS, or one longer row. With no rows, one empty run."""
    ends, start, stop = lengths.cumsum(), 0, -1
    while stop < len(lengths):
        before = ends[start - 1] if start else 0
        stop = min(int(ends.searchsorted(before + BLOCK_CHARACTERS)) + 1, start + BLOCK_ROWS)
        yield slice(start, stop)
        start = stop


def text_lengths(texts: Table) -> Ints:
    return np.fromiter(map(len, texts.flat), np.int64, texts.size).reshape(texts.shape)


def character_sorts(text: str) -> NDArray[np.uint8]:
    return _character_tables()[1].take(_code_points(text), mode="clip")


class Block:
    """At most BLOCK_ROWS rows of texts, as one run of characters. A cell is one feature of one row."""

    def __init__(self, texts: Table) -> None:
        self.rows, self.features = texts.shape
        cells = texts.ravel().tolist()
        self.text = "".join(("  ", " ".join(cells), "  "))
        # The dotted İ is the one letter whose lower case is longer, and would move all that follows.
        points, (plain, sorts) = _code_points(self.text.replace("İ", "i").lower()), _character_tables()
        self._codes, self.sorts = plain.take(points, mode="clip"), sorts.take(points, mode="clip")
        self._spans = np.fromiter(map(len, cells), np.int64, len(cells)) + 1
        self._stops = self._spans.cumsum()  # Two short of where the next cell starts.

        is_letter = self.sorts == _SORTS[LETTER]
        is_shown, self._goes_on = self.sorts[1:].astype(bool), is_letter[1:] & is_letter[:-1]
        firsts = (is_shown ^ self._goes_on).nonzero()[0]
        # Each character is hashed with the one before it in its word, and a word's hash is the sum of those.
        links = (self._codes[:-1] * self._goes_on * _B + self._codes[1:]) * _A
        links ^= links >> _HALF
        links *= is_shown
        self.word_hashes: Hashes = np.add.reduceat(links, firsts, dtype=np.uint32) * _C
        self.word_starts: Ints = firsts + 1  # In `text`.
        self.word_cells: Ints = self._stops.searchsorted(firsts)

    @cached_property
    def cell_starts(self) -> Ints:
        return np.asarray(self._stops - self._spans + 2)

    @cached_property
    def word_stops(self) -> Ints:
        return np.flatnonzero(self.sorts[:-1].astype(bool) ^ self._goes_on) + 1

    def counts(self) -> Counts:
        keys = np.concatenate([keys for keys, _ in (*self._word_terms(), *self._pieces())])
        keys.sort()
        is_edge = np.empty(len(keys) + 1, dtype=bool)
        is_edge[0] = is_edge[-1] = True
        np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
        edges = is_edge.nonzero()[0]
        keys = keys.take(edges[:-1])
        starts = np.empty(self.rows + 1, np.int32)
        starts[:-1], starts[-1] = keys.searchsorted(_ROW_KEYS[: self.rows]), len(keys)
        return Counts(edges[1:] - edges[:-1], (keys & _BUCKET_MASK).view(np.int32), starts)

    def occurrences(self) -> tuple[Hashes, Ints]:
        """The key of a term and a word that it is due to. Each term stands twice, so a pair is half each word's."""
        word_terms, pieces = self._word_terms(), self._pieces()
        firsts = [at for _, at in word_terms]
        lasts = [at + gap for gap, at in enumerate(firsts)]
        holders = [self.word_starts.searchsorted(at + 2, "right") - 1 for _, at in pieces]
        keys = [keys for keys, _ in (*word_terms, *pieces)]
        return np.concatenate(keys * 2), np.concatenate([*firsts, *holders, *lasts, *holders])

    def wording_hashes(self) -> Floats:
        """For each cell, a hash that ignores spacing and case.

        In a sentence it also ignores symbols and words with a digit, such as a reference number.
        """
        digits = np.append(0, np.cumsum((self._codes >= ord("0")) & (self._codes <= ord("9"))))
        is_plain = (digits[self.word_stops] == digits[self.word_starts]) & (self.sorts[self.word_starts] != SYMBOL)
        is_sentence = np.bincount(self.word_cells, is_plain, len(self._spans)) >= SENTENCE_WORDS
        counted = is_plain | ~is_sentence[self.word_cells]
        # Their sums agree by chance far less often than sums of the hashes would.
        squares = np.square(self.word_hashes, dtype=np.uint64) >> 20
        return np.bincount(self.word_cells, counted * squares, len(is_sentence)).astype(np.float64)

    def _word_terms(self) -> list[tuple[Hashes, Ints]]:
        """Words, neighbours, and neighbours but one: their keys, and the place of each one's first word."""
        layout, hashes, cells = _layout(self.features), self.word_hashes, self.word_cells
        found = [((hashes >> layout.shift) | layout.words.take(cells), np.arange(len(hashes)))]
        groups = layout.pairs.take(cells)
        for gap, factor in ((1, _D), (2, _E)):
            at = (cells[gap:] == cells[:-gap]).nonzero()[0]
            found.append(((((hashes[:-gap] * factor + hashes[gap:]) >> layout.shift) | groups[gap:]).take(at), at))
        return found

    def _pieces(self) -> list[tuple[Hashes, Ints]]:
        """Of three characters and of five: their keys, and the place of each one's middle, less 2."""
        (shift, pieces, *_), is_inside = _layout(self.features), self.sorts >= _SORTS[UNSPACED]
        codes = self._codes * is_inside
        threes = codes[:-2] * _A + codes[1:-1] * _B + codes[2:] * _C
        fives = threes[:-2] * _F + threes[2:]
        rows = pieces[: len(self._spans)].repeat(self._spans)[: len(fives)]
        short = is_inside[2:-2].nonzero()[0]
        long = (is_inside[1:-3] & is_inside[2:-2] & is_inside[3:-1]).nonzero()[0]
        return [(((threes[1:-1] >> shift) | rows).take(short), short), (((fives >> shift) | rows).take(long), long)]


def _code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64)


class _Layout(NamedTuple):
    """How far a hash is shifted, and for each cell of a block the first key of each of its groups."""

    shift: Hashes
    pieces: Hashes
    words: Hashes
    pairs: Hashes


@cache
def _layout(features: int) -> _Layout:
    bits, pieces = group_bits(features), _ROW_KEYS.repeat(features)
    words = pieces | np.tile(np.arange(1, 2 * features, 2, dtype=np.uint32) << bits, BLOCK_ROWS)
    return _Layout(np.array(32 - bits, np.uint32), pieces, words, words + (1 << bits))


@cache
def _character_tables() -> tuple[Hashes, NDArray[np.uint8]]:
    """By code point: the plain character that it is a form of, and its sort. The last entry serves all beyond it."""
    starts = list(_RANGES)
    sorts = np.array(list(_RANGES.values()), np.uint8).repeat(np.diff(starts, append=starts[-1] + 1))
    plain = np.arange(len(sorts), dtype=np.uint32)
    plain[0xFF01:0xFF5F] = range(0x21, 0x7F)  # Full-width forms.
    plain[list(map(ord, "‘’“”ς"))] = list(map(ord, "''\"\"σ"))
    return plain, sorts[plain]
