"""Score what can be scored of a batch, and keep account of the rows that cannot."""

from itertools import islice

from marginserve.core.features.features import Encoded, Features
from marginserve.core.matrix import Ints
from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.data.readers.batch import Batch, sound_rows
from marginserve.errors import Fault, RowError

MAX_NAMED = 100


def predict_sound_rows(
    model: Model, rows: Encoded, faults: list[Fault], every_class: bool = True
) -> tuple[Prediction, Ints]:
    """The prediction, and the rows that it is of. Those that overflow, which only scoring shows, join the `faults`."""
    while True:
        scored = sound_rows(len(rows), faults)
        try:
            return model.predict(rows[scored] if faults else rows, every_class=every_class), scored
        except RowError as error:
            faults += [fault._replace(rows=scored[fault.rows]) for fault in error.faults]


class BatchScorer:
    def __init__(self, model: Model, features: Features) -> None:
        """`features` are the model's, perhaps with more gap words."""
        self._model, self._features = model, features
        self.refused = 0  # Rows.
        self.reasons: list[str] = []  # For the first few.

    def score(self, batch: Batch, every_class: bool = True) -> tuple[Prediction, Ints]:
        """The prediction, and the rows that it is of."""
        rows, faults = batch.read(self._features)
        prediction, scored = predict_sound_rows(self._model, rows, faults, every_class)
        self.refused += len(batch) - len(scored)
        room = MAX_NAMED - len(self.reasons)
        named = [
            each for fault in faults for each in islice(zip(fault.rows, batch.sentences(fault), strict=True), room)
        ]
        self.reasons += [sentence for _, sentence in sorted(named)[:room]]
        return prediction, scored
