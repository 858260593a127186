"""Score a sample of live requests with a candidate version too, away from the requests themselves."""

import random
from collections import deque
from typing import Any

from marginserve.core.prediction import Prediction
from marginserve.errors import DataError
from marginserve.serving.models.registry import Slot
from marginserve.serving.models.served import RawRows, Served
from marginserve.serving.watch.metrics import Metrics
from marginserve.serving.watch.prediction_log import PredictionLog, logged_fields
from marginserve.store.log_lines import Line, ShadowAnswer

ROWS_PER_FLUSH = 1000  # Past this, sampled rows are dropped so that callers never wait for a shadow.
ROW_BYTES = 2000  # A longer row counts as several, which bounds the memory of those that wait.


class ShadowScorer:
    def __init__(self, metrics: Metrics, log: PredictionLog | None) -> None:
        self._metrics, self._log = metrics, log
        self._waiting: deque[tuple[Served, RawRows, list[Any], list[Line]]] = deque()
        self._room = ROWS_PER_FLUSH

    def room_for(self, slot: Slot) -> int:
        """How many of a request's rows the shadow takes."""
        return self._room if random.random() < slot.shadow_share else 0

    def weight(self, rows: RawRows) -> int:
        """The room that they take."""
        return int(len(rows) * max(1, rows.row_bytes / ROW_BYTES))

    def note(self, slot: Slot, rows: RawRows, prediction: Prediction, lines: list[Line]) -> list[Line]:
        """`rows` are the prediction's first. Their lines wait here for the shadow's answer. Returns the others."""
        if not slot.shadow or self._room <= 0:
            return lines
        count = len(rows)
        self._room -= self.weight(rows)
        self._waiting.append((slot.shadow, rows, prediction.label[:count].tolist(), lines[:count]))
        return lines[count:]

    def flush(self) -> None:
        for _ in range(len(self._waiting)):
            candidate, rows, live_labels, lines = self._waiting.popleft()
            try:
                self._compare(candidate, rows, live_labels, lines)
            except DataError:
                self._metrics.count_shadow(candidate.name, refused=len(rows))
            finally:
                if self._log:
                    self._log.add(lines)
        self._room = ROWS_PER_FLUSH

    def _compare(self, candidate: Served, rows: RawRows, live_labels: list[Any], lines: list[Line]) -> None:
        column = candidate.model.features.id_column
        ids = rows.ids(column) if column else [None] * len(rows)
        prediction = candidate.model.predict(rows.read(candidate), every_class=False)
        same = sum(ours == theirs for ours, theirs in zip(prediction.label.tolist(), live_labels, strict=True))
        self._metrics.count_shadow(candidate.name, agree=same, disagree=len(rows) - same)
        if lines:
            for line, row_id, *answer in zip(lines, ids, *logged_fields(prediction), strict=True):
                line.shadow = ShadowAnswer(candidate.version, *answer)
                if line.id is None:  # The candidate may be the first version to have an id.
                    line.id = row_id
