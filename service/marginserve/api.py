"""The Python interface."""

import os
from pathlib import Path
from typing import Any

from marginserve.core.model import Model
from marginserve.core.prediction import Prediction
from marginserve.option_types import check_names
from marginserve.options import DECLARED, Options, Validation
from marginserve.release.publishing import Published, Publisher
from marginserve.release.recipe import Recipe
from marginserve.store.versions import Store, default_root

__all__ = ["Model", "Prediction", "Published", "fit", "load", "train"]


def train(
    data: Any,
    *,
    name: str | None = None,
    store: str | os.PathLike[str] | None = None,
    force: bool = False,
    fresh: bool = False,
    scheduler: str | None = None,
    **options: Any,
) -> Published:
    """Do all that `marginserve train` does: read, split, search, fit, test, pass the gate and publish.

    With no option of the model named, a search chooses it. A running service picks the model up by itself. A version
    that the gate holds back is saved, and is not an error: look at `is_live`.

    Args:
        data: A file's path, or a pandas or Polars dataframe that includes the label.
        name: The model's name in the store. By default the file's.
        store: The folder of models. By default $MARGINSERVE_STORE, or ./models.
        force: Go live despite the gate.
        fresh: Inherit nothing from the live version.
        scheduler: The address of a Dask cluster to search on.
        **options: The command's flags, with underscores for dashes and lists for several values, such as
            `label="churn"`, `ignore=["postcode"]` or `C=[1, 10]`. `test` is a file or a dataframe.
            `activate=False` is `--no-activate`. A retrain inherits as the command does.

    Raises:
        MarginserveError: The data or an option is wrong, or the fit was refused. Nothing was saved.

    >>> import marginserve, polars
    >>> frame = polars.DataFrame({"visits": [0, 9, 1, 8, 2, 7] * 5, "churn": ["yes", "no"] * 15})
    >>> done = marginserve.train(frame, name="churn", label="churn")
    >>> done.version, done.is_live, done.model.predict([[1]]).label.tolist()
    (1, True, ['yes'])
    """
    return Publisher(_open_store(store), force, fresh, scheduler).publish(Recipe.of(name, data, options))


def fit(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    nullable: Any = (),
    text: Any = (),
    probability: bool = False,
    threshold: Any = None,
    **options: Any,
) -> Model:
    """Fit exactly what is asked, on every row and every column. Nothing is searched, tested or published.

    Args:
        X: An array, a list of rows or of texts, a SciPy sparse matrix, or a pandas or Polars dataframe. A dataframe's
            columns are read as a file's are, but string ids and mostly different dates are refused.
        y: A label for each row: all text, all numbers or all booleans.
        sample_weight: A number for each row, 0 or more. It multiplies the row's C or learning rate.
        nullable: The columns that may have gaps later though `X` has none there, or "all".
        text: The columns of a dataframe to read as free text, beside those that plainly are.
        probability: Calibrate the model, which takes up to five more fits on a sample of the rows.
        threshold: As `--threshold`. It implies `probability`.
        **options: The flags of `marginserve train` that describe the model, one value each, such as `algorithm`,
            `kernel`, `C`, `scale`, `class_weight` and `positive`.

    Raises:
        MarginserveError: The data or an option is wrong, or the fit was refused.

    >>> import marginserve
    >>> xor = marginserve.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], kernel="rbf")
    >>> xor.predict([[0, 1], [1, 1]]).label.tolist()
    [1, 0]
    """
    from marginserve.data.arrays import from_arrays
    from marginserve.training.fitting.model import fit_model

    check_names(options, Options.declared())
    checked = Options(**options)
    dataset = from_arrays(
        X, y, sample_weight, DECLARED["nullable"].parse("nullable", nullable), DECLARED["text"].parse("text", text)
    )
    dataset = dataset.ready_to_train(checked.positive)
    if not probability and threshold is None:
        return fit_model(dataset, checked)[0]
    from marginserve.training.learning import Goal, learn_exactly

    return learn_exactly(dataset, checked, Goal(Validation(threshold=threshold).threshold))


def load(name: str, version: int | None = None, *, store: str | os.PathLike[str] | None = None) -> Model:
    """Open a saved model.

    Args:
        name: The model's name in the store.
        version: By default the live one.
        store: The folder of models. By default $MARGINSERVE_STORE, or ./models.

    Raises:
        MarginserveError: There is no such model or version, or its file is damaged.

    >>> import marginserve
    >>> _ = marginserve.train("example:iris", name="flowers", label="species")
    >>> marginserve.load("flowers").predict([[5.0, 3.4, 1.5, 0.2]]).label.tolist()
    ['setosa']
    """
    return _open_store(store).load(name, version).model


def _open_store(store: str | os.PathLike[str] | None) -> Store:
    return Store(Path(store or default_root()))
