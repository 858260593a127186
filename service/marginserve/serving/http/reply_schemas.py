"""The bodies of replies, for the OpenAPI document. Replies are built directly, and tests hold them to this."""

from typing import Any

from marshmallow import Schema, fields

from marginserve.core.features.kinds import KINDS
from marginserve.core.prediction import LABEL_TYPES, PUBLIC_FIELDS


def _label(description: str = "", **options: Any) -> fields.Raw:
    return fields.Raw(metadata={"type": LABEL_TYPES, "description": description}, **options)


def _number(description: str, **options: Any) -> fields.Float:
    return fields.Float(metadata={"description": description}, **options)


def _list(item: Any, **options: Any) -> "fields.List[Any]":
    return fields.List(fields.Nested(item) if isinstance(item, type) else item, **options)


class Fault(Schema):
    path = fields.String(required=True)
    message = fields.String(required=True)


class Error(Schema):
    error = fields.String(required=True, metadata={"description": "One sentence."})
    code = fields.String(required=True)
    details = _list(Fault, required=True)


class VectorWeight(Schema):
    index = fields.Integer(required=True)
    weight = _number("Its term in the score.", required=True)


class ClassProbability(Schema):
    label = _label(required=True)
    probability = fields.Float(required=True)


class Word(Schema):
    feature = fields.String(required=True)
    word = fields.String(required=True, metadata={"description": "As the request first spells it."})
    weight = _number("What it adds to the score, in all its places.", required=True)
    starts = _list(
        fields.Integer(), required=True, metadata={"description": "In code points of the text, trimmed and in NFC."}
    )


class Explanation(Schema):
    base_value = _number("With the contributions, it adds up to the score.", required=True)
    contributions = fields.Dict(values=fields.Float(), metadata={"description": "By feature."})
    words = _list(Word, metadata={"description": "Those that pushed most, for a model with text."})
    support_vectors = _list(VectorWeight, metadata={"description": "The weightiest, for a kernel model."})
    remainder = _number("With the base value and the support vectors' weights, it adds up to the score.")


Prediction: Any = Schema.from_dict(
    {
        name: fields.Raw(required=each.required, metadata={"type": each.json_type, "description": each.description})
        for name, each in PUBLIC_FIELDS.items()
    }
    | {
        "id": fields.Raw(metadata={"type": ["string", "number", "null"], "description": "From the id column."}),
        "version": fields.Integer(metadata={"description": "The one that answered this row, while there is a canary."}),
        "probabilities": _list(ClassProbability),
        "warnings": _list(fields.String()),
        "explanation": fields.Nested(Explanation),
    },
    name="Prediction",
)


class Versioned(Schema):
    model = fields.String(required=True)
    version = fields.Integer(required=True)


class OnePrediction(Versioned, Prediction):  # type: ignore[misc]
    pass


class ManyPredictions(Versioned):
    predictions = _list(Prediction, required=True)


class V1Reply(Versioned):
    predictions = _list(Prediction)
    outputs = fields.Dict(metadata={"description": "A list for each field of the prediction."})


class V1Explained(ManyPredictions):
    explanations = _list(Explanation, required=True)


class V1Metadata(Schema):
    model_spec = fields.Dict(required=True)
    metadata = fields.Dict(required=True, metadata={"description": "Its signature_def has one, serving_default."})


class Health(Schema):
    status = fields.String(required=True)


class Drift(Schema):
    rows = fields.Integer(required=True)
    features = fields.Dict(values=fields.Float(), required=True)
    score = _number("Population stability index, as for the features.", allow_none=True)
    inside_margin = _number("The share of the rows.", required=True)


class ModelSummary(Schema):
    name = fields.String(required=True)
    version = fields.Integer(required=True, allow_none=True)
    load_error = fields.String(allow_none=True)
    algorithm = fields.String()
    kernel = fields.String()
    classes = _list(_label())
    positive_class = _label()
    created = fields.String()
    test_accuracy = fields.Float(allow_none=True)
    shadow_version = fields.Integer(allow_none=True)
    canary_version = fields.Integer(allow_none=True)
    canary_share = fields.Float(allow_none=True)
    canary_drift = fields.Nested(Drift, allow_none=True)
    drift = fields.Nested(Drift, allow_none=True)


class ModelList(Schema):
    models = _list(ModelSummary, required=True)


class Feature(Schema):
    name = fields.String(required=True)
    type = fields.String(required=True, metadata={"enum": [*KINDS, "boolean"]})
    nullable = fields.Boolean(required=True)
    categories = _list(fields.String())
    typical = _label("The median, or the commonest category.", required=True)
    range = _list(fields.Float(), metadata={"description": "The 1st and 99th percentiles."})


class ModelDetails(ModelSummary):
    features = _list(Feature)
    ignored_columns = _list(fields.String())
    id_column = fields.String(metadata={"description": "A row's value there comes back as its id."})
    sparse = fields.Dict(values=fields.Integer(), metadata={"description": "first_index and last_index."})
    multiclass = fields.String(metadata={"description": "pairs or rest, with three or more classes."})
    gamma = fields.Float()
    degree = fields.Integer()
    coef0 = fields.Float()
    calibrated = fields.Boolean(metadata={"description": "Whether the model gives probabilities."})
    threshold = _number("The least score of the positive class.")
    threshold_probability = _number("The positive class's probability at that score.")
    bias = fields.Float()
    weight_norm = fields.Float()
    margin = fields.Float()
    support_vectors = fields.Integer()
    versions = _list(fields.Integer(), required=True)
    example = fields.Dict(required=True, metadata={"description": "A body for POST /predict."})


class ModelMap(Schema):
    """The other lists go through x for the first y, then for the next."""

    x = _list(fields.Float(), required=True)
    y = _list(fields.Float(), required=True)
    class_index = _list(fields.Integer(), required=True)
    distance_to_boundary = _list(fields.Float(), required=True)
    distance_to_margin = _list(fields.Float(), required=True)


class V1Models(Schema):
    models = _list(fields.String(), required=True)


class ModelReady(Schema):
    name = fields.String(required=True)
    ready = fields.Boolean(required=True)


class V1Status(ModelReady):
    model_version_status = _list(fields.Dict(), required=True)


class V2Health(Schema):
    live = fields.Boolean(required=True)
    ready = fields.Boolean()


class ServerMetadata(Schema):
    name = fields.String(required=True)
    version = fields.String(required=True)
    extensions = _list(fields.String(), required=True)


class Tensor(Schema):
    name = fields.String(required=True)
    datatype = fields.String(required=True)
    shape = _list(fields.Integer(), required=True)
    data = _list(_label())


class ModelMetadata(Schema):
    name = fields.String(required=True)
    versions = _list(fields.String(), required=True)
    platform = fields.String(required=True)
    inputs = _list(Tensor, required=True)
    outputs = _list(Tensor, required=True)


class InferReply(Schema):
    model_name = fields.String(required=True)
    model_version = fields.String(required=True)
    id = fields.String(required=True)
    outputs = _list(Tensor, required=True)
