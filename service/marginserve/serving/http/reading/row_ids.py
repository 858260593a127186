"""The ids of a request's rows."""

from collections.abc import Callable
from typing import Any

from marginserve.serving.http.refusals import InvalidRows, key_path
from marginserve.serving.models.served import RowId

MAX_ID_LENGTH = 256


def read_ids(rows: Any, column: str, locate: Callable[[int], str]) -> list[RowId]:
    """A row given by position has none."""
    if type(rows) is not list:
        return [None] * len(rows)
    ids = [row.get(column) if type(row) is dict else None for row in rows]
    for at, value in enumerate(ids):
        if value is None or type(value) is int or (type(value) is str and len(value) <= MAX_ID_LENGTH):
            continue
        if type(value) is float and not abs(value) >= 2**53:  # Tensors hold floats, with NaN for a gap.
            ids[at] = None if value != value else int(value) if value.is_integer() else value
        else:
            too_large = "is too large to be exact as a number: send it as a string"
            problem = (
                too_large
                if type(value) is float
                else f"must be a number, or a string of up to {MAX_ID_LENGTH} characters"
            )
            raise InvalidRows([(key_path(locate(at), column), problem)])
    return ids
