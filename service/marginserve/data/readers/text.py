"""A file, compressed or not, as text."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from marginserve.errors import DataError

CHUNK_CHARACTERS = 4 * 2**20
ENCODING_SAMPLE_BYTES = 8 * 2**20
SAMPLE_LINES = 1000
MAX_LINE_CHARACTERS = 64 * 2**20

# A short list, because a few accents cannot tell the Latin code pages apart. --encoding names any other.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1252", "cp1251", "cp932", "gb18030", "cp949"]
_OPENERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9](1AY&SY|\x17)": bz2.open, rb"\xfd7zXZ\0": lzma.open}
_PICKLE = rb"\x80[\x02-\x05]"
# Binary formats that chardet has no name for.
_OTHER_FORMATS = {
    rb"x[\x01^\x9c\xda]": "zlib data, such as a compressed joblib file",
    rb"\x93NUMPY": "a NumPy array",
    rb"PAR1|ARROW1|PK\x03\x04": "a table that must be unpacked first",
}


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        with path.open("rb") as file:
            magic = file.read(10)
        self._opener = next((opener for start, opener in _OPENERS.items() if re.match(start, magic)), open)
        with self._opener(path, "rb") as file:
            head = file.read(ENCODING_SAMPLE_BYTES)
        if not encoding and re.match(_PICKLE, head):  # Its zero bytes can pass for UTF-16.
            raise _not_text("a pickle or joblib file, which is never opened, since it could run code")
        guess = None if encoding else chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_ENCODINGS)
        found = guess["encoding"] if guess else encoding
        self.encoding = "utf-8-sig" if found is None or found.lower() in ("ascii", "utf-8", "utf8") else found
        self._binary_format = None if found or not guess else _name_format(head, guess["mime_type"])

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Every kind of line end reads as a line feed."""
        try:
            with self._opener(self._path, "rt", encoding=self.encoding) as file:
                yield file
        except (UnicodeError, LookupError) as error:
            if isinstance(error, IndexError | KeyError):
                raise
            if self._binary_format:
                raise _not_text(self._binary_format) from None
            raise DataError(f"It cannot be read as text ({error}). Name its --encoding, such as cp1252.") from None

    def first_lines(self) -> list[str]:
        with self.open() as file:
            text = read_lines(file, 2**21)
        return text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]


def _not_text(binary_format: str) -> DataError:
    return DataError(
        f"It cannot be read as text: it is {binary_format}. Save the table as CSV, Parquet, Feather, xlsx or JSON "
        "Lines. Text may be compressed with gzip, bzip2 or xz."
    )


def _name_format(head: bytes, mime_type: str | None) -> str | None:
    known = (name for start, name in _OTHER_FORMATS.items() if re.match(start, head))
    return next(known, {"text/plain": None, "application/octet-stream": "binary data"}.get(mime_type or "", mime_type))


def read_lines(file: IO[str], size: int = CHUNK_CHARACTERS) -> str:
    """About `size` characters of whole lines."""
    text, rest = file.read(size), file.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise DataError(f"A line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
    return text + rest
