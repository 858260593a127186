"""Whether a version may answer some of the live one's callers."""

from marginserve.core.model import Model
from marginserve.errors import listing
from marginserve.release.compatibility import breaking_changes


def canary_objections(live: Model, candidate: Model) -> list[str]:
    """A caller may get either, so the candidate must take and give all that the live one does."""
    if reasons := breaking_changes(live, candidate):
        return reasons
    fields, columns = candidate.sample_prediction.table(), {*candidate.features.names, *candidate.features.ignored}
    if lost := [name for name in live.sample_prediction.table() if name not in fields]:
        reasons.append(f"its answers lack {listing(lost)}")
    if refused := [name for name in live.features.ignored if name not in columns]:
        reasons.append(f"it refuses rows that have {listing(refused)}, which callers may send along")
    return [f"It would break current callers: {reason}." for reason in reasons]
