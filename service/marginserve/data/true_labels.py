"""A file of ids and the labels that they turned out to have."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from marginserve.core.matrix import Ints
from marginserve.core.prediction import Label
from marginserve.core.raw.spelling import Spellings
from marginserve.data.files import naming
from marginserve.data.labels import known_labels
from marginserve.data.readers.opening import open_data
from marginserve.data.readers.series import SeriesColumn
from marginserve.data.readers.table import Hints, Table
from marginserve.errors import DataError, counted
from marginserve.options import Reading


class TrueLabels:
    """Only a 64-bit hash of each id is kept, so a label takes ten bytes."""

    def __init__(
        self, path: Path, reading: Reading, columns: Sequence[str], classes: Sequence[Label], has_others: bool
    ) -> None:
        """`columns` are the id's and the label's. With `has_others`, training left some classes out."""
        gap_words, parts, skipped = Spellings(reading.missing).gap_words, [], 0
        with naming(path):
            table = open_data(path, reading, Hints(columns, gap_words=gap_words))
            if not isinstance(table, Table):
                raise DataError("It is LIBSVM text, which has no ids.")
            id_at, label_at = _positions(table, columns)
            for batch in table.batches([id_at, label_at], keep_blank=False):
                column = batch.column(id_at)
                assert isinstance(column, SeriesColumn)
                ids = _comparable(column.text())
                labels = known_labels(batch.column(label_at), classes, gap_words, has_others)
                is_usable = (labels >= 0) & (ids != "").to_numpy()
                skipped += len(batch) - int(is_usable.sum())
                parts.append((ids.hash().to_numpy()[is_usable], labels[is_usable].astype(np.int16)))
            self.notes = table.notes
            if skipped:
                self.notes.append(
                    f"Skipped {counted(skipped, 'row')} with no id or no label{' of the model' * has_others}."
                )
            self._hashes, self.labels = self._one_for_each_id(*map(np.concatenate, zip(*parts, strict=True)))
            if not len(self):
                raise DataError("No id has a label, or each has labels that differ.")

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, ids: Sequence[object]) -> Ints:
        """Each one's position in `labels`, or -1."""
        texts = pl.Series([None if each is None else str(each) for each in ids], dtype=pl.String)
        hashes = _comparable(texts).hash().to_numpy()
        order, places = np.argsort(hashes), np.empty(len(ids), np.int64)  # Sorted look-ups are quicker.
        places[order] = self._hashes.searchsorted(hashes[order]).clip(max=len(self) - 1)
        return np.where(self._hashes[places] == hashes, places, -1)

    def _one_for_each_id(
        self, hashes: NDArray[np.uint64], labels: NDArray[np.int16]
    ) -> tuple[NDArray[np.uint64], NDArray[np.int16]]:
        order = np.argsort(hashes)
        hashes, labels = hashes[order], labels[order]
        is_repeat = hashes[1:] == hashes[:-1]
        disputed = np.unique(hashes[1:][is_repeat & (labels[1:] != labels[:-1])])
        is_kept = np.ones(len(hashes), dtype=bool)
        is_kept[1:] = ~is_repeat
        is_kept[hashes.searchsorted(disputed)] = False
        if len(disputed):
            self.notes.append(f"Left out {counted(len(disputed), 'id')} with two labels that differ.")
        return hashes[is_kept], labels[is_kept]


def _positions(table: Table, columns: Sequence[str]) -> list[int]:
    try:
        return [table.positions([name])[0] for name in columns]
    except DataError as error:
        raise DataError(f"{error} --id and --label name the two columns.") from None


def _comparable(ids: pl.Series) -> pl.Series:
    """17, "17" and "17.0" are one id, as they are to a canary. "017" is another."""
    return ids.fill_null("").str.strip_chars().str.normalize("NFC").str.replace(r"^(-?[0-9]+)\.0+$", "$1")
