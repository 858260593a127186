"""What every route that scores does: read the body, find the model, keep to the limits, and go a slice at a time."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from marginserve.errors import RowError
from marginserve.serving.http.call import Call
from marginserve.serving.http.reading.json_text import SHORT_BYTES, JsonReader, Paths, check_row_count, parsed_bytes
from marginserve.serving.http.reading.long_json import parse_long
from marginserve.serving.http.reading.row_fields import Locate, RequestRows
from marginserve.serving.http.reading.row_sources import RowSource
from marginserve.serving.http.refusals import Refusal, invalid
from marginserve.serving.http.steps import SMALL_BYTES, STEP_SECONDS, Outlook, Steps, in_background
from marginserve.serving.http.writing import sizes
from marginserve.serving.models.answer import Answer
from marginserve.serving.models.inference import Inference
from marginserve.serving.models.served import Served
from marginserve.serving.service import Service

MAX_PROBABILITIES = 1_000_000
MAX_EXPLAINED_ROWS = 10_000
AT_ONCE_SECONDS = 0.0005  # A small body with no more work than this, or with one row, waits for nothing.
SLICE_BYTES = 2**19  # Of JSON that is still to be parsed.

Piece = TypeVar("Piece")


class Question(msgspec.Struct, gc=False):
    served: Served
    is_pinned: bool
    rows: RowSource
    locate: Locate
    body_bytes: int  # After any decompression.
    likeliest: int = 0  # How many classes' probabilities are wanted.
    explained: bool = False
    by_column: bool = False  # Then probabilities come for all classes, and without their labels.


def parse_json(reader: JsonReader, text: bytes, paths: Paths) -> Steps[Any]:
    if len(text) <= SHORT_BYTES:
        return reader.parse(text, paths)
    return (yield from parse_long(reader, text, paths))


def find_model(service: Service, name: str | None, version: int | None, body_bytes: int) -> Steps[Served]:
    if version is None or service.registry.has_loaded(name, version):
        return service.registry.find(name, version)
    return (yield from in_background(partial(service.registry.find, name, version), parsed_bytes(body_bytes)))


def score(
    service: Service, call: Call, question: Question, write: Callable[[Answer], Piece]
) -> Steps[tuple[Served, list[Piece]]]:
    """The version to name in the reply, and what `write` makes of each slice's answer."""
    served, rows, count = question.served, question.rows, question.rows.count
    inference = Inference(service, served, count, question.is_pinned, question.explained, question.likeliest > 0)
    _check_limits(service, question)
    if question.body_bytes <= SMALL_BYTES and (
        count == 1 or count * _row_seconds(inference, question) <= AT_ONCE_SECONDS
    ):
        answer = _score_slice(inference, call, question, 0, count)
        piece = write(answer)
        inference.record(answer)
        return answer.served, [piece]

    reply_room, row_seconds = _reply_room(service, question), _row_seconds(inference, question)
    held, answers, start = parsed_bytes(question.body_bytes, rows.is_array), [], 0
    while start < count:
        yield Outlook((count - start) * row_seconds, held)
        stop = min(count, start + max(1, int(STEP_SECONDS / row_seconds)))
        while stop - start > 1 and rows.unparsed_bytes(start, stop) > SLICE_BYTES:
            stop = (start + stop) // 2
        answers.append(_score_slice(inference, call, question, start, stop))
        reply_room, start = reply_room - sizes.extra_bytes(answers[-1]), stop
        if reply_room < 0:
            raise _reply_too_large(service)
    pieces, has_ids = [], any(answer.ids for answer in answers)
    for answer in answers:
        if has_ids and not answer.ids:
            answer.ids = [None] * len(answer.prediction.score)
        pieces.append(write(answer))
        answer.explanations = []
        if len(answers) > 1:
            yield Outlook(0)
    for answer in answers:
        inference.record(answer)
        if len(answers) > 1:
            yield Outlook(0)
    return (answers[0].served if len({answer.served for answer in answers}) == 1 else served), pieces


def _score_slice(inference: Inference, call: Call, question: Question, start: int, stop: int) -> Answer:
    source, locate = question.rows, partial(_shifted, question.locate, start) if start else question.locate
    size = question.body_bytes
    own_bytes = source.unparsed_bytes(start, stop) if size > SHORT_BYTES else 0  # Known only of a long JSON list.
    row_bytes = own_bytes / (stop - start) if own_bytes else size / source.count
    try:
        return inference.score(RequestRows(source.cut(start, stop), locate, row_bytes), call.id)
    except RowError as error:
        fault = error.faults[0]
        raise invalid((locate(int(fault.rows[0])), fault.problem)) from None


def _shifted(locate: Locate, start: int, at: int) -> str:
    return locate(start + at)


def _check_limits(service: Service, question: Question) -> None:
    served, count = question.served, question.rows.count
    check_row_count(count, service.settings)
    if question.likeliest:
        if served.model.decision.calibration is None:
            raise invalid(("probabilities", f"cannot be given, because version {served.version} has no calibration"))
        if count * len(served.model.classes) > MAX_PROBABILITIES:
            limit = f"{MAX_PROBABILITIES:,} probabilities, rows times classes,"
            raise Refusal(413, f"At most {limit} can be asked for at once.")
    if question.explained and count > MAX_EXPLAINED_ROWS:
        raise Refusal(413, f"At most {MAX_EXPLAINED_ROWS:,} rows can be explained in one request.")


def _reply_room(service: Service, question: Question) -> int:
    """The bytes that the reply has left for warnings and explanations."""
    served, count, classes = question.served, question.rows.count, len(question.served.model.classes)
    chances = classes if question.likeliest and question.by_column else min(classes, question.likeliest)
    room = service.settings.max_reply_bytes - count * sizes.row_bytes(served, chances, not question.by_column)
    if room < (count * sizes.explanation_bytes(served) if question.explained else 0):
        raise _reply_too_large(service)
    return room


def _reply_too_large(service: Service) -> Refusal:
    return Refusal(
        413,
        f"The reply, with its warnings and explanations, would be over the limit of "
        f"{service.settings.max_reply_bytes:,} bytes: send fewer rows, or raise --max-reply-mb.",
    )


def _row_seconds(inference: Inference, question: Question) -> float:
    """A rough estimate, from reading a row to writing its answer."""
    model = max((each.model for each in inference.versions), key=attrgetter("row_cost"))
    row_bytes = question.body_bytes / question.rows.count
    cells = min(model.features.count, row_bytes)  # A sparse row has few.
    scoring = 5e-11 * model.row_cost + 1e-10 * model.character_cost * row_bytes
    seconds = 1e-6 + scoring + cells * (3e-7 if model.features.spelled or not question.rows.is_array else 1e-8)
    if question.body_bytes > SHORT_BYTES:  # Then its rows are still to be parsed.
        seconds += 3e-9 * row_bytes
    if question.likeliest:
        seconds += 4e-7 * len(model.classes)
    if question.explained:
        seconds += 5e-5 + 6e-7 * cells + 10 * scoring
    return seconds
