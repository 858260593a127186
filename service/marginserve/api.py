"""The Python interface."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from marginserve.core.model import Model, Prediction

__all__ = ["Model", "Prediction", "fit", "load"]


def fit(X: Any, y: Any, *, sample_weight: Any = None, **options: Any) -> Model:
    """Train on every row of an array, sparse matrix or dataframe. Nothing is published.

    The options are `algorithm`, `kernel`, `C`, `gamma`, `degree`, `coef0`, `learning_rate`, `epochs`,
    `averaged`, `scale`, `class_weight`, `positive`, `seed` and `memory_mb`, as for `marginserve train`.
    """
    from marginserve.data.arrays import from_arrays
    from marginserve.options import Options
    from marginserve.training.fitting.model import fit_model

    weights = None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    return fit_model(replace(from_arrays(X, y), weights=weights), Options(**options))


def load(name: str, version: int | None = None, *, store: str | os.PathLike[str] | None = None) -> Model:
    """The live version of a model, or the one given. The store defaults to $MARGINSERVE_STORE, or ./models."""
    from marginserve.store.versions import Store

    return Store(Path(store or os.environ.get("MARGINSERVE_STORE") or "models")).load(name, version).model
