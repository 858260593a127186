"""Renumber sparse rows' columns without the empty ones, so that no later step pays for them."""

from typing import Any

import numpy as np

from marginserve.core.matrix import Floats, Ints, Sparse
from marginserve.training.solvers.jit import compiled, count_bits, inlined, inner, unsigned
from marginserve.training.solvers.rows import Rows, as_rows, count_values, span, sparse_rows


def without_empty_columns(vectors: Sparse) -> tuple[Rows, Ints]:
    """The narrower rows, and the column that each of their own was."""
    rows = as_rows(vectors)
    starts, columns, _, kept = compact(rows, vectors.shape[1], np.arange(vectors.shape[0]))
    return sparse_rows(starts, columns, rows.values), kept


@compiled
def compact(rows: Rows, width: int, ids: Ints) -> tuple[Ints, Any, Floats, Ints]:
    """The starts, columns and values of the rows `ids`, over the columns that they use; and those (at least one).

    `ids` ascend. If they are all the rows, the values are as they were, and none are returned.
    """
    total = count_values(rows, ids)
    starts, columns = np.zeros(len(ids) + 1, np.int64), np.empty(total, np.uint32)
    values, kept = np.empty(total * (len(ids) < len(rows.starts) - 1)), np.empty(min(width, total) + 1, np.int64)
    kept[0] = 0
    used = _renumber(rows, ids, np.zeros((width // 64 + 1, 2), np.uint64), starts, columns, values, kept)
    return starts, columns, values, kept[: max(used, 1)]


@inner
def _renumber(rows: Rows, ids: Ints, words: Any, starts: Ints, columns: Any, values: Floats, kept: Ints) -> int:
    """Each of `words` has a bit for each of 64 columns, and the number of bits set in the words before it."""
    for row in ids:
        start, stop = span(rows, row)
        for at in range(start, stop):
            word, bit = _place(rows.columns[at])
            words[word, 0] |= bit
    used, one = 0, unsigned(1)
    for word in range(len(words)):
        bits = words[word, 0]
        if bits:
            words[word, 1] = used
        while bits:
            kept[used] = 64 * word + np.int64(count_bits(~bits & (bits - one)))
            used += 1
            bits &= bits - one
    end = unsigned(0)
    for place in range(len(ids)):
        start, stop = span(rows, ids[place])
        for at in range(start, stop):
            word, bit = _place(rows.columns[at])
            columns[end] = words[word, 1] + count_bits(words[word, 0] & (bit - one))
            if len(values):
                values[end] = rows.values[at]
            end += one
        starts[place + 1] = end
    return used


@inlined
def _place(column: Any) -> tuple[Any, Any]:
    return unsigned(column) >> unsigned(6), unsigned(1) << (unsigned(column) & unsigned(63))
