"""Where a worker keeps the values of prometheus-client's metrics: in that library's files, for it to add up.

Its own class for this names the files by process, cannot put back one that was removed, and takes a microsecond to
count, six times in each request.
"""

import os
import stat
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prometheus_client import values
from prometheus_client.mmap_dict import MmapedDict, mmap_key

_lock = threading.Lock()
_files: dict[Path, "_File"] = {}


def use_seat(folder: Path, seat: int) -> None:
    """Files go by seat and not by process, so a replacement takes over a dead worker's counters."""
    _Value.folder, _Value.seat = folder, seat
    values.ValueClass = _Value


def make_folder(path: Path) -> None:
    with suppress(FileExistsError):
        path.mkdir(0o700, parents=True)
    status = path.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):  # Its name was there for anyone to see.
        raise PermissionError(f"{path} was removed, and what stands in its place is not this user's folder")


def any_lost() -> bool:
    return not all(path.exists() for path in list(_files))


def restore() -> None:
    with _lock:
        for path, file in _files.items():
            if not path.exists():
                path.with_suffix(".new").write_bytes(file.numbers)  # A scrape must not find half of it.
                path.with_suffix(".new").replace(path)
                file.open(path)


class _File:
    def __init__(self, path: Path) -> None:
        self.open(path)

    def open(self, path: Path) -> None:
        self._entries: Any = MmapedDict(path)  # type: ignore[no-untyped-call]
        self.numbers = memoryview(self._entries._m).cast("d")

    def place(self, key: str) -> int:
        """Of the key's value among `numbers`. Its timestamp comes next."""
        self._entries.read_value(key)  # This adds it, and may move the file to a larger map.
        self.numbers = memoryview(self._entries._m).cast("d")
        place: int = self._entries._positions[key] // 8
        return place


class _Value:
    """What prometheus-client expects of `values.ValueClass`."""

    _multiprocess = True
    folder: Path
    seat: int

    def __init__(
        self,
        kind: str,
        metric: str,
        name: str,
        label_names: Sequence[str],
        labels: Sequence[str],
        meaning: str,
        multiprocess_mode: str = "",
    ) -> None:
        path = self.folder / f"{f'gauge_{multiprocess_mode}' if kind == 'gauge' else kind}_{self.seat}.db"
        with _lock:
            if path not in _files:
                make_folder(self.folder)
                _files[path] = _File(path)
            self._file = _files[path]
            self._place = self._file.place(mmap_key(metric, name, list(label_names), list(labels), meaning))
        if kind == "gauge":  # Its value was that of a process that is gone.
            self.set(0)

    def inc(self, amount: float) -> None:
        with _lock:
            self._file.numbers[self._place] += amount

    def set(self, value: float, timestamp: float | None = None) -> None:
        with _lock:
            self._file.numbers[self._place], self._file.numbers[self._place + 1] = value, timestamp or 0.0

    def get(self) -> float:
        return self._file.numbers[self._place]

    def set_exemplar(self, exemplar: Any) -> None:
        """The files have no room for one."""

    def get_exemplar(self) -> None:
        return None
