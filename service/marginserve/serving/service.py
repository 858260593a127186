"""One worker's state, and the one inference call behind every protocol. It knows nothing of HTTP."""

import logging
import os
import tempfile
import threading
from pathlib import Path
from typing import Any

from marginserve.core.explanation import explain
from marginserve.core.prediction import Prediction
from marginserve.serving.models.registry import Registry
from marginserve.serving.models.served import RawRows, Served
from marginserve.serving.models.shadow import ShadowScorer
from marginserve.serving.settings import Settings
from marginserve.serving.watch.drift import DriftMonitor
from marginserve.serving.watch.metrics import Metrics
from marginserve.store.versions import Store

UPKEEP_SECONDS = 0.5


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.metrics = settings, Metrics()
        shared = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._private = None if shared else tempfile.TemporaryDirectory(prefix="marginserve-")
        self.drift = DriftMonitor(Path(self._private.name if self._private else str(shared)), settings.drift_window)
        self.registry = Registry(Store(settings.store), settings.default_model, self.metrics.count_load_failure)
        self._shadow = ShadowScorer(self.metrics)
        self.registry.refresh()
        self._closed = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)
        self._upkeep.start()

    def infer(
        self, served: Served, rows: RawRows, explained: bool = False, every_class: bool = False
    ) -> tuple[Prediction, list[dict[str, Any]]]:
        """The rows' prediction, and their explanations if asked. Raises a DataError for rows that cannot be scored."""
        encoded = rows.read(served)
        prediction = served.model.predict(encoded, every_class=every_class)
        explanations = explain(served.model, encoded, prediction) if explained else []
        self.metrics.count_prediction(served, prediction)
        slot = self.registry.slots.get(served.name)
        if slot and slot.live is served:
            self.drift.note(served, encoded, prediction)
            self._shadow.note(slot, rows, prediction)
        return prediction, explanations

    def close(self) -> None:
        self._closed.set()
        self._upkeep.join()
        if self._private:
            self._private.cleanup()

    def _keep_up(self) -> None:
        while not self._closed.wait(UPKEEP_SECONDS):
            for chore in (self.registry.refresh, self.drift.flush, self._shadow.flush):
                try:
                    chore()
                except Exception:  # The thread must outlive any one failure, or models would stop refreshing.
                    logging.getLogger("marginserve").exception("Upkeep failed")
