"""Tell the format of a file from its contents, and open it. Each reader is imported only when it is needed."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from marginserve.data.files import Data
from marginserve.data.readers.frames import FrameTable
from marginserve.data.readers.table import Hints, Table
from marginserve.errors import DataError
from marginserve.options import Reading

if TYPE_CHECKING:
    from marginserve.data.readers.libsvm import LibsvmFile


def open_data(data: Data, reading: Reading, hints: Hints) -> "Table | LibsvmFile":
    if not isinstance(data, Path):
        return FrameTable.of(data, reading.decimal)
    with data.open("rb") as binary:
        magic = binary.read(6)
    if magic.startswith((b"PAR1", b"ARROW1")):
        from marginserve.data.readers import arrow

        return arrow.open_parquet(data) if magic.startswith(b"PAR1") else arrow.open_feather(data)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from marginserve.data.readers.workbook import open_workbook

        return open_workbook(data, reading, hints)
    return _open_text(data, reading, hints)


def _open_text(path: Path, reading: Reading, hints: Hints) -> "Table | LibsvmFile":
    from marginserve.data.readers import delimited, json_lines, libsvm, text

    file = text.TextFile(path, reading.encoding)
    lines = file.first_lines()
    start = "".join(lines[:50]).lstrip()
    if not start:
        raise DataError("It is empty.")
    if start.startswith("[") and start[1:].lstrip().startswith("{"):
        raise DataError("It is one JSON array. Save it as JSON Lines, with one object on each line.")
    top = [line.strip() for line in lines[:50] if line.strip()]
    if start.startswith("{") or 2 * sum(line.startswith('{"') and line.endswith("}") for line in top) > len(top):
        return json_lines.open_json_lines(file)
    if re.match(r"\s*@relation\s", next((line for line in lines if line.strip()[:1] not in "%"), ""), re.IGNORECASE):
        raise DataError(
            "It is ARFF, Weka's format. Save it as CSV: keep the lines after @data, and put the attributes' names "
            "above them."
        )
    if libsvm.looks_like_libsvm(lines):
        return libsvm.LibsvmFile(file)
    table = delimited.open_delimited(file, lines, reading, hints)
    if not file.encoding.lower().startswith("utf"):
        table.notes.append(f"Read as {file.encoding}. If letters look wrong, name its --encoding.")
    return table
