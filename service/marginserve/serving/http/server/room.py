"""The memory that a worker's waiting requests and unsent replies may take."""

from marginserve.serving.http.steps import SMALL_BYTES
from marginserve.serving.settings import Settings

SMALL_RESERVE = 2**25  # Kept for requests that are small, when large ones have taken the rest.


class Room:
    def __init__(self, settings: Settings) -> None:
        self.requests = self.replies = 0  # The bytes that each hold now.
        self._limit = max(8 * settings.max_body_bytes, 2**26)
        self._reply_limit = max(int(1.25 * settings.max_reply_bytes), 2**25)  # One slow reader never fills it.

    def fits(self, size: int, more: int = 0) -> bool:
        """May a request that holds `size` bytes stay, and take so many more?"""
        return self.requests + more <= self._limit + SMALL_RESERVE * (size + more <= SMALL_BYTES)

    def is_full_of_replies(self, times: float = 1) -> bool:
        return self.replies > times * self._reply_limit
