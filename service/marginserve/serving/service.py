"""One worker's state, and the one inference call behind every protocol."""

import logging
import os
import tempfile
import threading
from pathlib import Path
from typing import Any

from marshmallow import ValidationError

from marginserve.core.explanation import explain
from marginserve.core.model import Prediction
from marginserve.core.schema import Encoded
from marginserve.errors import RowError
from marginserve.serving.body import check_row_count
from marginserve.serving.drift import DriftMonitor
from marginserve.serving.metrics import Metrics
from marginserve.serving.offloading import leave_event_loop
from marginserve.serving.refusals import from_marshmallow, invalid
from marginserve.serving.registry import Registry, Served
from marginserve.serving.row_fields import Locate
from marginserve.serving.settings import Settings
from marginserve.serving.shadow import ShadowScorer
from marginserve.store.versions import Store

UPKEEP_SECONDS = 0.5
# In multiplications, a few milliseconds. Reading and writing a row counts as 10,000.
MAX_INLINE_COST = 5e7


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
        self, served: Served, rows: Any, locate: Locate, explained: bool = False
    ) -> tuple[Prediction, list[dict[str, Any]]]:
        """`rows` is an unchecked list or array. Returns their prediction, and their explanations if asked."""
        check_row_count(len(rows), self.settings)
        if explained or len(rows) * (served.model.row_cost + 10_000) > MAX_INLINE_COST:
            leave_event_loop()
        try:
            encoded = served.rows.deserialize(rows, locate=locate)
            prediction = served.model.predict(Encoded(encoded))
            explanations = explain(served.model, encoded, prediction) if explained else []
        except ValidationError as error:
            raise from_marshmallow(error) from None
        except RowError as error:
            raise invalid((locate(error.row), f"cannot be scored: {error.reason.removesuffix('.')}")) from None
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
