"""Dates and times as people write them, turned into numbers that sort."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.core.raw.columns import Column
from marginserve.core.raw.spelling import fold
from marginserve.errors import DataError, shorten

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?\s*(?:z\b|utc|gmt)?\s*(?:([-+])(\d\d):?(\d\d)?\b)?"
)
_PARTS = re.compile(r"q[1-4]|\d+|[a-z]{3,}")
_DAY = 86_400.0


def read_times(name: str, column: Column, gap_words: frozenset[str], day_first: bool | None) -> Floats:
    """NaN for a gap. Numbers, such as years or a count of seconds, stand for themselves."""
    values, words, _ = column.as_numbers(gap_words)
    if not words.size:
        return values
    codes, spellings = column.distinct
    readings, unread = [], ""
    for is_day_first in (False, True) if day_first is None else (day_first,):
        seconds = [np.nan if fold(text) in gap_words else _seconds(text, is_day_first) for text in spellings]
        if None in seconds:
            unread = max(unread, spellings[seconds.index(None)])
        else:
            readings.append(np.array(seconds, dtype=np.float64))
    if not readings:
        raise DataError(f"Column {shorten(name)} cannot be read as dates written in one way: it has {shorten(unread)}.")
    orders = [np.unique(each, return_inverse=True)[1] for each in readings]
    if not np.array_equal(orders[0], orders[-1]):
        example = spellings[int(np.nanargmax(np.abs(readings[0] - readings[1])))]
        raise DataError(
            f"In column {shorten(name)}, {shorten(example)} could have the day or the month first, and no date settles "
            "it. Pass --day-first or --no-day-first."
        )
    return readings[0][codes]


def _seconds(text: str, day_first: bool) -> float | None:
    """A time with no zone counts as UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    text, seconds = fold(text), 0.0
    if clock := _CLOCK.search(text):
        hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("")
        hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
        zone = int(f"{sign}1") * (3600 * int(zone_hours) + 60 * int(zone_minutes or 0)) if sign else 0
        seconds = 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0) - zone
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    try:
        return seconds + (_DAY * (_day(text, day_first) - date(1970, 1, 1)).days if text.strip() else 0)
    except (ValueError, OverflowError):
        return None


def _day(text: str, day_first: bool) -> date:
    parts = _PARTS.findall(text)
    numbers = [part for part in parts if part.isdigit()]
    named = [_MONTHS.index(part[:3]) + 1 for part in parts if part[:3] in _MONTHS]
    named += [3 * int(part[1]) - 2 for part in parts if re.fullmatch("q[1-4]", part)]
    if not numbers:
        raise ValueError(text)
    year_at = next((at for at, part in enumerate(numbers) if len(part) == 4), len(numbers) - 1)
    year, others = int(numbers.pop(year_at)), list(map(int, numbers))
    if year < 100:
        year += 2000 if year < 69 else 1900
    if day_first and year_at and not named:
        others.reverse()
    month, *day = named + others
    if len(day) > 1:
        raise ValueError(text)
    return date(year, month, day[0] if day else 1)
