"""Recent traffic, counted in the bins of each model's profile and added up over all workers.

A request only notes its rows. The upkeep thread bins them and adds the counts to a small shared file,
which has a ring of time slots so that old traffic falls out of the window.
"""

import fcntl
import os
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from marginserve.core.binning import BINS
from marginserve.core.features.features import Encoded
from marginserve.core.matrix import Floats
from marginserve.core.prediction import Prediction
from marginserve.serving.models.served import Served

MIN_ROWS = 200  # With fewer in the window there is no figure.
ROWS_PER_FLUSH = 500  # Per version. Past this the rows are a sample, which bounds the cost.
SLOTS = 10

Sample: TypeAlias = tuple[Encoded, Floats, Floats]  # Rows, their scores and their distances to the margin.


class Drift(NamedTuple):
    rows: int
    features: dict[str, float]
    score: float | None  # None if the model had no test rows to show how its scores fall.
    inside_margin: float


class DriftMonitor:
    def __init__(self, folder: Path, window: float) -> None:
        self._folder, self._slot_seconds = folder, window / SLOTS
        self._noted: deque[tuple[Served, Encoded, Floats, Floats]] = deque()
        self._taken: dict[Served, int] = {}
        self._random = np.random.default_rng()

    def sample(self, served: Served, rows: Encoded, prediction: Prediction, in_request: int) -> Sample | None:
        """What to `note` of these rows, which are among `in_request`."""
        if self._taken.get(served, 0) >= ROWS_PER_FLUSH:
            return None
        scores, distances = prediction.score, prediction.distance_to_margin
        if in_request <= ROWS_PER_FLUSH:
            return rows, scores, distances
        wanted = -(-ROWS_PER_FLUSH * len(scores) // in_request)
        picks = self._random.choice(len(scores), wanted, replace=False)  # A batch may be sorted or periodic.
        return rows[picks], scores[picks], distances[picks]

    def note(self, served: Served, sample: Sample) -> None:
        self._taken[served] = self._taken.get(served, 0) + len(sample[1])
        self._noted.append((served, *sample))

    def flush(self) -> None:
        self._taken, groups = {}, defaultdict(list)
        for _ in range(len(self._noted)):
            served, *parts = self._noted.popleft()
            groups[served].append(parts)
        for served, notes in groups.items():
            rows, scores, distances = zip(*notes, strict=True)
            counts = np.zeros(self._shape(served)[1:])
            if len(counts) > 2:
                counts[:-2] = served.profile.count_features(served.model.features, Encoded.joined(rows))
            counts[-2] = served.profile.count_scores(np.concatenate(scores))
            counts[-1, 1] = np.count_nonzero(np.concatenate(distances) < 0)
            self._add(served, counts)

    def read(self, served: Served) -> Drift | None:
        try:
            with self._path(served).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                ring = self._ring(served, file.read())
        except FileNotFoundError:
            return None
        counts = ring[ring[:, -1, 0] > self._now() - SLOTS].sum(axis=0)
        rows, profile = int(counts[-2].sum()), served.profile
        if rows < MIN_ROWS:
            return None
        *features, score = profile.drift(counts[:-1]).tolist()
        by_name = dict(zip(profile.watched_names(served.model.features), features, strict=True))
        return Drift(rows, by_name, score if profile.counts[-1].any() else None, float(counts[-1, 1]) / rows)

    def _add(self, served: Served, counts: Floats) -> None:
        """The last line of a slot's counts holds its time, and its rows inside the margin."""
        path, now = self._path(served), self._now()
        if not path.exists():
            self._remove_stale(served.name)
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            ring = self._ring(served, file.read())
            slot = ring[now % SLOTS]
            slot[:] = counts + slot * (slot[-1, 0] == now)
            slot[-1, 0] = now
            file.seek(0)
            file.write(ring.tobytes())

    def _remove_stale(self, name: str) -> None:
        """The files of versions that have had no traffic for a whole window."""
        for path in self._folder.glob(f"{name}@*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - SLOTS * self._slot_seconds:
                    path.unlink()

    def _ring(self, served: Served, content: bytes) -> Floats:
        ring = np.zeros(self._shape(served))
        return np.frombuffer(content).reshape(ring.shape).copy() if len(content) == ring.nbytes else ring

    def _shape(self, served: Served) -> tuple[int, int, int]:
        return SLOTS, len(served.profile.counts) + 1, BINS

    def _path(self, served: Served) -> Path:
        return self._folder / f"{served.name}@{served.version}-{served.stamp}.drift"

    def _now(self) -> int:
        return int(time.time() / self._slot_seconds)
