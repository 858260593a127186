"""A 64-bit hash of each labelled row, to tell later which rows a model was trained on."""

import io
import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from marginserve.data.dataset import Dataset
from marginserve.errors import StoreError
from marginserve.store import format_1
from marginserve.store.versions import Store, Stored
from marginserve.training.solvers.jit import compiled
from marginserve.training.solvers.rows import Rows, as_rows, entries

HASHES_FILE = "row_hashes.npy"

Hashes: TypeAlias = NDArray[np.uint64]


def row_hashes(dataset: Dataset) -> Hashes:
    """They are compared with those that earlier releases saved, so the way to make them must never change."""
    hashes = np.array([zlib.crc32(str(label).encode()) for label in dataset.classes], np.uint64)[dataset.labels]
    _add_values(as_rows(dataset.features.hashable_values(dataset.rows)), hashes)
    return hashes


def hashes_file(hashes: Hashes) -> dict[str, bytes]:
    content = io.BytesIO()
    np.save(content, hashes)
    return {HASHES_FILE: content.getvalue()}


def saved_hashes(store: Store, stored: Stored) -> Hashes:
    file = format_1.ROW_HASHES_FILE if stored.receipt.format == 1 else HASHES_FILE
    try:
        return np.asarray(np.load(io.BytesIO(store.read(stored.name, stored.version, file))), np.uint64)
    except (StoreError, ValueError, EOFError):  # Without them a comparison can only favour that version.
        return np.empty(0, np.uint64)


@compiled
def _add_values(rows: Rows, hashes: Any) -> None:
    for row in range(len(hashes)):
        columns, values = entries(rows, row)
        total = hashes[row]
        for at in range(len(values)):
            value = values[at] if values[at] == values[at] else np.inf  # NaN has many bit patterns.
            bits = np.float64(value).view(np.uint64) + np.uint64(columns[at])
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            total += bits if value != 0 else np.uint64(0)
        hashes[row] = total
