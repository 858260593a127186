"""Numbers as people write them: with either decimal mark, grouped thousands, money, per cent, or as a debt."""

import math
import re
import unicodedata
from functools import lru_cache

_GROUP_MARKS = {".": ", '’", ",": ". '’"}
_TO_PLAIN = {mark: str.maketrans(mark, ".", groups) for mark, groups in _GROUP_MARKS.items()}
_FORMS = {
    mark: re.compile(
        rf"""
        ([-+]?) (?:[$€£¥]\ ?)? ([-+]?)  # A sign, on either side of a currency.
        (\()? [$€£¥]?  # The bracket of a debt.
        (
            (?: [0-9]* | [1-9][0-9]{{0,2}} (?:[{groups}][0-9]{{3}})+ )  # The whole part, plain or in thousands.
            (?:[{mark}][0-9]*)? (?:[eE][-+]?[0-9]+)?
        )
        (?:\ ?([$€£¥%]))?  # The unit.
        (?(3)\)|(-?))  # The closing bracket if one was opened, or else a minus behind.
        """,
        re.VERBOSE,
    )
    for mark, groups in _GROUP_MARKS.items()
}


def parse_number(text: str, decimal: str = ".") -> float:
    """The finite value, or NaN. Accounts write a negative number as (12.50) or 12.50-."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if not (parts := _FORMS[decimal].fullmatch(text.strip(" \0"))):
        return math.nan
    before_unit, after_unit, bracket, digits, unit, behind = parts.groups("")
    sign = before_unit + after_unit + bracket + behind
    try:
        value = float(digits.translate(_TO_PLAIN[decimal])) / (100 if unit == "%" else 1)
    except ValueError:  # No digits.
        return math.nan
    if len(sign) > 1 or value == math.inf:
        return math.nan
    return value if sign in ("", "+") else -value


@lru_cache(maxsize=64)
def gap_numbers(gap_words: frozenset[str]) -> list[float]:
    """A gap word such as -999 is a gap however the number is spelled or typed."""
    return [number for word in gap_words if not math.isnan(number := parse_number(word))]


@lru_cache(maxsize=4096)
def is_number(text: str) -> bool:
    """By either decimal mark."""
    return not (math.isnan(parse_number(text)) and math.isnan(parse_number(text, ",")))
