"""All of the gate's checks, with the likeliest cause first."""

from marginserve.release.compatibility import breaking_changes
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.columns import changed_columns, too_few_rows
from marginserve.release.gate.floors import missed_floors
from marginserve.release.gate.incumbent import Incumbent
from marginserve.release.gate.labels import broken_labels
from marginserve.release.gate.leaks import new_leaks
from marginserve.release.gate.quality import clearly_worse, lost_skill
from marginserve.store.versions import Store, Stored


def objections(new: Candidate, stored: Stored | None, store: Store) -> list[str]:
    if stored is None:
        return missed_floors(new, None)
    if breaks := breaking_changes(stored.model, new.trained.model):
        return breaks + missed_floors(new, None)  # The two cannot be compared.
    live = Incumbent(stored, store, new.trained)
    return _broken_data(new, live) + (clearly_worse(new, live) or lost_skill(new, live)) + missed_floors(new, live)


def _broken_data(new: Candidate, live: Incumbent) -> list[str]:
    if live.has_same_rows:
        return []
    columns = changed_columns(new, live) + new_leaks(new, live)
    # A broken column alone makes the live model miss the labels.
    return too_few_rows(new, live) + (columns or broken_labels(new, live))
