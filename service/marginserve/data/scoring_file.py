"""A file read for a model that already exists: to predict, to evaluate, or as the test rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from marginserve.core.matrix import Ints, Matrix
from marginserve.core.model import Label, Model, Prediction
from marginserve.core.schema import Encoded, NamedSchema, Schema, SparseSchema, near_spelling
from marginserve.data.columns import columns_of, distinct_spellings, encode_rows
from marginserve.data.formats import open_file
from marginserve.data.labels import match_class, parse_labels
from marginserve.data.libsvm import LibsvmFile
from marginserve.data.numbers import as_text
from marginserve.data.settings import Reading
from marginserve.data.table import Table
from marginserve.data.training_file import Source, find_positions
from marginserve.errors import DataError, RowError, listing, shorten


class Rows(NamedTuple):
    encoded: Matrix
    extra: pl.Series | None  # The label or the id, as text, if one was asked for.
    lines: Ints
    unit: str

    def predict(self, model: Model) -> Prediction:
        try:
            return model.predict(Encoded(self.encoded))
        except RowError as error:
            raise DataError(f"On {self.unit} {self.lines[error.row]}, {error.reason}") from None


@dataclass(frozen=True)
class ScoringFile:
    path: Path
    reading: Reading
    source: Source  # Of the training file.
    notes: list[str]  # Filled in as the file is read.

    def batches(self, schema: Schema, extra: str | None = None) -> Iterator[Rows]:
        """`extra` is one more column to bring along."""
        file = open_file(self.path, self.reading, schema.names if isinstance(schema, NamedSchema) else ())
        if isinstance(file, LibsvmFile) and isinstance(schema, SparseSchema):
            yield from _sparse_batches(file, schema)
        elif isinstance(file, Table) and isinstance(schema, NamedSchema):
            yield from self._table_batches(file, schema, extra)
        else:
            trained_on = "LIBSVM text" if isinstance(schema, SparseSchema) else "a table"
            raise DataError(f"The model was trained on {trained_on}, so this file must be that too.")
        self.notes.extend(file.notes)

    def labelled_batches(
        self, schema: Schema, classes: Sequence[Label], label: str | None, dropped: bool
    ) -> Iterator[tuple[Rows, Ints]]:
        """Rows with their positions in `classes`. `dropped` says that training left other classes out."""
        kept = skipped = 0
        for rows in self.batches(schema, label or self.source.label):
            assert rows.extra is not None
            codes, spellings = distinct_spellings(rows.extra, self.reading.missing)
            labels = np.array([_position(classes, each, dropped) for each in parse_labels(spellings)])[codes]
            known = np.flatnonzero(labels >= 0)
            kept, skipped = kept + len(known), skipped + len(labels) - len(known)
            if len(known) < len(labels):
                rows = rows._replace(encoded=rows.encoded[known], lines=rows.lines[known])
            if len(known):
                yield rows, labels[known]
        if not kept:
            raise DataError(f"No row has one of the model's classes, {listing(classes)}.")
        if skipped:
            self.notes.append(f"Skipped {skipped:,} test rows with no label{' or another class' * dropped}.")

    def _table_batches(self, table: Table, schema: NamedSchema, extra: str | None) -> Iterator[Rows]:
        if not table.has_header:
            table.names = self._assumed_names(len(table.names), schema)
        positions = find_positions(table, schema.names)
        extra_position = None if extra is None else find_positions(table, [extra])[0]
        table.decimal_columns -= {extra_position, *(positions[at] for at in schema.categorical)}
        for batch in table.batches():
            rows = encode_rows(columns_of(table, batch, positions, self.reading.missing), schema.features)
            carried = None if extra_position is None else as_text(batch.cells.to_series(extra_position))
            yield Rows(rows, carried, batch.lines, table.unit)

    def _assumed_names(self, width: int, schema: NamedSchema) -> list[str]:
        """With no header, the columns are the training file's, perhaps less the label or all but the features."""
        columns, features = self.source.columns, set(schema.names)
        layouts = [columns, [name for name in columns if name != self.source.label]]
        layouts.append([name for name in columns if name in features])
        for names in layouts:
            if len(names) == width:
                return names
        raise DataError(
            f"It has {width} columns and no header, but the training file had {len(columns)}: "
            f"{listing(columns, 30)}. Add a header, or keep to those columns."
        )


def _sparse_batches(file: LibsvmFile, schema: SparseSchema) -> Iterator[Rows]:
    beyond = 0
    for batch in file.batches():
        beyond += int((batch.indices >= schema.width + schema.index_base).sum())
        yield Rows(batch.rows(schema.width, schema.index_base), batch.labels, batch.lines, "line")
    if beyond:
        file.notes.append(f"Ignored {beyond:,} values whose index is past the last in the training file.")


def _position(classes: Sequence[Label], label: Label | None, dropped: bool) -> int:
    position = None if label is None else match_class(classes, label)
    if position is not None or label is None:
        return -1 if position is None else position
    alike = [each for each in classes if near_spelling(each) == near_spelling(label)]
    if alike:
        raise DataError(
            f"It has the class {shorten(label)}, which the training file spells {shorten(alike[0])}. "
            "Spell the classes alike in both files."
        )
    if not dropped:
        raise DataError(
            f"It has the class {shorten(label)}, but the model knows only {listing(classes)}. Spell the "
            "classes alike in both files, or remove those rows."
        )
    return -1
