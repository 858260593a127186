"""Score a sample of live requests with a candidate version too, away from the requests themselves."""

import random
from collections import deque
from typing import Any

from marginserve.core.prediction import Prediction
from marginserve.errors import DataError
from marginserve.serving.models.registry import Slot
from marginserve.serving.models.served import RawRows, Served
from marginserve.serving.watch.metrics import Metrics

ROWS_PER_FLUSH = 1000  # Past this, sampled rows are dropped so that callers never wait for a shadow.


class ShadowScorer:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._waiting: deque[tuple[Served, RawRows, list[Any]]] = deque()
        self._room = ROWS_PER_FLUSH

    def note(self, slot: Slot, rows: RawRows, prediction: Prediction) -> None:
        if slot.shadow and (room := self._room) > 0 and random.random() < slot.shadow_share:
            self._room -= len(rows)
            self._waiting.append((slot.shadow, rows.first(room), prediction.label[:room].tolist()))

    def flush(self) -> None:
        for _ in range(len(self._waiting)):
            candidate, rows, live_labels = self._waiting.popleft()
            try:
                labels = candidate.model.predict(rows.read(candidate), every_class=False).label.tolist()
            except DataError:
                self._metrics.count_shadow(candidate.name, refused=len(rows))
            else:
                same = sum(ours == theirs for ours, theirs in zip(labels, live_labels, strict=True))
                self._metrics.count_shadow(candidate.name, agree=same, disagree=len(labels) - same)
        self._room = ROWS_PER_FLUSH
