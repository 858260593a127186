"""The prediction log's files, which any number of workers and replicas share.

Writers take turns under a lock on the folder, and all add to its newest file. So the limit holds for all together.
"""

import errno
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from marginserve.errors import OptionError
from marginserve.store.disk import locked

FILES = 32  # A full log has about this many, so removing the oldest loses a small part of it.
_NAME = re.compile(r"predictions-\d{8}-\d{8}T\d{6}Z\.jsonl")


def log_files(folder: Path) -> list[Path]:
    """Oldest first. Nothing else in the folder is read, counted or removed."""
    return sorted(path for path in folder.iterdir() if _NAME.fullmatch(path.name))


class LogFolder:
    def __init__(self, path: Path, max_mb: float) -> None:
        self._path, self._max_bytes = path, int(max_mb * 2**20)
        self._file_bytes = self._max_bytes // FILES

    def check_writable(self) -> None:
        try:
            self._open_lock().close()
        except OSError as error:
            raise OptionError(f"The prediction log cannot be written to {self._path}: {error.strerror}.") from None

    def pieces(self, lines: bytes) -> Iterator[bytes]:
        """Whole lines, as many as a file takes."""
        start = 0
        while start < len(lines):
            end = 1 + max(lines.rfind(b"\n", start, start + self._file_bytes), lines.index(b"\n", start))
            yield lines[start:end]
            start = end

    def append(self, piece: bytes) -> list[Path]:
        """Writes all of it, or none and raises OSError. Returns the files that were removed to stay under the limit."""
        if len(piece) > self._max_bytes:
            raise OSError(errno.EFBIG, "A line is larger than the whole log may be")
        with self._open_lock() as lock, locked(lock):
            sizes = {path: path.stat().st_size for path in log_files(self._path)}
            target = self._target(sizes, len(piece))
            excess, removed = sum(sizes.values()) + len(piece) - self._max_bytes, []
            for path, size in sizes.items():
                if excess > 0:
                    path.unlink()
                    excess -= size
                    removed.append(path)
            _append_whole(target, piece)
        return removed

    def _target(self, sizes: dict[Path, int], added: int) -> Path:
        """The newest file, unless it is full or ends in a torn line."""
        number = 0
        if sizes:
            newest, size = next(reversed(sizes.items()))
            if size == 0 or (size + added <= self._file_bytes and _ends_a_line(newest)):
                return newest
            number = int(newest.name.split("-")[1])
        return self._path / f"predictions-{number + 1:08}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.jsonl"

    def _open_lock(self) -> BinaryIO:
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _open_private(self._path / ".lock")


def _open_private(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600), "ab", buffering=0)


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) == b"\n"


def _append_whole(path: Path, piece: bytes) -> None:
    with _open_private(path) as file:
        size, left = file.tell(), memoryview(piece)
        try:
            while left:
                left = left[file.write(left) :]
        except OSError:  # A disk that fills takes part of it.
            file.truncate(size)
            raise
