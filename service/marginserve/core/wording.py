"""Words for people to read. A model holds only hashes, so they come from the texts at hand."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from marginserve.core.features.text import Passages, Texts
from marginserve.core.features.text_terms import UNSPACED, Block
from marginserve.core.matrix import Floats, Ints, Mask, Sparse

TOP_WORDS = 10
# A word that fewer texts have could point to a person.
LEAST_TEXTS, LEAST_SHARE = 10, 0.001


def share_out(kind: Texts, part: Passages, terms: Sparse) -> Iterator[tuple[dict[str, float], list[dict[str, Any]]]]:
    """For each row: how much of `terms` is due to each feature, and the words that most of it is due to."""
    for block, values in kind.word_terms(part, terms):
        sums = np.bincount(block.word_cells, values, block.rows * block.features).astype(np.float64)
        shares = (dict(zip(kind.names, row, strict=True)) for row in sums.reshape(block.rows, -1).tolist())
        yield from zip(shares, _pushing_words(kind.names, block, values), strict=True)


def _pushing_words(names: Sequence[str], block: Block, values: Floats) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[tuple[int, str], dict[str, Any]]] = [{} for _ in range(block.rows)]
    cell_starts = block.cell_starts.tolist()
    for cell, start, stop, value in zip(*(each.tolist() for each in _phrases(block, values)), strict=True):
        (row, at), word = divmod(cell, block.features), block.text[start:stop]
        new = {"feature": names[at], "word": word, "weight": 0.0, "starts": []}
        entry = rows[row].setdefault((at, word.lower()), new)
        entry["weight"] += value
        entry["starts"].append(start - cell_starts[cell])
    for words in rows:
        strongest = sorted(words.values(), key=lambda entry: -abs(entry["weight"]))[:TOP_WORDS]
        yield [entry for entry in strongest if entry["weight"]]


def shared_words(texts: list[str]) -> list[str]:
    """Those that many different texts have, in lower case, and none with a digit."""
    part = Passages(np.array(list(dict.fromkeys(texts)), dtype=object).reshape(-1, 1))
    hashes, rows, starts, stops = map(np.concatenate, zip(*(_words_of(part, run) for run in part.runs()), strict=True))
    # A key is a hash above a row's number, so that a word counts once in each text.
    keys, places = np.unique(hashes.astype(np.int64) << 31 | rows, return_index=True)
    _, firsts, counts = np.unique(keys >> 31, return_index=True, return_counts=True)
    chosen = places[firsts[counts >= max(LEAST_TEXTS, LEAST_SHARE * len(part.texts))]]
    words = {part.texts[rows[at], 0][starts[at] : stops[at]].lower() for at in chosen.tolist()}
    return sorted(word for word in words if not any(map(str.isdigit, word)) and not _is_punctuation(word))


def _phrases(block: Block, values: Floats) -> tuple[Any, Ints, Ints, Floats]:
    """Cells, starts, stops and values of the words. With no spaces, characters that push the same way are one."""
    sizes, cells = np.abs(values), block.word_cells
    # Over half the mean size in its cell.
    is_strong = 2 * sizes * np.bincount(cells)[cells] > np.bincount(cells, sizes)[cells]
    pushes = np.sign(values) * is_strong
    is_first = np.ones(len(values), dtype=bool)
    is_first[1:] = ~(_run_together(block) & (pushes[1:] * pushes[:-1] > 0))
    firsts, lasts = np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))
    return cells[firsts], block.word_starts[firsts], block.word_stops[lasts], np.add.reduceat(values, firsts)


def _words_of(part: Passages, run: slice) -> tuple[Any, Ints, Ints, Ints]:
    """Hashes, rows, starts and stops. With no spaces, two characters together count as a word too."""
    block = Block(part.texts[run])
    pairs, singles = np.flatnonzero(_run_together(block)), np.arange(len(block.word_starts))
    firsts, lasts, hashes = np.append(singles, pairs), np.append(singles, pairs + 1), block.word_hashes
    cells = block.word_cells[firsts]
    starts, stops = (
        places - block.cell_starts[cells] for places in (block.word_starts[firsts], block.word_stops[lasts])
    )
    return np.append(hashes, hashes[pairs] * 31 + hashes[pairs + 1]), cells + run.start, starts, stops


def _run_together(block: Block) -> Mask:
    """For each word but the last: are it and the next characters of a script with no spaces, side by side?"""
    is_unspaced = block.sorts[block.word_starts] == UNSPACED
    return np.asarray(is_unspaced[1:] & is_unspaced[:-1] & (np.diff(block.word_starts) == 1))


def _is_punctuation(word: str) -> bool:
    return unicodedata.category(word[0]).startswith("P")
