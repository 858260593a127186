"""Writes that a crash or a full disk cannot leave half done."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from marginserve.errors import StoreError


@contextmanager
def locked(file: BinaryIO) -> Iterator[None]:
    """Waits for the file's lock, which the system lets go if its holder dies. On POSIX it is `flock`, as in 0.1.0."""
    import filelock  # It takes 30 ms, which a command that only reads is spared.

    filelock.lock_descriptor(file.fileno(), poll_interval=0.005)
    try:
        yield
    finally:
        filelock.unlock_descriptor(file.fileno())


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """One writer at a time."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("ab") as lock, locked(lock):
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
    if sys.platform == "win32":  # It cannot open a folder. Files were synced as they were written.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
