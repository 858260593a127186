"""A saved version, run over a file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from marginserve.core.raw.spelling import Spellings
from marginserve.data.files import naming
from marginserve.data.predictions_csv import predictions_csv
from marginserve.data.scored import BatchScorer
from marginserve.data.scoring_data import ScoringData
from marginserve.options import Reading
from marginserve.release.manifest import Manifest
from marginserve.store.versions import Store
from marginserve.training.evaluation import Evaluation, count_confusions, evaluate


class ScoringRun:
    """It goes through the file once. Then `notes` and `scorer` tell what was passed over or refused."""

    def __init__(self, store: Store, name: str, version: int | None, path: Path, reading: Reading) -> None:
        stored = store.load(name, version)
        self.path, self.manifest, self._classes = (
            path,
            store.manifest(name, stored.version, Manifest),
            stored.model.classes,
        )
        features = stored.model.features.with_gap_words(Spellings(reading.missing).missing_words)
        self.scorer = BatchScorer(stored.model, features)
        with naming(path):
            self._data = ScoringData(path, reading, features, self.manifest.source)
        self.notes = self._data.notes

    def predictions_csv(self, ids: Sequence[str]) -> Iterator[bytes]:
        with naming(self.path):
            carried = dict(zip(ids, self._data.positions(ids), strict=True))
            for number, batch in enumerate(self._data.batches(list(carried.values()))):
                columns = {name: batch.column(position) for name, position in carried.items()}
                yield predictions_csv(*self.scorer.score(batch), len(batch), columns, with_header=number == 0)

    def evaluate(self, label: str | None) -> Evaluation | None:
        """None if no row could be scored."""
        classes = self._classes
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        with naming(self.path):
            for batch, labels in self._data.labelled_batches(classes, label, bool(self.manifest.options["classes"])):
                prediction, scored = self.scorer.score(batch)
                confusion += count_confusions(labels[scored], prediction.class_index, len(classes))
        return evaluate(confusion, classes) if confusion.any() else None
