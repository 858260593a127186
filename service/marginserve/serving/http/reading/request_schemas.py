"""The bodies of requests, as marshmallow schemas. They validate, and the OpenAPI document is made from them.

What a row must hold depends on the model, so `row_fields` checks the rows once the model is known.
"""

from typing import Any, ClassVar

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate

from marginserve.serving.http.reading.row_sources import LIST_TYPES
from marginserve.serving.http.reading.tensors import DATATYPES
from marginserve.serving.http.refusals import from_marshmallow, invalid

MAX_KEYS = 64
MAX_TENSORS = 10_000

_CELL = {"type": ["number", "string", "boolean", "null"]}
_ROW = {
    "description": "An object keyed by feature name (by index, for a sparse model), or a list in the model's order.",
    "anyOf": [{"type": "object"}, {"type": "array", "items": _CELL}],
}


def _messages(invalid: str) -> dict[str, Any]:
    messages = {"required": "is missing", "null": "may not be null", "invalid": invalid, "type": invalid}
    return {"error_messages": messages}


def _text(description: str, **options: Any) -> fields.String:
    return fields.String(metadata={"description": description}, **_messages("must be a string"), **options)


def _whole(least: int, description: str = "", **options: Any) -> fields.Integer:
    within = validate.Range(least, 2**31 - 1, error="must be from {min} to {max}")
    details = _messages("must be a whole number") | options
    return fields.Integer(strict=True, validate=within, metadata={"description": description}, **details)


class Flag(fields.Boolean):
    """marshmallow's own takes "yes" and 1."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise ValidationError("must be true or false")
        return value


class HowMany(fields.Field[int]):
    """true for all, false for none, or a count."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> int:
        if not isinstance(value, int) or (value < 1 and value is not False):
            raise ValidationError("must be true, false, or a whole number from 1")
        return 2**31 if value is True else min(int(value), 2**31)


def _probabilities() -> HowMany:
    description = "Add each class's probability, likeliest first: true for all, or a number for that many."
    return HowMany(metadata={"type": ["boolean", "integer"], "minimum": 1, "description": description}, **_messages(""))


class Unopened(fields.Raw):
    """A list that is checked later, as a whole."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Any:
        if not isinstance(value, LIST_TYPES) or not len(value):
            raise ValidationError("must be a list, and not an empty one")
        return value


class ShortList(fields.List[Any]):
    """The length is checked before the items are, so that a long list costs nothing."""

    def __init__(self, item: Any, least: int, most: int, **options: Any) -> None:
        metadata = {"minItems": least, "maxItems": most}
        super().__init__(item, metadata=metadata, **_messages("must be a list"), **options)

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> list[Any]:
        least, most = self.metadata["minItems"], self.metadata["maxItems"]
        if not isinstance(value, list) or not least <= len(value) <= most:
            raise ValidationError(f"must be a list of {least} to {most} items")
        return super()._deserialize(value, attr, data, **kwargs)


def _instances() -> Unopened:
    metadata = {"description": "Many rows.", "type": "array", "items": _ROW, "minItems": 1}
    return Unopened(metadata=metadata, **_messages(""))


class Body(Schema):
    error_messages: ClassVar[dict[str, str]] = {"unknown": "is not a known key", "type": "must be an object"}  # type: ignore[misc]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._names = frozenset(self.fields)
        self._by_keys: dict[frozenset[str], Schema] = {}

    def check(self, document: Any) -> dict[str, Any]:
        if isinstance(document, dict) and len(document) > MAX_KEYS:
            raise invalid(("", 'has too many keys: a row belongs under "features" or "instances"'))
        try:
            checked: dict[str, Any] = self.load(document)
        except ValidationError as error:
            # marshmallow lists unknown keys in an order that differs from worker to worker.
            faults = sorted(error.messages_dict.items(), key=lambda item: "" if item[0] in self._names else item[0])
            raise from_marshmallow(dict(faults)) from None
        return checked

    def load(self, data: Any, **options: Any) -> Any:
        """By this schema less the optional fields that `data` leaves out, since each takes a microsecond."""
        keys = self._names.intersection(data) if type(data) is dict else self._names
        if keys not in self._by_keys:
            wanted = [name for name, field in self.fields.items() if name in keys or field.required]
            self._by_keys[keys] = type(self)(only=wanted)
        return Schema.load(self._by_keys[keys], data, **options)


class PredictRequest(Body):
    """Give either `features` or `instances`."""

    model = _text("May be left out if the store has one model, or a default is set.", allow_none=True)
    version = _whole(1, "Pins a version. By default the live one.", allow_none=True)
    features = fields.Raw(metadata=_ROW, **_messages(""))
    instances = _instances()
    explain = Flag(metadata={"description": "Add what makes up each score."}, **_messages(""))
    probabilities = _probabilities()


class V1Request(Body):
    """Give either `instances` or `inputs`."""

    instances = _instances()
    inputs = fields.Raw(
        metadata={"description": "A list of rows, bare or under one name, or a list for each feature."}, **_messages("")
    )
    probabilities = _probabilities()
    signature_name = _text("Ignored.")
    parameters = fields.Raw(metadata={"description": "Ignored."})


class Extensible(Body):
    """Clients of the Open Inference Protocol add keys of their own."""

    class Meta:
        unknown = EXCLUDE


class Parameters(Extensible):
    binary_data_size = _whole(0, "Of an input: its bytes after the JSON.")
    binary_data = Flag(metadata={"description": "Of an output: send it as bytes."}, **_messages(""))
    binary_data_output = Flag(metadata={"description": "Of a request: send all outputs as bytes."}, **_messages(""))


class InputTensor(Extensible):
    name = _text("Any name for a single tensor of rows, or a feature's name.", required=True)
    shape = ShortList(_whole(1), 0, 2, required=True)
    datatype = _text("", required=True, validate=validate.OneOf(list(DATATYPES), error="must be one of {choices}"))
    data = Unopened(metadata={"description": "Flat or nested.", "type": "array", "minItems": 1}, allow_none=True)
    parameters = fields.Nested(Parameters, allow_none=True)


class WantedOutput(Extensible):
    name = _text("A field of the prediction.", required=True)
    parameters = fields.Nested(Parameters, allow_none=True)


class InferRequest(Extensible):
    id = _text("Returned in the reply.", allow_none=True, validate=validate.Length(max=1000, error="is too long"))
    inputs = ShortList(fields.Nested(InputTensor), 1, MAX_TENSORS, required=True)
    outputs = ShortList(fields.Nested(WantedOutput), 0, 16, allow_none=True)
    parameters = fields.Nested(Parameters, allow_none=True)


def one_of(body: dict[str, Any], first: str, second: str) -> str:
    if (first in body) == (second in body):
        raise invalid((first, f'or "{second}" must be given, but not both'))
    return first if first in body else second
