"""A line for every row that is answered. A request only queues its lines, and never waits for the disk."""

import logging
import threading
from datetime import UTC, datetime
from functools import partial
from itertools import repeat
from typing import Any

import msgspec

from marginserve.core.prediction import Prediction
from marginserve.serving.models.served import RawRows, RowId, Served
from marginserve.serving.watch.metrics import Metrics
from marginserve.store.log_folder import LogFolder
from marginserve.store.log_lines import Line

WRITE_SECONDS = 0.25
MAX_WAITING_BYTES = 2**26  # Past this, the disk is not keeping up and lines are dropped.
CLOSE_SECONDS = 10

log = logging.getLogger("marginserve")


def logged_fields(prediction: Prediction) -> list[Any]:
    """A list of values for each field of an answer, in a line's order."""
    scores, chances = prediction.score.tolist(), prediction.probability
    probabilities = [None] * len(scores) if chances is None else chances.tolist()
    return [prediction.label.tolist(), scores, probabilities, prediction.distance_to_margin.tolist()]


class PredictionLog:
    def __init__(self, folder: LogFolder, has_features: bool, metrics: Metrics) -> None:
        self._folder, self._has_features, self._metrics = folder, has_features, metrics
        self._encode = msgspec.json.Encoder().encode_lines
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._failure: str | None = None
        metrics.count_log_lines()  # An alert sees only a rise from a value that was scraped.
        self._writer = threading.Thread(target=self._keep_writing, name="prediction log", daemon=True)
        self._writer.start()

    def lines(
        self, served: Served, role: str, prediction: Prediction, ids: list[RowId] | None, rows: RawRows, request_id: str
    ) -> list[Line]:
        make_line = partial(Line, datetime.now(UTC), request_id, served.name, served.version, role)
        lines = list(map(make_line, ids or repeat(None), *logged_fields(prediction)))
        if self._has_features:
            for line, values in zip(lines, rows.feature_values(served), strict=True):
                line.features = msgspec.Raw(msgspec.json.encode(values))  # Far smaller than its objects.
        return lines

    def add(self, lines: list[Line]) -> None:
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self._metrics.count_log_lines(dropped=len(lines))
            return
        text = self._encode(lines)
        with self._lock:
            self._waiting.append(text)
            self._waiting_bytes += len(text)

    def close(self) -> None:
        """Writes what is waiting."""
        self._closed.set()
        self._writer.join(CLOSE_SECONDS)
        if self._writer.is_alive():
            log.error("The prediction log's last lines are lost: the disk does not answer.")

    def _keep_writing(self) -> None:
        while not self._closed.wait(WRITE_SECONDS):
            self._write_waiting()
        self._write_waiting()

    def _write_waiting(self) -> None:
        with self._lock:
            texts, self._waiting, self._waiting_bytes = self._waiting, [], 0
        for piece in self._folder.pieces(b"".join(texts)):
            try:
                removed = self._folder.append(piece)
            except OSError as error:
                self._metrics.count_log_lines(dropped=piece.count(b"\n"))
                if error.strerror != self._failure:  # Said once, not four times a second.
                    log.error("The prediction log is dropping lines: %s.", error.strerror)
                self._failure = error.strerror
            else:
                self._metrics.count_log_lines(written=piece.count(b"\n"))
                self._failure = None
                for path in removed:
                    log.info("Removed %s to keep the prediction log under its limit.", path.name)
