"""Whether the new rows look like a broken export, beside the profile that the live version kept of its own.

Drift moves a column within sight of where it was. These signs are of a change of unit, of coding or of source.
"""

from typing import Any, NamedTuple

import numpy as np

from marginserve.core.binning import ODD_BIN
from marginserve.core.features.kind import Kind
from marginserve.core.features.numbers import Numbers
from marginserve.core.features.text import Texts
from marginserve.core.matrix import Floats, Ints, dense
from marginserve.data.readers.batch import sound_rows
from marginserve.errors import shorten
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.incumbent import Incumbent

FAR_FEWER = 3  # Times.
LEAST_ROWS = 30
MAX_NAMED = 5
NARROWER = 5  # Times.
BY_LUCK = 1e-6  # A table has many columns, and each is tried.


class Column(NamedTuple):
    values: Floats  # Of the new rows, without the gaps. For a category or a text, their hashes.
    usual: dict[str, Any]  # What the live version tells callers of it.
    categories: int  # That the live version knows.
    counts: tuple[Ints, Ints] | None  # The live version's rows and the new ones, by bin. None if it is not watched.


def too_few_rows(new: Candidate, live: Incumbent) -> list[str]:
    rows, before = len(new.trained.train), live.manifest.data.train_rows if live.manifest else 0
    if FAR_FEWER * rows >= before:
        return []
    return [f"It has far fewer rows to train on: {rows:,} against the live {before:,}. Check that the data is whole."]


def changed_columns(new: Candidate, live: Incumbent) -> list[str]:
    features, profile = live.stored.model.features, live.stored.profile
    if features.sparse:
        return []
    rows, faults = new.trained.raw_sample.read(features.with_nullable(features.names))
    rows = rows[sound_rows(len(rows), faults)]
    if len(rows) < LEAST_ROWS:
        return []
    both_counts = zip(profile.counts, profile.count_features(features, rows), strict=False)
    counts, usual = dict(zip(profile.watched_names(features), both_counts, strict=True)), profile.usual(features)
    changes = {}
    for kind, part in zip(features.kinds, rows.parts, strict=True):
        values, gaps = dense(kind.hashable_values(part)), kind.gaps(part)
        for at, name in enumerate(kind.names):
            categories = len(kind.describe(at).get("categories", ()))
            column = Column(values[~gaps[:, at], at], usual[name], categories, counts.get(name))
            if change := _change(column, kind):
                changes[name] = change
    reasons = [
        f"{shorten(name)} {change}. Check how it was exported." for name, change in list(changes.items())[:MAX_NAMED]
    ]
    return reasons + [f"{len(changes) - MAX_NAMED:,} more columns have changed too."] * (len(changes) > MAX_NAMED)


def _change(column: Column, kind: Kind) -> str | None:
    """The most telling sign."""
    of_kind = _of_numbers(column) if isinstance(kind, Numbers) else _of_others(column, isinstance(kind, Texts))
    return _emptied(column) or of_kind or _piled_up(column)


def _emptied(column: Column) -> str | None:
    if column.counts is None:
        return None
    before, now = (counts[ODD_BIN] / counts.sum() for counts in column.counts)
    # Where many categories had a row or two, new ones are to be expected at up to that rate.
    expected = before + column.categories / column.counts[0].sum()
    is_wholly_lost = now == 1 and expected < 0.8
    if now - expected < 0.5 and not is_wholly_lost:
        return None
    return f"is a gap or a value never seen in {now:.0%} of the rows, against the live {before:.0%}"


def _of_numbers(column: Column) -> str | None:
    values, typical, (low, high) = column.values, column.usual["typical"], column.usual["range"]
    if len(values) < LEAST_ROWS:
        return None
    before = f"ran from {low:.4g} to {high:.4g} in the live version's rows"
    if _has_gone_constant(column) or (not np.ptp(values) and values[0] != typical):
        return f"has gone constant: it is always {values[0]:.4g}, and {before}"
    new_low, middle, new_high = np.quantile(values, [0.01, 0.5, 0.99])
    unusual = np.count_nonzero(values != middle)  # Most of a column may be zeros, which no change of unit moves.
    width = high - low
    far = np.count_nonzero((values < low - width) | (values > high + width))
    # The range left out 2% of the live rows. It has no width for a flag that was seldom set, and may now be set more.
    share_allowed = 0.04 if width else 0.5
    has_left = far > max(unusual / 4, 10 + share_allowed * len(values))
    has_shrunk = (NARROWER * (new_high - new_low) < width and _moved_share(column) > 0.4) or (
        NARROWER * np.ptp(values) < width and unusual >= LEAST_ROWS and len(values) >= 500
    )
    if not (has_left or has_shrunk):
        return None
    return f"has changed beyond recognition: it runs from {new_low:.4g} to {new_high:.4g}, and {before}"


def _of_others(column: Column, is_text: bool) -> str | None:
    if column.counts is None or len(column.values) < LEAST_ROWS:
        return None
    if _has_gone_constant(column):
        before, now = column.counts
        share = before[now[:ODD_BIN].argmax()] / before.sum()
        return f"has gone constant: every row has one value, against at most {share:.0%} of the live version's"
    # How familiar a text's words are moves less with the seasons than the shares of categories do.
    if (moved := _moved_share(column)) > (0.5 if is_text else 0.7):
        return f"has changed beyond recognition: {moved:.0%} of the rows would have to change to match the live ones"
    return None


def _piled_up(column: Column) -> str | None:
    """As when a default is written for most of the rows. A common value that merely moves, as a fee may, is drift."""
    if column.counts is None or _moved_share(column) < 0.5:
        return None
    before = column.counts[0][:ODD_BIN]
    share = np.unique(column.values, return_counts=True)[1].max() / len(column.values)
    if share - (most := before.max() / before.sum()) < 0.5:
        return None
    return f"has gone nearly constant: {share:.0%} of its values are one, against at most {most:.0%} of the live ones"


def _has_gone_constant(column: Column) -> bool:
    """A column that seldom varied may have one value by luck."""
    if column.counts is None or np.ptp(column.values):
        return False
    before, now = (counts[:ODD_BIN] for counts in column.counts)
    exceptions = before.sum() - before[now.argmax()]
    # The chance that all the exceptions would fall among the live rows, if both sets of rows were alike.
    return bool((before.sum() / max(1, before.sum() + now.sum())) ** exceptions < BY_LUCK)


def _moved_share(column: Column) -> float:
    """The share of the values that would have to change bins to be spread as the live version's were."""
    if column.counts is None:
        return 0.0
    before, now = (counts[:ODD_BIN] for counts in column.counts)
    if min(before.sum(), now.sum()) < LEAST_ROWS:
        return 0.0
    return float(np.abs(before / before.sum() - now / now.sum()).sum() / 2)
