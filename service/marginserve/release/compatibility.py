"""What a new model would break for the callers of the live one."""

from marginserve.core.features.features import Features
from marginserve.core.model import Model
from marginserve.errors import listing, shorten


def breaking_changes(live: Model, new: Model) -> list[str]:
    reasons = _changed_classes(live, new) + _changed_features(live.features, new.features)
    if live.features.id_column not in (None, new.features.id_column):
        reasons.append(f"replies would no longer return {shorten(live.features.id_column)} as the id (--id names it)")
    return _as_sentences(reasons)


def canary_objections(live: Model, candidate: Model) -> list[str]:
    """A caller may get either, so the candidate must take and give all that the live one does."""
    if reasons := breaking_changes(live, candidate):
        return reasons
    fields, columns = candidate.sample_prediction.table(), {*candidate.features.names, *candidate.features.ignored}
    if lost := [name for name in live.sample_prediction.table() if name not in fields]:
        reasons.append(f"its answers lack {listing(lost)}")
    if refused := [name for name in live.features.ignored if name not in columns]:
        reasons.append(f"it refuses rows that have {listing(refused)}, which callers may send along")
    return _as_sentences(reasons)


def _as_sentences(reasons: list[str]) -> list[str]:
    return [f"It would break current callers: {reason}." for reason in reasons]


def _changed_classes(live: Model, new: Model) -> list[str]:
    was, now = ({repr(label): label for label in model.classes} for model in (live, new))  # 1 is not True.
    gained, lost = [now[key] for key in now if key not in was], [was[key] for key in was if key not in now]
    if changes := [f"{verb} {listing(labels)}" for verb, labels in (("gain", gained), ("lose", lost)) if labels]:
        return [f"the classes would {' and '.join(changes)}"]
    if live.classes != new.classes:
        return [f"the positive class was {shorten(live.classes[0])}, so every score would change its sign"]
    return []


def _changed_features(live: Features, new: Features) -> list[str]:
    if live.sparse and new.sparse:
        if live.sparse.first_index == new.sparse.first_index and live.count <= new.count:
            return []
        was, now = (f"{each.first_index} to {each.last_index}" for each in (live.sparse, new.sparse))
        return [f"the indices ran from {was} and would run from {now}"]
    if live.sparse or new.sparse:
        return ["one model takes sparse rows and the other named features"]
    reasons = []
    if added := [name for name in new.names if name not in live.names]:
        reasons.append(f"it needs the new features {listing(added)}")
    if dropped := [name for name in live.names if name not in new.names]:
        reasons.append(f"it drops the features {listing(dropped)}")
    if reasons or live.names != new.names:
        return reasons or ["the features are in another order (--features sets it)"]
    for name, (was_kind, was_at), (kind, at) in zip(live.names, live, new, strict=True):
        if was_kind.key != kind.key:
            reasons.append(f"{shorten(name)} was a {was_kind.key} and would be a {kind.key}")
        elif was_kind.nullable[was_at] and not kind.nullable[at]:
            reasons.append(f"{shorten(name)} could be null and no longer could (--nullable allows it)")
    return reasons
