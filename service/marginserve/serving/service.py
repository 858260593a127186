"""One worker's state, and the one inference call behind every protocol. It knows nothing of HTTP."""

import atexit
import logging
import os
import tempfile
import threading
from pathlib import Path

import numpy as np

from marginserve.core.explanation import explain
from marginserve.core.features.features import Encoded
from marginserve.errors import RowError
from marginserve.serving.models.answer import Answer, interleaved
from marginserve.serving.models.canary import canary_rows
from marginserve.serving.models.registry import EMPTY_SLOT, Registry, Slot
from marginserve.serving.models.served import RawRows, RowId, Served
from marginserve.serving.models.shadow import ShadowScorer
from marginserve.serving.settings import Settings
from marginserve.serving.watch.drift import DriftMonitor
from marginserve.serving.watch.metrics import Metrics
from marginserve.serving.watch.prediction_log import PredictionLog
from marginserve.store.log_folder import LogFolder
from marginserve.store.versions import Store

UPKEEP_SECONDS = 0.5


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.metrics = settings, Metrics()
        shared = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._private = None if shared else tempfile.TemporaryDirectory(prefix="marginserve-")
        self.drift = DriftMonitor(Path(self._private.name if self._private else str(shared)), settings.drift_window)
        self.registry = Registry(Store(settings.store), settings.default_model, self.metrics.count_load_failure)
        self.prediction_log: PredictionLog | None = None
        if settings.prediction_log:
            folder = LogFolder(settings.prediction_log, settings.prediction_log_mb)
            self.prediction_log = PredictionLog(folder, settings.log_features, self.metrics)
            atexit.register(self.close)  # Under any server, a process that is asked to stop writes its last lines.
        self._shadow = ShadowScorer(self.metrics, self.prediction_log)
        self.registry.refresh()
        self._closed = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)
        self._upkeep.start()

    def infer(self, served: Served, rows: RawRows, explained: bool, every_class: bool, request_id: str) -> Answer:
        """Raises a DataError for rows that cannot be scored."""
        ids = _ids(rows, served.model.features.id_column)
        encoded, answer = _score(served, rows, ids, explained, every_class)
        self._watch(self.registry.slots.get(served.name, EMPTY_SLOT), rows, encoded, answer, request_id)
        return answer

    def infer_with_canary(
        self, slot: Slot, rows: RawRows, explained: bool, every_class: bool, request_id: str
    ) -> Answer:
        """Each row is answered by the live version or by the canary."""
        live, canary = slot.live, slot.canary
        assert live and canary
        ids = _ids(rows, canary.model.features.id_column)  # The same as the live version's, if that has one.
        is_canarys = canary_rows(canary, slot.canary_share, ids, len(rows))
        if len(set(is_canarys)) == 1:
            encoded, answer = _score(canary if is_canarys[0] else live, rows, ids, explained, every_class)
            self._watch(slot, rows, encoded, answer, request_id)
        else:
            assert ids
            places = [np.flatnonzero(np.logical_not(is_canarys)), np.flatnonzero(is_canarys)]
            parts = []
            for served, own in zip((live, canary), places, strict=True):
                some, their_ids = rows.take(own.tolist()), [ids[at] for at in own.tolist()]
                try:
                    parts.append((some, *_score(served, some, their_ids, explained, every_class)))
                except RowError as error:
                    raise RowError([fault._replace(rows=own[fault.rows]) for fault in error.faults]) from None
            for part in parts:  # Only now, since a request that is refused counts for nothing.
                self._watch(slot, *part, request_id)
            answer = interleaved([answer for _, _, answer in parts], places)
        answer.versions = [canary.version if each else live.version for each in is_canarys]
        return answer

    def close(self) -> None:
        self._closed.set()
        self._upkeep.join()
        if self.prediction_log:
            atexit.unregister(self.close)
            self._shadow.flush()
            self.prediction_log.close()
        if self._private:
            self._private.cleanup()

    def _watch(self, slot: Slot, rows: RawRows, encoded: Encoded, answer: Answer, request_id: str) -> None:
        served, prediction = answer.served, answer.prediction
        role = slot.role_of(served)
        self.metrics.count_prediction(served, role, prediction)
        if role != "pinned":
            self.drift.note(served, encoded, prediction)
        log = self.prediction_log
        lines = log.lines(answer, role, rows, request_id) if log else []
        if slot.shadow and role == "live":
            lines = self._shadow.note(slot, rows, prediction, lines)
        if log:
            log.add(lines)

    def _keep_up(self) -> None:
        while not self._closed.wait(UPKEEP_SECONDS):
            for chore in (self.registry.refresh, self.drift.flush, self._shadow.flush):
                try:
                    chore()
                except Exception:  # The thread must outlive any one failure, or models would stop refreshing.
                    logging.getLogger("marginserve").exception("Upkeep failed")


def _ids(rows: RawRows, column: str | None) -> list[RowId] | None:
    if column is None:
        return None
    ids = rows.ids(column)
    return ids if ids.count(None) < len(ids) else None


def _score(
    served: Served, rows: RawRows, ids: list[RowId] | None, explained: bool, every_class: bool
) -> tuple[Encoded, Answer]:
    encoded = rows.read(served)
    prediction = served.model.predict(encoded, every_class=every_class)
    return encoded, Answer(served, prediction, explain(served.model, encoded, prediction) if explained else [], ids)
