"""One worker's state, and the thread that keeps it up. It knows nothing of HTTP."""

import atexit
import logging
import threading

from marginserve.serving.models.registry import Registry
from marginserve.serving.models.shadow import ShadowScorer
from marginserve.serving.settings import Settings
from marginserve.serving.watch.drift import DriftMonitor
from marginserve.serving.watch.metrics import Metrics
from marginserve.serving.watch.prediction_log import PredictionLog
from marginserve.serving.watch.shared_folder import SharedFolder
from marginserve.store.log_folder import LogFolder
from marginserve.store.versions import Store

UPKEEP_SECONDS = 0.5


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder, self.metrics = settings, SharedFolder(), Metrics()
        self.drift = DriftMonitor(self.folder.path, settings.drift_window)
        self.registry = Registry(Store(settings.store), settings.default_model, self.metrics.count_load_failure)
        self.prediction_log: PredictionLog | None = None
        if settings.prediction_log:
            folder = LogFolder(settings.prediction_log, settings.prediction_log_mb)
            self.prediction_log = PredictionLog(folder, settings.log_features, self.metrics)
        self.shadow = ShadowScorer(self.metrics, self.prediction_log)
        self.registry.refresh()
        self._closed = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)
        self._upkeep.start()
        atexit.register(self.close)  # Under any server, a process that is asked to stop writes its last lines.

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closed.set()
        self._upkeep.join()
        if self.prediction_log:
            self.shadow.flush()
            self.prediction_log.close()
        self.folder.close()

    def _keep_up(self) -> None:
        while not self._closed.wait(UPKEEP_SECONDS):
            for chore in (self.registry.refresh, self.folder.restore, self.drift.flush, self.shadow.flush):
                try:
                    chore()
                except Exception:  # The thread must outlive any one failure, or models would stop refreshing.
                    logging.getLogger("marginserve").exception("Upkeep failed")
