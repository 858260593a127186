"""Which rows a canary answers."""

import random
from hashlib import blake2b

from marginserve.core.raw.spelling import spell
from marginserve.serving.models.served import RowId, Served


def canary_rows(canary: Served, share: float, ids: list[RowId] | None, count: int) -> list[bool]:
    """For each row, whether it is the canary's. Rows with no id go together, by one draw for the request.

    An id's lot depends on nothing else but the model's name and the canary's number. So every replica agrees, a larger
    share keeps the ids that a smaller one had, and the next canary meets other ids.
    """
    drawn = random.random() < share
    if ids is None:
        return [drawn] * count
    salt, limit = f"{canary.name}/{canary.version}/", share * 2**64
    return [_lot(salt + text) < limit if text else drawn for text in map(spell, ids)]


def _lot(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())
