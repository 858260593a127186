"""What a class is, when two spellings name the same one, and which one is positive."""

import math
import re
from collections.abc import Sequence
from typing import Any

from marginserve.core.prediction import Label
from marginserve.core.raw.spelling import fold
from marginserve.errors import DataError, listing, shorten

MAX_CLASSES = 200

# No leading zeros: "007" is a code, and must come back as it was spelled.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]*)?(e[+-]?[0-9]+)?", re.IGNORECASE)
_POSITIVE_WORDS = ("yes", "true", "positive", "pos", "y", "t", "+")
_NEGATIVE_WORDS = ("no", "false", "negative", "neg", "n", "f", "-")


def parse_classes(spellings: Sequence[str]) -> Sequence[Label | None]:
    """The class that each spelling stands for. "1", "+1" and "1.0" agree, but the versions "1.1" and "1.10" do not."""
    texts = [_unquote(text) for text in spellings]
    if all(map(_NUMBER.fullmatch, texts)):
        numbers = unify_numbers([_number(text) for text in texts])
        are_whole = not any(isinstance(number, float) for number in numbers)
        if None not in numbers and (are_whole or len(set(numbers)) == len(set(texts))):
            return numbers
    return texts


def unify_numbers(values: Sequence[Any]) -> list[Label | None]:
    """Whole numbers as integers, unless some class is a fraction. NaN is a gap."""
    numbers = [None if value is None or not math.isfinite(value) else value for value in values]
    kind = int if all(value is None or (value == int(value) and abs(value) < 2**63) for value in numbers) else float
    return [None if value is None else kind(value) for value in numbers]


def match_class(classes: Sequence[Label], wanted: object) -> int | None:
    """The position of the class that is spelled as `wanted`, or reads the same."""
    names, text = [str(label) for label in classes], str(wanted)
    if text in names:
        return names.index(text)
    alike = [at for at, name in enumerate(names) if _meaning(name) == _meaning(text)]
    return alike[0] if len(alike) == 1 else None


def find_class(classes: Sequence[Label], wanted: object, flag: str) -> int:
    found = match_class(classes, wanted)
    if found is None:
        raise DataError(f"{flag} names the class {shorten(wanted)}, but the classes are {listing(classes)}.")
    return found


def check_classes(classes: Sequence[Label], row_count: int, distinct: int | None = None) -> None:
    """`distinct` is the number of classes, if only some are given."""
    distinct = distinct or len(classes)
    if len(classes) < 2:
        found = f"every row has the class {shorten(classes[0])}" if classes else "no row has a label"
        raise DataError(f"Training needs two classes or more, but {found}. Is --label the right column?")
    is_numeric = not isinstance(classes[0], str)
    is_fractional = isinstance(classes[0], float) and len(classes) > 10
    mostly_distinct = len(classes) > max(20, row_count / 2)
    if len(classes) > MAX_CLASSES or is_fractional or mostly_distinct:
        what = "a continuous quantity" if is_numeric else "an id or free text"
        raise DataError(
            f"The label has {distinct:,} different values in {row_count:,} rows ({listing(classes, 3)}), "
            f"so it looks like {what}, not a class. Name another column with --label, or group the values "
            f"into a few classes (at most {MAX_CLASSES})."
        )


def model_order(classes: Sequence[Label], counts: Sequence[int], positive: object) -> tuple[Label, ...]:
    """Sorted, except that of two classes the positive one comes first."""
    ordered: list[Any] = sorted(classes)
    if len(ordered) > 2:
        if positive is not None:
            raise DataError(
                f"--positive needs two classes, but there are {len(ordered)}: {listing(ordered)}. "
                "Leave it out, or keep two with --classes."
            )
        return tuple(ordered)
    if positive is not None:
        first = find_class(ordered, positive, "--positive")
    elif (reads_so := _reads_as_positive(ordered)) is not None:
        first = reads_so
    else:
        first = int(_is_clearly_rarer(*(counts[classes.index(label)] for label in reversed(ordered))))
    return ordered[first], ordered[1 - first]


def _reads_as_positive(pair: list[Label]) -> int | None:
    first, second = (label if type(label) is int else _meaning(str(label)) for label in pair)
    if not isinstance(first, str) and not isinstance(second, str):
        return int(second > first)
    # Single letters count only as a pair: f against m is not false against true.
    opposites = list(zip(_POSITIVE_WORDS, _NEGATIVE_WORDS, strict=True))
    for at, one, other in ((1, second, first), (0, first, second)):
        if (one, other) in opposites or one in _POSITIVE_WORDS[:3] or other in _NEGATIVE_WORDS[:3]:
            return at
    return None


def _is_clearly_rarer(count: int, other: int) -> bool:
    return other >= 1.5 * count and other - count > 2 * math.sqrt(other + count)


def _meaning(text: str) -> str | float:
    text = _unquote(fold(text))
    return _number(text) if _NUMBER.fullmatch(text) else text


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 20 else float(text)


def _unquote(text: str) -> str:
    """Weka and MATLAB write '-1' for -1."""
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == "'" else text
