"""A labelled file or dataframe, read whole into a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from marginserve.core.features.features import Encoded, Features
from marginserve.core.features.numbers import NOT_A_NUMBER
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.matrix import Ints, stack_rows
from marginserve.core.prediction import Label
from marginserve.core.raw.cells import ColumnCells
from marginserve.core.raw.columns import ArrayColumn, Column
from marginserve.core.raw.spelling import Spellings, find_columns
from marginserve.data.dataset import Dataset
from marginserve.data.files import Data, naming
from marginserve.data.kind_inference import EMPTY
from marginserve.data.labels import read_labels
from marginserve.data.ordering import Dated, dated_sample, with_order
from marginserve.data.readers.batch import Batch, TableBatch
from marginserve.data.readers.frames import FrameTable
from marginserve.data.readers.opening import open_data
from marginserve.data.readers.table import Hints, Table, numbered_name
from marginserve.data.roles import Roles
from marginserve.data.source import Contract, Source
from marginserve.errors import DataError, Fault, shorten
from marginserve.options import Reading, Selection

if TYPE_CHECKING:
    from marginserve.data.readers.libsvm import LibsvmFile


class TrainingData(NamedTuple):
    dataset: Dataset
    raw: Batch  # The same rows, for another model to read in its own way.
    source: Source
    dated: Dated | None = None  # If a column of dates was left out.


def read_training_data(
    data: Data, reading: Reading, selection: Selection, live: Contract | None = None
) -> TrainingData:
    """What callers of the `live` model rely on is inherited, unless the selection says otherwise."""
    spellings = Spellings(reading.missing, selection.literal)
    hints = Hints([*selection.features, *filter(None, [selection.label])], gap_words=spellings.gap_words)
    with naming(data):
        opened = open_data(data, reading, hints)
        spellings = Spellings(reading.missing, selection.literal, opened.notes)
        if isinstance(opened, Table):
            return _read_table(opened, selection, spellings, live)
        return _read_libsvm(opened, selection, spellings, live)


def joined(parts: Sequence[tuple[Dataset, Batch]], spellings: Spellings) -> Dataset:
    """The rows of several files that were read with the first one's features, which may lack some categories."""
    first, kinds, encoded = parts[0][0], [], []
    for at, kind in enumerate(first.features.kinds):
        if kind.needs_spelling:
            columns = [_joined_column(name, [batch for _, batch in parts]) for name in kind.names]
            kinds.append(replace(kind.discover(kind.names, columns, spellings), nullable=kind.nullable))
            encoded.append(kinds[-1].read(ColumnCells(columns))[0])
        else:
            kinds.append(kind)
            encoded.append(stack_rows([dataset.rows.parts[at] for dataset, _ in parts]))
    labels = np.concatenate([dataset.labels for dataset, _ in parts])
    return Dataset(replace(first.features, kinds=tuple(kinds)), Encoded(encoded), labels, first.classes)


def _joined_column(name: str, batches: Sequence[Batch]) -> Column:
    tables = [each for each in batches if isinstance(each, TableBatch)]
    return ArrayColumn(
        np.concatenate([each.column(find_columns([name], each.names)[0]).spellings() for each in tables])
    )


def refuse_faults(batch: Batch, faults: Sequence[Fault]) -> None:
    if not faults:
        return
    fault = min(faults, key=lambda fault: int(fault.rows[0]))
    if fault.problem != NOT_A_NUMBER:
        raise DataError(next(batch.sentences(fault)))
    row, *others = fault.rows.tolist()
    more = f", and {len(others):,} more of its cells are not numbers" if others else ""
    raise DataError(
        f"Column {shorten(fault.feature)} holds numbers, but {batch.unit} {batch.lines[row]} has "
        f"{shorten(batch.spelling(fault.feature, row))}{more}. Correct it, or pass it to --missing if it means a gap. "
        "If the column is one of categories, name it in --categorical."
    )


def _read_libsvm(file: "LibsvmFile", selection: Selection, spellings: Spellings, live: Contract | None) -> TrainingData:
    names_columns = (
        selection.features or selection.ignore or selection.categorical or selection.numeric or selection.text
    )
    if names_columns or selection.id or selection.group or selection.time or selection.label not in (None, "1"):
        raise DataError("A LIBSVM file has no columns to name. Leave out --label, --features and their like.")
    batch = file.whole()
    first, last = min(int(batch.values.indices.min(initial=1)), 1), int(batch.values.indices.max(initial=1))
    if live and live.features.kinds and (numbered := live.features.sparse):
        first, last = min(first, numbered.first_index), max(last, numbered.last_index)
    features = Features((SparseNumbers(count=last + 1 - first, first_index=first),))
    codes, meanings = read_labels(batch.column(0), spellings, selection.classes)
    if (labelled := _labelled_rows(codes, meanings)) is not None:
        batch, codes = batch.take(labelled), codes[labelled]
    return TrainingData(
        Dataset.labelled(features, batch.read(features)[0], codes, meanings), batch, Source(notes=file.notes)
    )


def _read_table(table: Table, selection: Selection, spellings: Spellings, live: Contract | None) -> TrainingData:
    roles = Roles(table, selection, live.features if live else None, live.label if live else None)
    batch: TableBatch = table.whole(roles.spelled, keep_blank=False)
    label = roles.find_label(batch)
    column = batch.column(label)
    codes, meanings = read_labels(column, spellings, selection.classes)
    if isinstance(table, FrameTable) and column.declared == "boolean":
        meanings = [None if meaning is None else meaning == "true" for meaning in meanings]
    if live:
        meanings = [_as_live_spells(meaning, live.classes) for meaning in meanings]
    if (labelled := _labelled_rows(codes, meanings)) is not None:
        batch, codes = batch.take(labelled), codes[labelled]
    features, rows, faults = roles.read_features(batch, label, spellings)
    refuse_faults(batch, faults)
    columns, last = list(table.names), numbered_name(len(table.names) - 1)
    if columns[-1] == last and roles.left_out.get(last) == EMPTY:  # A separator ends each line.
        del columns[-1], roles.left_out[last]
    source = Source(table.names[label], columns, roles.left_out, roles.usable, notes=table.notes)
    dataset = with_order(Dataset.labelled(features, rows, codes, meanings), table, batch, selection, source)
    return TrainingData(dataset, batch, source, dated_sample(dataset, table, batch, source))


def _labelled_rows(codes: Ints, meanings: Sequence[Label | None]) -> Ints | None:
    """None if all are."""
    return np.flatnonzero(np.array([each is not None for each in meanings])[codes]) if None in meanings else None


def _as_live_spells(label: Label | None, live_classes: Sequence[Label]) -> Label | None:
    """A dataframe's True, a CSV file's "True" and a Parquet file's "true" are one class to callers."""
    text = str(label).lower()
    if text not in ("true", "false"):
        return label
    return next((each for each in live_classes if str(each).lower() == text), label)
