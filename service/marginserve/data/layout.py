"""Where the table is in a grid of text: what is a title, what is the header, where the data begins."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from marginserve.core.schema import GAP_WORDS, fold
from marginserve.data.table import numbered_name
from marginserve.errors import DataError, listing

# Loose on purpose: any convention for decimals and thousands will do to tell a value from a name.
_NUMBER = re.compile(r"[-+−$€£ ]*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[%$€£ ]*", re.IGNORECASE)
MAX_TITLE_ROWS = 50


class Layout(NamedTuple):
    names: list[str]
    has_header: bool
    first_row: int  # Of the data, as a position in the sample.
    notes: list[str]


def usual_width(records: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many records have it."""
    counts = Counter(len(record) for record in records)
    return max(counts.items(), key=lambda item: (item[1] * min(item[0], 3), item[0]))


def find_layout(sample: Sequence[Sequence[str]], header: bool | None, expected: Collection[str]) -> Layout:
    """`sample` is the first records that are not blank. `expected` are names that a header would have."""
    width = usual_width(sample)[0]
    body = [record for record in sample[min(len(sample) // 2, MAX_TITLE_ROWS) :] if len(record) == width]
    columns = [_Column(cells) for cells in zip(*body[: max(30, 20_000 // width)], strict=True)]
    used = sum(column.is_used for column in columns)
    wanted = {fold(name) for name in expected if not name.isdigit()}

    def is_named(record: Sequence[str]) -> bool:
        return 2 * len(wanted & {fold(cell) for cell in record}) > len(wanted) > 0

    top = sample[: MAX_TITLE_ROWS + 1]
    data_rows = (at for at, record in enumerate(top) if _is_data(record, columns) and not is_named(record))
    first = next(data_rows, len(top))
    fitting = [at for at, record in enumerate(top) if width - 1 <= len(record) <= width + 1]
    # Of the rows above the data, the header has the most different cells: titles and units have few.
    candidates = [at for at in fitting if at < first and 2 * _variety(top[at]) > used]
    row = max(candidates, key=lambda at: (is_named(top[at]), _variety(top[at])), default=None)
    if row is not None and header is False:
        row, first = None, candidates[0]
    elif row is None:
        first = next((at for at in fitting if at >= first or header), 0)
        if header or (header is None and _is_numeric_header(sample[first:], columns)):
            row = first
    skipped = first if row is None else row
    notes = [f"Skipped {skipped} row{'s' * (skipped > 1)} above the table."] if skipped else []
    if row is None:
        if width > 1 and not any(record[-1].strip() for record in sample[first:]):  # A separator ends each line.
            width -= 1
        return Layout([numbered_name(at) for at in range(width)], False, first, notes)
    names = [cell.strip() for cell in top[row]]
    if len(names) < width:  # R leaves out the name of its row names; others end data lines with a separator.
        names.insert(0 if columns and columns[-1].is_used else width, "")
    if len(names) > width and not names[-1]:
        names.pop()
    return Layout([name or numbered_name(at) for at, name in enumerate(names)], True, row + 1, notes)


class _Column:
    def __init__(self, cells: Sequence[str]) -> None:
        values = [cell.strip() for cell in cells if cell.strip().lower() not in GAP_WORDS]
        self.is_used = bool(values)
        self.is_numeric = 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values[:30]) > len(values[:30])
        self.values = set(values)
        self.repeats = 2 * len(self.values) <= len(values)


def _variety(record: Sequence[str]) -> int:
    return len({cell.strip() for cell in record} - {""})


def _is_data(record: Sequence[str], columns: list[_Column]) -> bool:
    if len(record) != len(columns):
        return False
    cells = [(cell.strip(), column) for cell, column in zip(record, columns, strict=True)]
    present = [(cell, column) for cell, column in cells if cell.lower() not in GAP_WORDS]
    like_data = [bool(_NUMBER.fullmatch(cell)) for cell, column in present if column.is_numeric]
    if not any(column.is_numeric for column in columns):
        like_data = [cell in column.values for cell, column in present if column.repeats]
    is_full = 2 * len(present) > sum(column.is_used for column in columns)
    return is_full and 2 * sum(like_data) > len(like_data)


def _is_numeric_header(records: Sequence[Sequence[str]], columns: list[_Column]) -> bool:
    """Names can be numbers: pandas writes 0, 1, 2, and people write years."""
    first = [cell.strip() for cell in records[0]]
    if len(first) != len(columns) or _variety(first) < len(first) - 1 or len(records) < 20:
        return False
    counted = [int(cell) for cell in first if cell.isascii() and cell.isdigit() and len(cell) < 9]
    counts_up = len(counted) > 1 and counted == list(range(counted[0], counted[0] + len(counted)))
    below = [{cell.strip() for cell in cells} for cells in zip(*records[1:], strict=False)]
    is_new = [cell not in others for cell, others in zip(first, below, strict=False)]
    if counts_up and len(counted) >= len(first) - 2 and 2 * sum(is_new) > len(first):
        return True
    words = [at for at, others in enumerate(below) if not columns[at].is_numeric and 10 * len(others) <= len(records)]
    if words and all(is_new[at] and first[at] for at in words):
        raise DataError(f"Its first row ({listing(first, 6)}) could be names or data. Pass --header or --no-header.")
    return False
