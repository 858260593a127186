"""JSON Lines: one object on each line."""

import io
import json
import re
from collections.abc import Collection, Iterator
from typing import NoReturn

import polars as pl

from marginserve.core.features.kind import json_type
from marginserve.data.readers.file_table import Chunk, FileTable, numbered_chunks
from marginserve.data.readers.table import Table
from marginserve.data.readers.text import TextFile, read_lines
from marginserve.errors import DataError, shorten

_PYTHON_NAN = re.compile(r'(?<!\\)": ?NaN(?=[,}])')  # Not JSON, but what Python's json module writes for a gap.


def open_json_lines(file: TextFile) -> Table:
    # A key may first appear on any line, so the names take a pass of their own.
    types: dict[str, set[pl.DataType]] = {}
    for frame in _frames(file):
        for name, dtype in frame.schema.items():
            types.setdefault(name, set()).add(dtype)
    if any(pl.Boolean() in found and any(dtype.is_numeric() for dtype in found) for found in types.values()):
        _refuse(file, "a key holds both booleans and numbers")  # Joining the chunks would make true a 1.

    def chunks(_: Collection[int]) -> Iterator[Chunk]:
        return numbered_chunks(
            frame.with_columns(pl.Series(name, [None] * len(frame)) for name in types if name not in frame)[list(types)]
            for frame in _frames(file)
        )

    return FileTable(names=list(types), chunks=chunks)


def _frames(file: TextFile) -> Iterator[pl.DataFrame]:
    with file.open() as stream:
        while text := read_lines(stream):
            try:
                if text.strip():
                    content = _PYTHON_NAN.sub('": null', text).encode()
                    yield pl.read_ndjson(io.BytesIO(content), infer_schema_length=None)
            except pl.exceptions.PolarsError as error:
                _refuse(file, str(error).partition("\n")[0][:200])


def _refuse(file: TextFile, reason: str) -> NoReturn:
    """Polars says neither where nor what, so the json module goes through the lines."""
    first_seen: dict[str, tuple[str, int]] = {}
    with file.open() as stream:
        for line, text in enumerate(stream, 1):
            for name, value in (_parse_line(text, line) if text.strip() else {}).items():
                if value is not None and not isinstance(value, str):  # Anything can be read as text.
                    kind, where = first_seen.setdefault(name, (json_type(value), line))
                    if kind != json_type(value):
                        raise DataError(
                            f"Line {line} has {json_type(value)} for {shorten(name)}, where line {where} has {kind}. "
                            "Write them alike."
                        )
    raise DataError(f"It is not JSON Lines, with one object on each line: {reason}.")


def _parse_line(text: str, line: int) -> dict[str, object]:
    def constant(name: str) -> None:
        if name != "NaN":
            raise DataError(f"Line {line} has {name}, which is not a finite number. Write null for a gap.")

    try:
        found = json.loads(text, parse_constant=constant)
        if isinstance(found, dict):
            return found
        cause = f"is {json_type(found)}"
    except (json.JSONDecodeError, RecursionError) as error:
        cause = f"is not JSON ({getattr(error, 'msg', 'it nests too deep')})"
    raise DataError(f"It is not JSON Lines, with one object on each line: line {line} {cause}.")
