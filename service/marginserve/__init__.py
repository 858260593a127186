"""From a labelled file to a monitored classifier."""

from typing import TYPE_CHECKING, Any

from marginserve.errors import MarginserveError

if TYPE_CHECKING:
    from marginserve.api import Model, Prediction, Published, fit, load, train

__all__ = ["MarginserveError", "Model", "Prediction", "Published", "fit", "load", "train"]


def __dir__() -> list[str]:
    """So that a shell or a notebook completes the names that are not loaded yet."""
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    # On demand, so that `marginserve --help` does not wait for NumPy.
    if name in __all__:
        from marginserve import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
