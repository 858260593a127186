"""What every route that names a model or scores rows does first: keep to the limits, and off the event loop."""

from flask import request

from marginserve.errors import RowError
from marginserve.serving.http.body import check_row_count
from marginserve.serving.http.offloading import leave_event_loop
from marginserve.serving.http.refusals import Refusal, invalid
from marginserve.serving.http.row_fields import RequestRows
from marginserve.serving.models.answer import Answer
from marginserve.serving.models.registry import EMPTY_SLOT
from marginserve.serving.models.served import Served
from marginserve.serving.service import Service

# In multiplications, a few milliseconds. Reading and writing a row counts as 10,000.
MAX_INLINE_COST = 5e7
MAX_PROBABILITIES = 1_000_000


def find_model(service: Service, name: str | None, version: int | None) -> Served:
    if version is not None and not service.registry.has_loaded(name, version):
        leave_event_loop()
    return service.registry.find(name, version)


def score(
    service: Service,
    served: Served,
    rows: RequestRows,
    is_pinned: bool,
    explained: bool = False,
    every_class: bool = False,
) -> Answer:
    count = len(rows.rows)
    check_row_count(count, service.settings)
    chances = count * len(served.model.classes) * every_class
    if every_class and served.model.decision.calibration is None:
        raise invalid(("probabilities", f"cannot be given, because version {served.version} has no calibration"))
    if chances > MAX_PROBABILITIES:
        raise Refusal(
            413, f"At most {MAX_PROBABILITIES:,} probabilities, rows times classes, can be asked for at once."
        )
    slot = service.registry.slots.get(served.name, EMPTY_SLOT)
    canary = slot.canary if slot.live is served and not is_pinned else None
    row_cost = max(served.model.row_cost, canary.model.row_cost) if canary else served.model.row_cost
    text_cost = served.model.character_cost and served.model.character_cost * (request.content_length or 0)
    if explained or count * (row_cost + 10_000) + 3000 * chances + text_cost > MAX_INLINE_COST:
        leave_event_loop()
    request_id = request.environ["marginserve.request_id"] if service.prediction_log else ""
    try:
        if canary:
            return service.infer_with_canary(slot, rows, explained, every_class, request_id)
        return service.infer(served, rows, explained, every_class, request_id)
    except RowError as error:
        fault = error.faults[0]
        raise invalid((rows.locate(int(fault.rows[0])), fault.problem)) from None
