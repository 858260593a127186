"""The forms that numbers can take in a vector: the values of the option `scale`."""

from typing import Any, TypeAlias

from marginserve.core.features.ramps import Ramps, Ranks
from marginserve.core.features.scaling import Scaling
from marginserve.core.matrix import Floats

Form: TypeAlias = Scaling | Ranks | Ramps

_BY_QUANTILES: dict[str, type[Ranks | Ramps]] = {"ranks": Ranks, "ramps": Ramps}


def learn_form(rows: Floats, scale: str) -> Form:
    return _BY_QUANTILES[scale].learn(rows) if scale in _BY_QUANTILES else Scaling.learn(rows, scale)


def form_to_plain(form: Form) -> dict[str, Any]:
    name = next((name for name, kind in _BY_QUANTILES.items() if isinstance(form, kind)), "scaling")
    return {name: form.field_values()}


def form_from_plain(data: dict[str, Any]) -> Form:
    ((name, values),) = data.items()
    return Scaling(**values) if name == "scaling" else _BY_QUANTILES[name](**values)
