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
    """How the OpenAPI document describes a field."""

    json_type: str | list[str]
    description: str
    required: bool = True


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

    class_index: Ints = field(repr=False)
    rival_index: Ints = field(repr=False)
    unseen: dict[str, Ints] | None = field(repr=False)  # Rows by feature. None if the model can never warn.

    @cached_property
    def warnings(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name, rows in (self.unseen or {}).items():
            message = f"{name}: training never saw this category, so it counts as none of the known ones"
            for row in rows.tolist():
                found.setdefault(row, []).append(message)
        return found

    def columns(self) -> dict[str, NDArray[Any]]:
        """The public fields that apply to this model, in their public order."""
        values = vars(self)
        return {name: values[name] for name in PUBLIC_FIELDS if values[name] is not None}

    def table(self) -> dict[str, NDArray[Any]]:
        """`columns`, and for a model that can warn the warnings as one more, empty where a row has none."""
        if self.unseen is None:
            return self.columns()
        texts = np.full(len(self.score), "", dtype=object)
        texts[list(self.warnings)] = ["; ".join(messages) for messages in self.warnings.values()]
        return self.columns() | {"warnings": texts}


PUBLIC_FIELDS: dict[str, Public] = {
    name: hint.__metadata__[0] for name, hint in Prediction.__annotations__.items() if hasattr(hint, "__metadata__")
}
