"""A 64-bit hash of each labelled row, to tell later which rows a model was trained on."""

import io
import zlib

import numpy as np

from marginserve.data.dataset import Dataset
from marginserve.errors import StoreError
from marginserve.store import format_1
from marginserve.store.versions import Store, Stored
from marginserve.training.repeats import Hashes, value_hashes

HASHES_FILE = "row_hashes.npy"


def row_hashes(dataset: Dataset) -> Hashes:
    """Of the features and the label."""
    labels = np.array([zlib.crc32(str(label).encode()) for label in dataset.classes], np.uint64)[dataset.labels]
    return np.asarray(labels + value_hashes(dataset.features.hashable_values(dataset.rows)), np.uint64)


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
