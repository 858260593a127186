"""Where the table is in a grid of text: what is a title, what is the header, where the data begins.

A row is passed over only on evidence that it is not data, and then a note says so. Gaps are evidence of nothing.
"""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from marginserve.core.raw.number_text import is_number
from marginserve.core.raw.spelling import fold
from marginserve.data.readers.table import Hints, numbered_name
from marginserve.errors import DataError, listing, shorten

MAX_TITLE_ROWS = 50

Record: TypeAlias = Sequence[str]


class Layout(NamedTuple):
    names: list[str]
    has_header: bool
    first_row: int  # Of the data, as a position in the sample.
    ends_blank: bool
    notes: list[str]


def usual_width(records: Sequence[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many records have it."""
    counts = Counter(len(record) for record in records)
    return max(counts.items(), key=lambda item: (item[1] * min(item[0], 3), item[0]))


def find_layout(records: Sequence[Record], places: Sequence[str], header: bool | None, hints: Hints) -> Layout:
    """`records` are the first that are not blank, and `places` say where each is, such as "line 3"."""
    sample = _Sample(records, hints)
    titles = next((at for at, record in enumerate(sample.top) if not sample.is_title(record, header is False)), 0)
    row = None if header is False else sample.find_header()
    if row is None and (header or (header is None and _is_numeric_header(records[titles:], sample.columns))):
        row = titles
    above = titles if row is None else row
    notes = []
    if above:
        span = places[0] if above == 1 else f"{places[0]} to {places[above - 1]}"
        notes.append(f"Skipped {span} above the table, starting {shorten(' '.join(records[0]).strip(), 40)}.")
    if row is None:
        ends_blank = sample.width > 1 and not any(record[-1].strip() for record in records[above:])
        return Layout([numbered_name(at) for at in range(sample.width)], False, above, ends_blank, notes)
    first_row = row + 1
    if first_row + 1 < len(records) and sample.is_units(records[first_row]):
        notes.append(
            f"Skipped {places[first_row]}, which gives units: {listing(sample.present(records[first_row]), 4)}."
        )
        first_row += 1
    return Layout(sample.names(records[row]), True, first_row, False, notes)


class _Column:
    def __init__(self, lower: Sequence[str], upper: Sequence[str]) -> None:
        """The cells that are not gaps: in the rows that are surely data, and in those above them."""
        numbers = sum(map(is_number, lower[:30]))
        self.is_used = bool(lower)
        self.is_numeric = 0 < len(lower[:30]) <= 2 * numbers
        self.repeats = self.is_used and 2 * len(set(lower)) <= len(lower)
        self.known = {*lower, *(cell for cell, count in Counter(upper).items() if count > 1)}


class _Votes(NamedTuple):
    """Of a record's cells: those that fit their column, and those that do not."""

    fit: int
    odd: int


class _Sample:
    def __init__(self, records: Sequence[Record], hints: Hints) -> None:
        self._hints, self._wanted = hints, {fold(name) for name in hints.names if not name.isdigit()}
        self.width, self.top = usual_width(records)[0], records[: MAX_TITLE_ROWS + 1]
        start = min(len(records) // 2, MAX_TITLE_ROWS)
        lower = [record for record in records[start:] if len(record) == self.width][: max(30, 20_000 // self.width)]
        upper = [record for record in records[:start] if len(record) == self.width]
        self.columns = [
            _Column(*(self.present([record[at] for record in part]) for part in (lower, upper)))
            for at in range(self.width)
        ]
        self._usual_fill = statistics.median([len(self.present(record)) for record in lower[:100]] or [self.width])

    def present(self, cells: Sequence[str]) -> list[str]:
        return [text for cell in cells if (text := cell.strip()).lower() not in self._hints.gap_words]

    def find_header(self) -> int | None:
        candidates, follows_data = [], False
        for at, record in enumerate(self.top):
            if self._is_named(record):
                return at
            is_data = self._is_data(record)
            if is_data and (follows_data or self._is_full(record)):  # A title can be a lone number.
                break
            if not is_data and self._could_be_header(record):
                candidates.append(at)
            follows_data = is_data
        # A title has far fewer different cells than the header.
        most = max((_variety(self.top[at]) for at in candidates), default=0)
        return next((at for at in candidates if 3 * _variety(self.top[at]) > 2 * most), None)

    def is_title(self, record: Record, is_strict: bool) -> bool:
        """Of a row with no header below it. If `is_strict`, one with the table's width never is."""
        cells = self.present(record)
        if len(record) != self.width:
            return bool(cells) and not is_number(cells[0]) and 2 * len(cells) <= max(self.width, 2)
        numbers = self._number_votes(record)
        return not is_strict and numbers.odd > 0 and not numbers.fit and not self._is_full(record)

    def is_units(self, record: Record) -> bool:
        """Words where the numbers should be, and nothing that data has."""
        if len(record) != self.width or self.width == 1:
            return False
        numbers = self._number_votes(record)
        is_lone = sum(column.is_numeric for column in self.columns) == len(self.present(record)) == numbers.odd == 1
        return (numbers.odd > 1 or is_lone) and not numbers.fit and not self._word_votes(record).fit

    def names(self, record: Record) -> list[str]:
        names = [cell.strip() for cell in record]
        if len(names) < self.width:  # R leaves out the name of its row names; others end data lines with a separator.
            names.insert(0 if self.columns[-1].is_used else self.width, "")
        if len(names) > self.width and not names[-1]:
            names.pop()
        return [name or numbered_name(at) for at, name in enumerate(names)]

    def _is_named(self, record: Record) -> bool:
        if [cell.strip() for cell in record] in self._hints.headers:
            return True
        found = self._wanted & {fold(cell) for cell in record}
        return (
            self._fits_width(record) and 2 * len(found) > len(self._wanted) and 2 * _variety(record) > self._usual_fill
        )

    def _could_be_header(self, record: Record) -> bool:
        if not self._fits_width(record) or 2 * _variety(record) <= self._usual_fill:
            return False
        can_tell = len(record) == self.width and any(each.is_numeric or each.repeats for each in self.columns)
        return not can_tell or self._votes(record).odd > 0 or _variety(record) == self.width

    def _is_data(self, record: Record) -> bool:
        return len(record) == self.width and (votes := self._votes(record)).fit > votes.odd

    def _is_full(self, record: Record) -> bool:
        return 2 * len(self.present(record)) > self._usual_fill

    def _fits_width(self, record: Record) -> bool:
        return abs(len(record) - self.width) <= 1

    def _votes(self, record: Record) -> _Votes:
        """Numbers are the better evidence, so words count only where they say nothing, or are even."""
        numbers, words = self._number_votes(record), self._word_votes(record)
        return numbers if numbers.fit != numbers.odd else _Votes(numbers.fit + words.fit, numbers.odd + words.odd)

    def _number_votes(self, record: Record) -> _Votes:
        cells = self.present([cell for cell, column in zip(record, self.columns, strict=True) if column.is_numeric])
        fit = sum(map(is_number, cells))
        return _Votes(fit, len(cells) - fit)

    def _word_votes(self, record: Record) -> _Votes:
        pairs = [pair for pair in zip(record, self.columns, strict=True) if pair[1].repeats and not pair[1].is_numeric]
        fits = [cell.strip() in column.known for cell, column in pairs if self.present([cell])]
        return _Votes(sum(fits), len(fits) - sum(fits))


def _variety(record: Record) -> int:
    """The different cells. A header may leave its first one empty, above the rows' own names."""
    cells = [cell.strip() for cell in record]
    return len(set(cells)) if all(cells[1:]) else len(set(cells) - {""})


def _is_numeric_header(records: Sequence[Record], columns: list[_Column]) -> bool:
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
