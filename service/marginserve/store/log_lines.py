"""The prediction log's lines, and reading them back."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from marginserve.core.prediction import Label
from marginserve.errors import DataError
from marginserve.store.log_folder import log_files

BLOCK_BYTES = 2**22


class ShadowAnswer(msgspec.Struct, gc=False):
    version: int
    label: Label
    score: float
    probability: float | None
    distance_to_margin: float


class Line(msgspec.Struct, omit_defaults=True, gc=False):
    """One row's answer. A field that a later release adds needs a default."""

    time: datetime  # In UTC.
    request_id: str
    model: str
    version: int
    role: str
    id: str | int | float | None
    label: Label
    score: float
    probability: float | None
    distance_to_margin: float
    shadow: ShadowAnswer | None = None
    features: Any = None


class LogReader:
    """Gives a few megabytes of lines at a time, while the service may be adding to them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._decoder = folder, msgspec.json.Decoder(Line)
        self.unreadable = 0  # Lines, such as the last of a process that was killed while it wrote.

    def __iter__(self) -> Iterator[list[Line]]:
        try:
            if not (paths := log_files(self._folder)):
                raise DataError(f"{self._folder} holds no prediction log. `serve --prediction-log DIR` writes one.")
            for path in paths:
                with suppress(FileNotFoundError), path.open("rb") as file:  # The oldest may have just been removed.
                    yield from self._blocks(file)
        except OSError as error:
            raise DataError(f"The prediction log cannot be read: {error.filename}: {error.strerror}.") from None

    def _blocks(self, file: BinaryIO) -> Iterator[list[Line]]:
        while block := file.read(BLOCK_BYTES) + file.readline():
            try:
                yield self._decoder.decode_lines(block)
            except ValueError:
                yield list(self._readable(block))

    def _readable(self, block: bytes) -> Iterator[Line]:
        for text in filter(None, block.splitlines()):
            try:
                yield self._decoder.decode(text)
            except ValueError:
                self.unreadable += 1
