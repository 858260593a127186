"""A file, gzipped or not, as text."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from marginserve.errors import DataError

CHUNK_CHARACTERS = 8 * 2**20
SAMPLE_LINES = 1000
MAX_LINE_CHARACTERS = 64 * 2**20

# A short list, because a few accents cannot tell the Latin code pages apart. --encoding names any other.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1252", "cp1251", "cp932", "gb18030", "cp949"]


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        with self._open("rb") as file:
            head = file.read(CHUNK_CHARACTERS)
        found = encoding or chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_ENCODINGS)["encoding"]
        self.encoding = "utf-8-sig" if found is None or found.lower() in ("ascii", "utf-8", "utf8") else found

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Every kind of line end reads as a line feed."""
        try:
            with self._open("rt", encoding=self.encoding) as file:
                yield file
        except (UnicodeError, LookupError) as error:
            if isinstance(error, IndexError | KeyError):
                raise
            raise DataError(f"It cannot be read as text ({error}). Name its --encoding, such as cp1252.") from None

    def first_lines(self) -> list[str]:
        with self.open() as file:
            text = read_lines(file, 2**21)
        return text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]

    def _open(self, mode: str, **options: Any) -> Any:
        opener: Any = gzip.open if self._path.suffix.lower() == ".gz" else open
        return opener(self._path, mode, **options)


def read_lines(file: IO[str], size: int = CHUNK_CHARACTERS) -> str:
    """About `size` characters of whole lines."""
    text, rest = file.read(size), file.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise DataError(f"A line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
    return text + rest
