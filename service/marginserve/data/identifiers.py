"""Columns that only say whose row it is."""

import re
from collections.abc import Sequence

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.data.readers.table import numbered_name

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid)$|^(index|row|row[ _]?(number|num|id|names?)|#)$|unnamed: 0|__index_)|[a-z]I[dD]$"
)


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_repeating_id(name: str, counts: Sequence[int]) -> bool:
    """`counts` are the rows of each value. A code such as `type_id` has few values, or some that are common."""
    return is_id_name(name) and (len(counts) > 100 or (len(counts) >= 20 and 10 * max(counts) <= sum(counts)))


def is_id(name: str, position: int, values: Floats) -> bool:
    count, head, is_named = len(values), values[:100], is_id_name(name)
    if (not is_named and len(np.unique(head)) < 0.9 * len(head)) or np.isnan(values).any():
        return False
    distinct, span = len(np.unique(values)), float(np.ptp(values)) + 1
    if is_named:
        return 2 * distinct > count or is_repeating_id(name, np.unique(values, return_counts=True)[1].tolist())
    if position == 0 and name == numbered_name(0) and count >= 20 and distinct >= 0.9 * count:
        # Ids are long or mostly in order. An income in a nameless first column is neither.
        return bool(np.median(values) >= 1e5 or np.mean(np.diff(values) > 0) > 0.75 or span == count)
    if distinct < count:
        return False
    counts_rows = span == count and count >= (10 if position == 0 else 30)
    # What is left of row numbers after some rows were filtered out.
    return counts_rows or bool(position == 0 and count >= 50 and span < 10 * count and (np.diff(values) > 0).all())


def counts_up(values: Floats) -> bool:
    """It may start again, as a sample number does in each class, and as the hour does each day."""
    return len(values) >= 20 and np.mean(np.diff(values[:1000]) == 1) > 0.8
