"""A 64-bit hash of each labelled row, to tell later which rows a model was trained on."""

import zlib

import numpy as np

from marginserve.data.dataset import Dataset
from marginserve.training.repeats import Hashes, value_hashes


def row_hashes(dataset: Dataset) -> Hashes:
    """Of the features and the label."""
    labels = np.array([zlib.crc32(str(label).encode()) for label in dataset.classes], np.uint64)[dataset.labels]
    return np.asarray(labels + value_hashes(dataset.features.hashable_values(dataset.rows)), np.uint64)
