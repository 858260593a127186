"""Data read for a model that already exists: to predict, to evaluate, or as the test rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from marginserve.core.features.features import Features
from marginserve.core.matrix import Ints
from marginserve.core.prediction import Label
from marginserve.core.raw.spelling import Spellings, find_columns, match_columns
from marginserve.data.files import Data
from marginserve.data.labels import known_labels
from marginserve.data.readers.batch import Batch
from marginserve.data.readers.opening import open_data
from marginserve.data.readers.table import Hints, Table, numbered_name
from marginserve.data.source import Source
from marginserve.errors import DataError, counted, listing
from marginserve.options import Reading


class ScoringData:
    """It can be read once. Use it within `naming`."""

    def __init__(self, data: Data, reading: Reading, features: Features, trained_on: Source) -> None:
        self._features, self._trained_on = features, trained_on
        self._gap_words = features.kinds[0].gap_words if features.names else Spellings(reading.missing).gap_words
        self._opened = opened = open_data(data, reading, Hints(features.names, self._layouts(), self._gap_words))
        self.notes = opened.notes  # Filled in as the data is read.
        if isinstance(opened, Table) != bool(features.names):
            raise DataError(
                f"The model was trained on {'a table' if features.names else 'LIBSVM text'}, so this must be that too."
            )
        if isinstance(opened, Table) and not opened.has_header:
            opened.names = self._assumed_names(opened)

    def positions(self, names: Sequence[str]) -> list[int]:
        """Of columns to carry along. The only one that a LIBSVM file has is its labels."""
        return self._opened.positions(names) if isinstance(self._opened, Table) else [0] * len(names)

    def id_position(self) -> int | None:
        """Of the model's id column, if it has one and the data has it too."""
        name = self._features.id_column
        if name and isinstance(self._opened, Table) and match_columns([name], self._opened.names)[0]:
            return self.positions([name])[0]
        return None

    def batches(self, carried: Sequence[int], whole: bool = False) -> Iterator[Batch]:
        opened, features = self._opened, self._features
        if isinstance(opened, Table):
            find_columns(features.names, opened.names)
            spelled = [*carried, *find_columns(features.spelled, opened.names)]
            # Where a row of gaps can be scored, or is all that a lone column can show of a gap, it is a row.
            keep_blank = len(features.nullable) == features.count or len(opened.names) == 1
            yield from [opened.whole(spelled, keep_blank)] if whole else opened.batches(spelled, keep_blank)
            return
        assert features.sparse
        beyond = 0
        for batch in [opened.whole()] if whole else opened.batches():
            beyond += int((batch.values.indices > features.sparse.last_index).sum())
            yield batch
        if beyond:
            self.notes.append(f"Ignored {beyond:,} values whose index is past the last in the training file.")

    def labelled_batches(
        self, classes: Sequence[Label], label: str | None, has_others: bool, whole: bool = False
    ) -> Iterator[tuple[Batch, Ints]]:
        """Rows with their positions in `classes`. With `has_others`, training left some classes out."""
        (position,) = self.positions([label or self._trained_on.label or ""])
        kept = skipped = 0
        for batch in self.batches([position], whole):
            labels = known_labels(batch.column(position), classes, self._gap_words, has_others)
            known = np.flatnonzero(labels >= 0)
            kept, skipped = kept + len(known), skipped + len(labels) - len(known)
            if len(known):
                yield batch if len(known) == len(labels) else batch.take(known), labels[known]
        if not kept:
            raise DataError(f"No row has one of the model's classes, {listing(classes)}.")
        if skipped:
            self.notes.append(
                f"Skipped {counted(skipped, 'test row')} with no label{' or another class' * has_others}."
            )

    def _layouts(self) -> list[list[str]]:
        """The training data's columns: all, all but the label, or only the features."""
        columns, label, features = self._trained_on.columns, self._trained_on.label, self._features
        spelled = dict(zip(map(str.lower, features.names), features.names, strict=True))
        names = [name if name in features.names else spelled.get(name.lower(), name) for name in columns]
        subsets = (set(names), set(names) - {label}, set(features.with_constants), set(features.names))
        return [[name for name in names if name in subset] for subset in subsets if subset]

    def _assumed_names(self, table: Table) -> list[str]:
        width = len(table.names)
        by_width = {len(names): names for names in reversed(self._layouts())}
        readings = [by_width[width]] if width in by_width else []
        if table.ends_blank and width - 1 in by_width:
            readings.append([*by_width[width - 1], numbered_name(-1)])
        if not readings:
            columns = self._trained_on.columns
            raise DataError(
                f"It has {width} columns and no header, but the training file had {len(columns)}: "
                f"{listing(columns, 30)}. Add a header, or keep to those columns."
            )
        if len({tuple(map(names.index, self._features.names)) for names in readings}) > 1:
            raise DataError(
                "It has no header, and its last column is empty. That could be a gap or a separator that ends each "
                "line, and the two put the features in different columns. Add a header."
            )
        return readings[0]
