"""How large a reply will be, before it is written. A number counts as 22 bytes, as most scores take."""

from marginserve.core.model import Model
from marginserve.serving.http.replies import to_json
from marginserve.serving.models.answer import Answer
from marginserve.serving.models.served import Served

NUMBER_BYTES = 22
WARNING_BYTES = 90  # Beside the feature's name.


def row_bytes(served: Served, chances: int, with_labels: bool) -> int:
    """Of a row with no warning or explanation, and with so many probabilities."""
    fields, label = served.derived(_field_bytes), served.derived(_label_bytes)
    return fields + chances * (NUMBER_BYTES + with_labels * (label + len('{"label":,"probability":}')))


def explanation_bytes(served: Served) -> int:
    """The least, since each named feature has a contribution."""
    return served.derived(_contribution_bytes)


def extra_bytes(answer: Answer) -> int:
    """What its warnings and explanations add."""
    warned = [each for by_feature in answer.prediction.oddities or () for each in by_feature.items()]
    warnings = sum(len(rows) * (len(to_json(name)) + WARNING_BYTES) for name, rows in warned)
    return warnings + sum(map(len, answer.explanations))


def _label_bytes(model: Model) -> int:
    return max(len(to_json(label)) for label in model.classes)


def _field_bytes(model: Model) -> int:
    columns, label = model.sample_prediction.columns(), _label_bytes(model)
    return sum(len(name) + 4 + (NUMBER_BYTES if each.dtype.kind == "f" else label) for name, each in columns.items())


def _contribution_bytes(model: Model) -> int:
    return len(to_json(model.features.names)) + NUMBER_BYTES * len(model.features.names)
