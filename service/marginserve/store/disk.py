"""Writes that a crash or a full disk cannot leave half done."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from marginserve.errors import StoreError


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """One writer at a time. The system lets the lock go if its holder dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise StoreError(f"Cannot write to {folder}: {error.strerror}. The live model is unchanged.") from None


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def move_durably(source: Path, target: Path) -> None:
    """Readers see all of the old target or all of the new."""
    _sync(source)
    source.replace(target)
    _sync(target.parent)


def remove_durably(path: Path) -> None:
    path.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
