"""A saved version, run over a file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from marginserve.core.raw.spelling import Spellings
from marginserve.data.files import naming
from marginserve.data.predictions_csv import prediction_frame, predictions_csv
from marginserve.data.scored import BatchScorer
from marginserve.data.scoring_data import ScoringData
from marginserve.errors import StoreError
from marginserve.options import Reading
from marginserve.release.manifest import Manifest
from marginserve.store.versions import Store
from marginserve.training.evaluation import Evaluation, answers_of, evaluate
from marginserve.training.metrics import Answers


class ScoringRun:
    """It goes through the file once. Then `notes` and `scorer` tell what was passed over or refused."""

    def __init__(self, store: Store, name: str, version: int | None, path: Path, reading: Reading) -> None:
        stored = store.load(name, version)
        self.path, self._classes = path, stored.model.classes
        self.manifest = store.manifest(name, stored.version, Manifest)
        features = stored.model.features.with_gap_words(Spellings(reading.missing).missing_words)
        self.scorer = BatchScorer(stored.model, features)
        with naming(path):
            self._data = ScoringData(path, reading, features, self.manifest.source)
        self.notes = self._data.notes

    def predictions_csv(self, ids: Sequence[str], every_class: bool) -> Iterator[bytes]:
        if every_class and not self.manifest.model.calibrated:
            raise StoreError(
                f"{self.manifest.name} version {self.manifest.version} has no probabilities. Train it again."
            )
        with naming(self.path):
            carried = dict(zip(ids, self._data.positions(ids), strict=True))
            id_at = self._data.id_position()
            own = [] if id_at is None or id_at in carried.values() else [id_at]
            for number, batch in enumerate(self._data.batches([*carried.values(), *own])):
                columns = {name: batch.column(position) for name, position in carried.items()}
                prediction, scored = self.scorer.score(batch, every_class)
                frame, own_id = prediction_frame(prediction, self._classes), batch.column(own[0]) if own else None
                yield predictions_csv(frame, scored, len(batch), columns, own_id, number == 0)

    def evaluate(self, label: str | None) -> Evaluation | None:
        """None if no row could be scored."""
        classes, parts = self._classes, []
        with naming(self.path):
            for batch, labels in self._data.labelled_batches(classes, label, bool(self.manifest.options["classes"])):
                prediction, scored = self.scorer.score(batch)
                parts.append(answers_of(prediction, labels[scored]))
        answers = Answers.joined(parts)
        return evaluate(answers, classes) if len(answers.labels) else None
