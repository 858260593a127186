"""The temporary folder in which workers add up their metrics and drift counts. Cleaners of /tmp may remove it."""

import os
import tempfile
from pathlib import Path

from marginserve.serving.watch import metric_files

VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


class SharedFolder:
    """The one that the server named, or else one for this process alone."""

    def __init__(self) -> None:
        self._private = None if os.environ.get(VARIABLE) else tempfile.TemporaryDirectory(prefix="marginserve-")
        self.path = Path(self._private.name if self._private else os.environ[VARIABLE])
        self.restore()

    def restore(self) -> None:
        if not self.path.is_dir() or metric_files.any_lost():
            metric_files.make_folder(self.path)
            metric_files.restore()

    def close(self) -> None:
        if self._private:
            self._private.cleanup()
