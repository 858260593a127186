"""Lines of delimited text, split into cells. The csv module defines what a file means."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from marginserve.core.raw.number_text import is_number
from marginserve.errors import DataError

csv.field_size_limit(2**24)

_QUOTED = r'"((?:[^"\t\n]|"")*+)"'
_QUOTED_CELL = re.compile(_QUOTED)
_BARE_QUOTE = re.compile(rf'(?:^|\t)(?=")(?!{_QUOTED}(?:\t|$))', re.MULTILINE)

# Whole cells, in quotes or not. The text may end inside the last.
_COLUMN = re.compile(r'(?P<whole>(?:(?:"(?:[^"]|"")*+"|[^"\n]*+)(?:\n|\Z))*+)(?:"(?:[^"]|"")*+)?')


class Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


def quoted_records(lines: Iterable[str], separator: str, first_line: int) -> Iterator[Record]:
    padding = " \n" if separator == " " else "\n"
    reader = csv.reader((line.strip(padding) + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    start = first_line
    try:
        for cells in reader:
            yield Record(start, first_line + reader.line_num - 1, cells)
            start = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(f"Line {start} cannot be read ({error}). Is a quote left open?") from None


def find_swallowed_rows(spanning: Iterable[Record], rows: Sequence[Sequence[str]], separator: str) -> Record | None:
    """The first of these records whose lines each look like one of `rows`, as those between two stray quotes do.

    A text of several lines may have as many separators. But it has no label, say, in the same place on each.
    """
    known = [{cell.strip() for cell in column} - {""} for column in zip(*rows, strict=True)]
    for record in spanning:
        lines = [line.split(separator) for line in separator.join(record.cells).split("\n") if line]
        if len(lines) > 1 and all(len(cells) >= len(known) for cells in lines):
            for values, cells in zip(known, zip(*lines, strict=False), strict=False):
                if all(cell.strip() in values for cell in cells) or all(map(is_number, cells)):
                    return record
    return None


def has_bare_quotes(text: str, separator: str) -> bool:
    """Tab files are often written with no quoting at all, so a cell may open a quote that it never closes."""
    return separator == "\t" and '"' in text and bool(_BARE_QUOTE.search(text))


def is_quoted_column(text: str) -> bool:
    """Of a lone column, which has no separators to show that a cell spans lines: does every quote belong to a cell?"""
    return bool((found := _COLUMN.fullmatch(text)) and '"' in found["whole"])


def line_records(lines: Sequence[str], first_line: int) -> list[Record]:
    """Each line is one record, and each tab parts two cells. Only quotes round a whole cell are taken off."""
    return [Record(at, at, [_unquoted(cell) for cell in line.split("\t")]) for at, line in enumerate(lines, first_line)]


def _unquoted(cell: str) -> str:
    return found[1].replace('""', '"') if (found := _QUOTED_CELL.fullmatch(cell)) else cell
