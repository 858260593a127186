"""Which rows a canary answers."""

from hashlib import blake2b

from marginserve.core.raw.spelling import spell
from marginserve.serving.models.served import RowId, Served


def canary_rows(canary: Served, share: float, ids: list[RowId] | None, count: int, is_drawn: bool) -> list[bool]:
    """For each row, whether it is the canary's. Rows with no id go together, as the request `is_drawn` or not.

    An id's lot depends on nothing else but the model's name and the canary's number. So every replica agrees, a larger
    share keeps the ids that a smaller one had, and the next canary meets other ids.
    """
    if ids is None:
        return [is_drawn] * count
    salt, limit = f"{canary.name}/{canary.version}/", share * 2**64
    return [_lot(salt + text) < limit if text else is_drawn for text in map(spell, ids)]


def _lot(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())
