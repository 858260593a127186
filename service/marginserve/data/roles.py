"""Which column is the label, which are features, and of what kind."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from marginserve.core.features.features import Encoded, Features
from marginserve.core.features.kind import Kind
from marginserve.core.features.kinds import KINDS
from marginserve.core.features.text import Texts
from marginserve.core.raw.cells import ColumnCells
from marginserve.core.raw.columns import Column
from marginserve.core.raw.spelling import GAP_WORDS, Spellings, fold, match_columns
from marginserve.data.classes import MAX_CLASSES
from marginserve.data.kind_inference import (
    CONSTANT,
    DATES,
    EMPTY,
    FREE_TEXT,
    MANY_VALUES,
    Finding,
    infer_kind,
    with_lone_text,
)
from marginserve.data.readers.batch import TableBatch
from marginserve.data.readers.table import Table, numbered_name
from marginserve.errors import DataError, Fault, OptionError, listing, shorten
from marginserve.options import Selection

NOT_LIVE = "not used by the live version"
THE_ID = "the id"

_LABEL_NAMES = ("label", "class", "target")


@dataclass(eq=False)
class Roles:
    """Filled in as the table is looked at."""

    table: Table
    selection: Selection
    live: Features | None  # What callers rely on.
    live_label: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    usable: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        table, selection = self.table, self.selection
        self._wanted, self._names = table.positions(selection.features), list(table.names)
        # A name that stands twice means both here, so that they can be left out.
        ignored = zip(selection.ignore, match_columns(table.named(selection.ignore), table.names), strict=True)
        self._ignored = {at for name, found in ignored for at in found or table.positions([name])}
        self._named_kinds: dict[int, type[Kind]] = {}
        for kind in KINDS.values():
            for at in table.positions(getattr(selection, kind.option) if kind.option else ()):
                if self._named_kinds.setdefault(at, kind) is not kind:
                    raise OptionError(f"{shorten(table.names[at])} is named as two kinds of feature.")
        self._live_places = self._find_live_columns()
        self._id_column, self._id_places = self._find_id()
        # These split or name the rows, and are features only if --features names them.
        self._splitters = dict.fromkeys(self._id_places, THE_ID)
        for name, reason in ((selection.group, "the group"), (selection.time, "the time")):
            if name:
                self._splitters[table.positions([name])[0]] = reason
        self._given_label = self._find_given_label()

    @property
    def spelled(self) -> list[int]:
        """The columns that may turn out to be the label or to need their spelling."""
        kinds = self._given_kinds.items()
        return [*self._label_candidates(), *self._splitters, *(at for at, kind in kinds if kind.needs_spelling)]

    def find_label(self, batch: TableBatch) -> int:
        *nameless, last = self._label_candidates()
        # A separator at the end of every line makes a column with no name and no values.
        label = next((at for at in nameless if any(batch.column(at).distinct.spellings)), last)
        if not self._given_label:
            label = self._beside_text(label, batch)
        if label in self._wanted:
            raise DataError(f"{shorten(self._names[label])} is the label, so it cannot be in --features too.")
        if label in self._id_places:
            raise DataError(
                f"{shorten(self._names[label])} cannot be both the id and the label. --label names another."
            )
        if not self._given_label:
            self.table.notes.append(f"Took {shorten(self._names[label])} as the label. --label names another column.")
        self._check_named_once([label])
        return label

    def read_features(
        self, batch: TableBatch, label: int, spellings: Spellings
    ) -> tuple[Features, Encoded, list[Fault]]:
        candidates, is_chosen = self._candidates(label)
        columns = dict(zip(candidates, batch.cells.columns(candidates), strict=True))
        findings = {}
        for at, column in columns.items():
            given = self._given_kinds.get(at)
            findings[at] = Finding(given) if given else infer_kind(self._names[at], at, column, spellings.gap_words)
        findings = with_lone_text(findings)
        kinds = {at: kind for at, finding in findings.items() if (kind := self._accept(at, finding, is_chosen))}
        self._check_some_are_left(is_chosen and len(kinds) < len(candidates), bool(kinds))
        self._check_named_once(list(kinds))
        features, rows, faults = read_columns(
            {self._names[at]: (kind, columns[at]) for at, kind in kinds.items()}, spellings
        )
        return self._for_callers(features, rows), rows, faults

    @cached_property
    def _given_kinds(self) -> dict[int, type[Kind]]:
        live_kinds = {kind.names[at]: type(kind) for kind, at in self.live or ()}
        return {at: live_kinds[name] for name, at in self._live_places.items()} | self._named_kinds

    def _find_live_columns(self) -> dict[str, int]:
        """They take the live version's spelling, which is the one that callers send."""
        names = self.live.names if self.live else ()
        matches = zip(names, match_columns(names, self.table.names), strict=True)
        places = {name: found[0] for name, found in matches if len(found) == 1}
        for name, at in places.items():
            self._names[at] = name
        return places

    def _find_id(self) -> tuple[str | None, list[int]]:
        """Its name, and where it is. Callers go on sending the live version's, even if this table lacks it."""
        inherited = self.live.id_column if self.live else None
        places = match_columns([inherited], self.table.names)[0] if inherited else []
        if self.selection.id and (named := self.table.positions([self.selection.id])) != places:
            return self._names[named[0]], named
        return inherited, places

    def _find_given_label(self) -> list[int]:
        """Where --label is or else, unless a flag gives that column another role, the live version's label."""
        if self.selection.label:
            return self.table.positions([self.selection.label])
        if not (self.live_label and self.table.has_header):
            return []
        (places,) = match_columns([self.live_label], self.table.names)
        taken = {*self._wanted, *self._ignored, *self._named_kinds, *self._splitters}
        return places if len(places) == 1 and places[0] not in taken else []

    def _label_candidates(self) -> list[int]:
        """The last counts unless an earlier one has values."""
        names = self.table.names
        if self._given_label:
            return self._given_label
        named = [at for at, name in enumerate(names) if fold(name) in _LABEL_NAMES]
        last_named = max((at for at, name in enumerate(names) if name != numbered_name(at)), default=0)
        return named if len(named) == 1 else list(range(len(names) - 1, max(last_named, len(names) - 10) - 1, -1))

    def _beside_text(self, label: int, batch: TableBatch) -> int:
        """Free text is no label. If a single column of the table could be one, it is."""

        def objection(at: int) -> str | None:
            if self._given_kinds.get(at) is Texts:
                return FREE_TEXT
            with suppress(DataError):
                return infer_kind(self._names[at], at, batch.column(at), GAP_WORDS).objection
            return None

        some = batch.column(label).take(np.arange(0, len(batch), len(batch) // 2000 + 1))
        if len(some.distinct.spellings) <= min(MAX_CLASSES, len(some) / 2) or objection(label) != FREE_TEXT:
            return label
        others = [at for at in range(len(self._names)) if at not in self._ignored and not objection(at)]
        return others[0] if len(others) == 1 else label

    def _candidates(self, label: int) -> tuple[list[int], bool]:
        """The columns to look at, and whether they are all to be used."""

        splitters = {at: reason for at, reason in self._splitters.items() if at not in self._wanted}
        self.left_out |= {self._names[at]: reason for at, reason in splitters.items()}
        unused = {label, *self._ignored, *splitters}

        def free(positions: Sequence[int]) -> list[int]:
            return [at for at in dict.fromkeys(positions) if at not in unused]

        everything = free(range(len(self._names)))
        if self._wanted:
            return free(self._wanted), True
        if not (self.live and self.live.names) or len(self._live_places) < len(self.live.names):
            return everything, False  # Callers of a live version would break whichever columns were used.
        inherited = free([*self._live_places.values(), *self._named_kinds])
        self.left_out |= {self._names[at]: NOT_LIVE for at in sorted(set(everything) - set(inherited))}
        if new := [name for name, why in self.left_out.items() if why == NOT_LIVE and name not in self.live.ignored]:
            self.table.notes.append(
                f"Callers do not send {listing(new)} yet. --forget features --force makes a version that needs it, "
                "and --fresh --force one that inherits nothing."
            )
        return inherited, True

    def _accept(self, at: int, finding: Finding, is_chosen: bool) -> type[Kind] | None:
        name, can_be_used = self._names[at], finding.kind and finding.objection != EMPTY
        if finding.objection and not (is_chosen and can_be_used):
            self.left_out[name] = finding.objection
            self.usable += [name] if can_be_used else []
            return None
        if finding.note:
            self.table.notes.append(f"{shorten(name)} {finding.note}")
        return finding.kind

    def _check_some_are_left(self, lacks_a_chosen_one: bool, has_any: bool) -> None:
        reasons = "; ".join(f"{shorten(name)} is {reason}" for name, reason in list(self.left_out.items())[:10])
        dates = " Turn a date into numbers, such as the weekday or an age." * (DATES in self.left_out.values())
        if lacks_a_chosen_one:
            raise DataError(f"Not every column in --features can be used: {reasons}.{dates}")
        if not has_any:
            remedy = f" --features takes {listing(self.usable, 3)} all the same." * bool(self.usable)
            remedy += " --text reads a column's words and their pieces." * (MANY_VALUES in self.left_out.values())
            raise DataError(
                f"No column is left to learn from beside the label{': ' * bool(reasons)}{reasons}.{remedy}{dates}"
            )

    def _check_named_once(self, positions: Sequence[int]) -> None:
        counts = Counter(self._names)
        if repeated := sorted({self._names[at] for at in positions if counts[self._names[at]] > 1}):
            raise DataError(f"More than one column is called {listing(repeated)}. Rename one, or name it in --ignore.")

    def _for_callers(self, features: Features, rows: Encoded) -> Features:
        """What may be null, what may be sent along, and the rows that may come by position."""
        table, live, used = self.table, self.live or Features(()), set(features.names)
        is_all = means_all(self.selection.nullable, table.names)
        named = features.names if is_all else [self._names[at] for at in table.positions(self.selection.nullable)]
        with_constants = tuple(name for name in self._names if name in used or self.left_out.get(name) == CONSTANT)
        if CONSTANT not in self.left_out.values():
            with_constants = live.with_constants if live.names == features.names else ()
        return Features(
            features.with_nullable([*features.gapped(rows), *named, *live.nullable]).kinds,
            features.names,
            tuple(name for name in dict.fromkeys([*self._names, *live.ignored]) if name not in used),
            with_constants,
            self._id_column,
        )


def means_all(nullable: Sequence[str], columns: Sequence[str]) -> bool:
    """The word stands for every column, unless one is called so."""
    return [fold(name) for name in nullable] == ["all"] and "all" not in columns


def read_columns(
    columns: Mapping[str, tuple[type[Kind], Column]], spellings: Spellings
) -> tuple[Features, Encoded, list[Fault]]:
    """Features for these columns, all nullable, and their rows."""
    kinds, cells = [], []
    for kind in KINDS.values():
        if own := {name: column for name, (its_kind, column) in columns.items() if its_kind is kind}:
            kinds.append(kind.discover(list(own), list(own.values()), spellings))
            cells.append(ColumnCells(list(own.values())))
    features = Features(tuple(kinds), tuple(columns))
    return features, *features.read(cells)
