"""A 64-bit hash of each labelled row, to tell later which rows a model was trained on."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, dense
from marginserve.core.schema import NamedSchema
from marginserve.data.dataset import Dataset
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.rows import Rows, as_rows, column_at, entries


def fingerprints(dataset: Dataset) -> NDArray[np.uint64]:
    """Classes and categories count by their text, since their codes differ from one file to the next."""
    rows, schema = dataset.rows, dataset.schema
    if isinstance(schema, NamedSchema) and schema.categorical:
        rows = dense(rows).copy()
        for at in schema.categorical:
            codes = np.nan_to_num(rows[:, at], nan=-2).astype(np.int64)
            rows[:, at] = np.append(_checksums(schema.features[at].categories or ()), [-2, -1])[codes]
    hashes = _checksums(dataset.classes).astype(np.uint64)[dataset.labels]
    _add_values(as_rows(rows), hashes)
    return hashes


def _checksums(values: tuple[object, ...]) -> Floats:
    return np.array([zlib.crc32(str(value).encode()) for value in values], dtype=np.float64)


@compiled
def _add_values(rows: Rows, hashes: Any) -> None:
    for row in range(len(hashes)):
        columns, values = entries(rows, row)
        total = hashes[row]
        for at in range(len(values)):
            value = values[at] if values[at] == values[at] else np.inf  # NaN has many bit patterns.
            bits = np.float64(value).view(np.uint64) + np.uint64(column_at(columns, at))
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            total += bits if value != 0 else np.uint64(0)
        hashes[row] = total
