"""What a model says about rows. Each public field is declared here once, for Python, CSV and every protocol."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from marginserve.core.matrix import Floats, Ints

Label: TypeAlias = str | int | float | bool

LABEL_TYPES = ["string", "number", "boolean"]


class Public(NamedTuple):
    """A field that callers see, as the OpenAPI document describes it."""

    json_type: str | list[str]
    description: str
    required: bool = True
    after_warnings: bool = False  # In a table, so that the columns of earlier releases keep their places.


class Oddities(NamedTuple):
    """What deserves a warning. Each has rows by feature."""

    unseen: dict[str, Ints]
    outliers: dict[str, Ints]


_WARNINGS = (
    "training never saw this category, so it counts as none of the known ones",
    "this value is far outside the range that training saw, so the answer may be wrong",
)


@dataclass(eq=False)
class Prediction:
    """What `Model.predict` returns. Each array has one entry per row.

    Attributes:
        label: The class, as the training data spells it.
        sign: +1 for the positive class and -1 for the other. None with three or more classes.
        score: The value of the decision function. With three or more classes, `label`'s against `runner_up`.
        distance_to_boundary: The score over the norm of w.
        distance_to_margin: Negative for a row inside the margin, which is a close call.
        runner_up: The class whose boundary with `label` is nearest. None with two classes.
        probability: The calibrated chance that `label` is right. None for a model with no calibration.
        probabilities: The chance of each class, with a column for each of the model's `classes`.
        id: The values of the model's id column, if it has one and the rows name it. Otherwise None.
        class_index: The position of `label` in the model's `classes`.
        warnings: A list of sentences for each row that has any, by the row's position.

    >>> import marginserve
    >>> prediction = marginserve.fit([[0], [4]], ["no", "yes"], scale="none").predict([[-1], [3]])
    >>> prediction.label.tolist(), prediction.distance_to_margin.round(3).tolist()
    (['no', 'yes'], [1.0, -1.0])
    """

    label: Annotated[NDArray[Any], Public(LABEL_TYPES, "The class, as the training data spells it.")]
    sign: Annotated[Ints | None, Public("integer", "+1 or -1, with two classes.", required=False)]
    score: Annotated[Floats, Public("number", "Positive means the positive class.")]
    distance_to_boundary: Annotated[Floats, Public("number", "score / norm of w")]
    distance_to_margin: Annotated[Floats, Public("number", "Negative inside the margin.")]
    runner_up: Annotated[
        NDArray[Any] | None, Public(LABEL_TYPES, "With three or more classes, the closest rival.", required=False)
    ]
    probability: Annotated[
        Floats | None,
        Public("number", "The calibrated chance that the label is right.", required=False, after_warnings=True),
    ]

    probabilities: Floats | None = field(repr=False)
    class_index: Ints = field(repr=False)
    rival_index: Ints = field(repr=False)
    oddities: Oddities | None = field(repr=False)  # None if the model can never warn.
    id: NDArray[Any] | None = field(default=None, repr=False)

    @cached_property
    def warnings(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for by_feature, warning in zip(self.oddities or ({}, {}), _WARNINGS, strict=True):
            for name, rows in by_feature.items():
                message = f"{name}: {warning}"
                for row in rows.tolist():
                    found.setdefault(row, []).append(message)
        return found

    def columns(self) -> dict[str, NDArray[Any]]:
        """The public fields that apply to this model, in their public order."""
        values = vars(self)
        return {name: values[name] for name in PUBLIC_FIELDS if values[name] is not None}

    def table(self) -> dict[str, NDArray[Any]]:
        """`columns`, and for a model that can warn the warnings as one more, empty where a row has none."""
        columns = self.columns()
        if self.oddities is None:
            return columns
        texts = np.full(len(self.score), "", dtype=object)
        texts[list(self.warnings)] = ["; ".join(messages) for messages in self.warnings.values()]
        later = {name: columns.pop(name) for name in list(columns) if PUBLIC_FIELDS[name].after_warnings}
        return columns | {"warnings": texts} | later


PUBLIC_FIELDS: dict[str, Public] = {
    name: hint.__metadata__[0] for name, hint in Prediction.__annotations__.items() if hasattr(hint, "__metadata__")
}
