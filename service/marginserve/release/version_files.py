"""A version's files, and what the gate reads back from them.

A refitted model has seen all of its rows, so it could be compared with a successor on none of them. The fit that was
tested is therefore saved beside it.
"""

import io
from typing import NamedTuple

import numpy as np

from marginserve.core.model import Model
from marginserve.core.profile import Profile
from marginserve.errors import StoreError
from marginserve.release.manifest import Manifest
from marginserve.release.trained import Trained
from marginserve.store import format_1
from marginserve.store.versions import MODEL_FILE, TESTED_FILE, Store, Stored, pack
from marginserve.training.repeats import Hashes

HASHES_FILE, TESTED_HASHES_FILE = "row_hashes.npy", "tested_row_hashes.npy"


class SavedFit(NamedTuple):
    model: Model
    trained_on: Hashes  # Sorted.


def version_files(trained: Trained, profile: Profile) -> dict[str, bytes]:
    if not trained.is_refitted:
        return {MODEL_FILE: pack(trained.model, profile), HASHES_FILE: _npy(trained.train_hashes)}
    return {
        MODEL_FILE: pack(trained.model, profile),
        HASHES_FILE: _npy(np.sort(np.append(trained.train_hashes, trained.test_hashes))),
        TESTED_FILE: pack(trained.tested, profile),
        TESTED_HASHES_FILE: _npy(trained.train_hashes),
    }


def served_fit(store: Store, stored: Stored) -> SavedFit:
    file = format_1.ROW_HASHES_FILE if stored.receipt.format == 1 else HASHES_FILE
    return SavedFit(stored.model, _saved_hashes(store, stored, file))


def tested_fit(store: Store, stored: Stored, manifest: Manifest | None) -> SavedFit | None:
    """None if it is the one that is served, or is lost."""
    if not (manifest and manifest.tested_sha256):
        return None
    try:
        model = store.load_tested(stored, manifest.tested_sha256)
    except StoreError:
        return None
    return SavedFit(model, _saved_hashes(store, stored, TESTED_HASHES_FILE))


def _npy(hashes: Hashes) -> bytes:
    content = io.BytesIO()
    np.save(content, hashes)
    return content.getvalue()


def _saved_hashes(store: Store, stored: Stored, file: str) -> Hashes:
    try:
        return np.asarray(np.load(io.BytesIO(store.read(stored.name, stored.version, file))), np.uint64)
    except (StoreError, ValueError, EOFError):  # Without them a comparison can only favour that version.
        return np.empty(0, np.uint64)
