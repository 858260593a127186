"""Whether a version may answer some of the live one's callers."""

from marginserve.core.model import Model
from marginserve.errors import listing
from marginserve.release.compatibility import breaking_changes


def canary_objections(live: Model, candidate: Model) -> list[str]:
    """A caller cannot tell which of the two it will get, so the candidate must give all that the live one does."""
    if reasons := breaking_changes(live, candidate):
        return reasons
    fields = candidate.sample_prediction.table()
    lost = [name for name in live.sample_prediction.table() if name not in fields]
    return [f"It would break current callers: its answers lack {listing(lost)}."] if lost else []
