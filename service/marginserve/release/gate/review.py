"""All of the gate's checks, with the likeliest cause first."""

from marginserve.errors import listing
from marginserve.release.compatibility import breaking_changes
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.columns import changed_columns
from marginserve.release.gate.floors import missed_floors
from marginserve.release.gate.incumbent import Incumbent
from marginserve.release.gate.labels import broken_labels
from marginserve.release.gate.leaks import new_leaks
from marginserve.release.gate.quality import changed_threshold, clearly_worse, lost_skill
from marginserve.release.gate.rows import lost_class, too_few_rows
from marginserve.store.versions import Store, Stored


def objections(new: Candidate, stored: Stored | None, store: Store) -> list[str]:
    if stored is None:
        return missed_floors(new, None)
    if breaks := breaking_changes(stored.model, new.trained.model):
        return breaks + changed_threshold(new, stored) + missed_floors(new, None)  # The two cannot be compared.
    live = Incumbent(stored, store, new.trained)
    quality = clearly_worse(new, live) or lost_skill(new, live)
    return changed_threshold(new, stored) + _broken_data(new, live) + quality + missed_floors(new, live)


def _broken_data(new: Candidate, live: Incumbent) -> list[str]:
    if live.has_same_rows:
        return []
    changes, leaks = changed_columns(new, live), new_leaks(new, live)
    labels = broken_labels(new, live, changes.answers)
    # A broken column alone makes the live model miss the labels.
    causes = changes.reasons + leaks or labels
    # New codes for the labels look just like new codes for the columns that tell them.
    if changes.recoded and labels and not leaks:
        causes = [f"{labels[0]} If the labels are right, check the coding of {listing(changes.recoded, 5)}."]
    return too_few_rows(new, live) + (causes or lost_class(new, live, changes.answers))
