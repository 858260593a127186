"""A labelled file, read whole into a dataset."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from marginserve.core.matrix import Ints
from marginserve.core.model import Label
from marginserve.core.schema import Feature, NamedSchema, SparseSchema, find_columns, fold, near_spelling
from marginserve.data.columns import columns_of, distinct_spellings, encode_rows
from marginserve.data.dataset import Dataset
from marginserve.data.formats import naming, open_file
from marginserve.data.labels import MAX_CLASSES, check_classes, find_class, parse_labels
from marginserve.data.libsvm import LibsvmFile
from marginserve.data.roles import describe
from marginserve.data.settings import Reading, Selection
from marginserve.data.table import Table, numbered_name
from marginserve.errors import DataError, listing, shorten

_LABEL_NAMES = ("label", "class", "target")


@dataclass(frozen=True)
class Source:
    """What was found in the file. Later files for the same model are read in its light."""

    label: str | None = None  # None in the LIBSVM format, as are the columns.
    columns: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # Each column with the reason.
    notes: list[str] = field(default_factory=list)


def read_training_file(path: Path, reading: Reading, selection: Selection) -> tuple[Dataset, Source]:
    with naming(path):
        expected = [*selection.features, *filter(None, [selection.label])]
        file = open_file(path, reading, expected)
        if isinstance(file, LibsvmFile):
            return _read_libsvm(file, selection)
        return _read_table(file, reading, selection)


def find_positions(table: Table, wanted: Sequence[str]) -> list[int]:
    """By name, or else by position from 1."""
    names = [
        table.names[int(name) - 1]
        if name not in table.names and name.isdecimal() and 1 <= int(name) <= len(table.names)
        else name
        for name in wanted
    ]
    try:
        return find_columns(names, table.names)
    except DataError as error:
        hint = "" if table.has_header else " It seems to have no header: give a position from 1, or pass --header."
        raise DataError(f"{error}{hint}") from None


def _read_libsvm(file: LibsvmFile, selection: Selection) -> tuple[Dataset, Source]:
    if selection.features or selection.ignore or selection.categorical or selection.label not in (None, "1"):
        raise DataError("A LIBSVM file has no columns to name. Leave out --label, --features and their like.")
    batch = file.whole()
    base = min(int(batch.indices.min(initial=1)), 1)
    schema = SparseSchema(int(batch.indices.max(initial=base)) + 1 - base, base)
    codes, meanings = _read_labels(batch.labels, (), selection, file.notes)
    return Dataset.labelled(schema, batch.rows(schema.width, base), codes, meanings), Source(notes=file.notes)


def _read_table(table: Table, reading: Reading, selection: Selection) -> tuple[Dataset, Source]:
    label = find_positions(table, [selection.label])[0] if selection.label else None
    named = (selection.features, selection.ignore, selection.categorical, selection.nullable)
    wanted, ignored, categorical, nullable = (find_positions(table, names) for names in named)
    table.decimal_columns -= {label, *categorical}
    batch = table.whole()
    if label is None:
        label = _default_label(table, batch.cells)
    if label in wanted:
        raise DataError(f"{shorten(table.names[label])} is the label, so it cannot be in --features too.")
    codes, meanings = _read_labels(batch.cells.to_series(label), reading.missing, selection, table.notes)
    is_labelled = np.array([meaning is not None for meaning in meanings])[codes]
    batch, codes = batch.filter(is_labelled), codes[is_labelled]

    candidates = [at for at in dict.fromkeys(wanted or range(len(table.names))) if at != label and at not in ignored]
    columns = columns_of(table, batch, candidates, reading.missing) if candidates else []
    roles = [describe(column, bool(wanted), column.position in categorical) for column in columns]
    left_out = {column.name: role for column, role in zip(columns, roles, strict=True) if isinstance(role, str)}
    features = [
        replace(role, has_gaps=role.has_gaps or column.position in nullable)
        for column, role in zip(columns, roles, strict=True)
        if isinstance(role, Feature)
    ]
    reasons = "; ".join(f"{shorten(name)} is {reason}" for name, reason in list(left_out.items())[:10])
    if wanted and left_out:
        raise DataError(f"Not every column in --features can be used: {reasons}.")
    if not features:
        remedy = f" {reasons}. --features can name one all the same." if left_out else ""
        raise DataError(f"No column is left to learn from beside the label.{remedy}")
    used = {feature.name for feature in features}
    schema = NamedSchema(tuple(features), tuple(name for name in table.names if name not in used))
    rows = encode_rows([column for column in columns if column.name in used], features)
    source = Source(table.names[label], table.names, left_out, table.notes)
    return Dataset.labelled(schema, rows, codes, meanings), source


def _default_label(table: Table, cells: pl.DataFrame) -> int:
    named = [at for at, name in enumerate(table.names) if fold(name) in _LABEL_NAMES]
    last = len(table.names) - 1
    # A separator at the end of every line makes a column with no name and no values.
    while last and table.names[last] == numbered_name(last) and distinct_spellings(cells[:, last], ())[1] == [None]:
        last -= 1
    position = named[0] if len(named) == 1 else last
    table.notes.append(f"Took {shorten(table.names[position])} as the label. --label names another column.")
    return position


def _read_labels(
    cells: pl.Series, missing: Sequence[str], selection: Selection, notes: list[str]
) -> tuple[Ints, list[Label | None]]:
    """Codes and meanings for `Dataset.labelled`."""
    codes, spellings = distinct_spellings(cells, missing)
    if len(spellings) > 50 * MAX_CLASSES:
        some = [label for label in parse_labels(spellings[:1000]) if label is not None]
        check_classes(some, len(codes), len(spellings))
    meanings, counts = parse_labels(spellings), np.bincount(codes, minlength=len(spellings)).tolist()
    totals: dict[Label | None, int] = defaultdict(int)
    for meaning, count in zip(meanings, counts, strict=True):
        totals[meaning] += count
    if unlabelled := totals.pop(None, 0):
        notes.append(f"Skipped {unlabelled:,} row{'s' * (unlabelled > 1)} with no label.")
    corrections = _correct_slips(totals, notes)
    meanings = [corrections.get(meaning, meaning) for meaning in meanings]
    classes = [label for label in dict.fromkeys(meanings) if label is not None]
    if selection.classes:
        classes = list(dict.fromkeys(classes[find_class(classes, name, "--classes")] for name in selection.classes))
        meanings = [meaning if meaning in classes else None for meaning in meanings]
    check_classes(classes, len(codes) - unlabelled)
    return codes, meanings


def _correct_slips(totals: dict[Label | None, int], notes: list[str]) -> dict[Label | None, Label | None]:
    """A rare "yes" or "Yes." among many "Yes" is a slip. Two common spellings may be two classes."""
    usual: dict[str, Label | None] = {}
    corrections = {}
    for label in sorted(totals, key=lambda label: -totals[label]):
        main = usual.setdefault(near_spelling(label), label)
        if main != label:
            if 4 * totals[label] > totals[main]:
                raise DataError(
                    f"The classes {listing([main, label])} differ only in case or a full stop. Spell them "
                    "alike if they are one class, or further apart if they are two."
                )
            corrections[label] = main
            notes.append(f"Read the label {shorten(label)} as {shorten(main)} in {totals[label]:,} of the rows.")
    return corrections
