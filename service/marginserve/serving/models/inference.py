"""One request's rows, scored a slice at a time by the version that should answer each. It raises only domain errors."""

import random

import msgspec
import numpy as np

from marginserve.core.explanation import explain
from marginserve.errors import RowError
from marginserve.serving.models.answer import Answer, Unrecorded, interleaved
from marginserve.serving.models.canary import canary_rows
from marginserve.serving.models.registry import EMPTY_SLOT
from marginserve.serving.models.served import RawRows, RowId, Served
from marginserve.serving.service import Service


class Inference:
    """Nothing is counted or logged until an answer's `record`, since a later slice may still be refused."""

    def __init__(
        self, service: Service, served: Served, count: int, is_pinned: bool, explained: bool, every_class: bool
    ) -> None:
        self._service, self._served, self._count = service, served, count
        self._explained, self._every_class = explained, every_class
        self._slot = slot = service.registry.slots.get(served.name, EMPTY_SLOT)
        self._canary = slot.canary if slot.live is served and not is_pinned else None
        self._is_drawn = self._canary is not None and random.random() < slot.canary_share
        self._shadow_room = service.shadow.room_for(slot) if slot.shadow else 0
        self.versions = (served, self._canary) if self._canary else (served,)  # Those that may answer.

    def score(self, rows: RawRows, request_id: str) -> Answer:
        """Raises a DataError for rows that cannot be scored."""
        # A canary's id column is the live version's, if that has one.
        column = self.versions[-1].model.features.id_column
        ids = _ids(rows, column) if column else None
        if not (canary := self._canary):
            return self._score(self._served, rows, ids, request_id)
        is_canarys = canary_rows(canary, self._slot.canary_share, ids, len(rows), self._is_drawn)
        if len(set(is_canarys)) == 1:
            answer = self._score(canary if is_canarys[0] else self._served, rows, ids, request_id)
        else:
            assert ids
            places = [np.flatnonzero(np.logical_not(is_canarys)), np.flatnonzero(is_canarys)]
            parts = []
            for served, own in zip(self.versions, places, strict=True):
                try:
                    parts.append(self._score(served, rows.take(own.tolist()), [ids[at] for at in own], request_id))
                except RowError as error:
                    raise RowError([fault._replace(rows=own[fault.rows]) for fault in error.faults]) from None
            answer = interleaved(parts, places)
        answer.versions = [canary.version if each else self._served.version for each in is_canarys]
        return answer

    def record(self, answer: Answer) -> None:
        service = self._service
        for part in answer.unrecorded:
            service.metrics.count_prediction(part.served, part.role, part.prediction)
            if part.drift_sample:
                service.drift.note(part.served, part.drift_sample)
            if part.shadowed is not None:
                part.lines = service.shadow.note(self._slot, part.shadowed, part.prediction, part.lines)
            if service.prediction_log:
                service.prediction_log.add(part.lines)

    def _score(self, served: Served, rows: RawRows, ids: list[RowId] | None, request_id: str) -> Answer:
        service, model, role = self._service, served.model, self._slot.role_of(served)
        encoded = rows.read(served)
        prediction = model.predict(encoded, every_class=self._every_class)
        sample = None if role == "pinned" else service.drift.sample(served, encoded, prediction, self._count)
        shadowed = None
        if self._shadow_room > 0 and role == "live":
            shadowed = rows.first(self._shadow_room)
            self._shadow_room -= service.shadow.weight(shadowed)
        log = service.prediction_log
        lines = log.lines(served, role, prediction, ids, rows, request_id) if log else []
        explanations = [_as_json(each) for each in explain(model, encoded, prediction)] if self._explained else []
        unrecorded = Unrecorded(served, role, prediction, sample, shadowed, lines)
        return Answer(served, prediction, explanations, ids, [unrecorded])


def _as_json(explanation: object) -> msgspec.Raw:
    """As text it takes a third of the memory, and its size is known."""
    return msgspec.Raw(msgspec.json.encode(explanation))


def _ids(rows: RawRows, column: str) -> list[RowId] | None:
    ids = rows.ids(column)
    return ids if ids.count(None) < len(ids) else None
