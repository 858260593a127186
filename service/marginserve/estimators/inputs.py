"""scikit-learn's checks of input. They take longer than a small fit, so plain arrays are seen to pass without them."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from marginserve.core.matrix import all_finite

_INPUT = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}


def training_input(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """It also notes the number and names of the features in the estimator."""
    if _are_plain_rows(estimator, X) and are_plain_labels(y, len(X)):
        estimator.n_features_in_ = X.shape[1]
        return X, y
    X, y = validate_data(estimator, X, y, **_INPUT)
    if not are_plain_labels(y, len(y)):
        check_classification_targets(y)
    return X, y


def scoring_input(estimator: Any, X: Any) -> Any:
    if _are_plain_rows(estimator, X) and X.shape[1] == estimator.n_features_in_:
        return X
    return validate_data(estimator, X, reset=False, **_INPUT)


def are_plain_labels(y: Any, count: int) -> bool:
    """A flat array of so many strings, booleans or whole numbers."""
    if type(y) is not np.ndarray or y.shape != (count,):
        return False
    return y.dtype.kind in "biuU" or (y.dtype == np.float64 and bool(((np.rint(y) == y) & (abs(y) < 2**53)).all()))


def _are_plain_rows(estimator: Any, X: Any) -> bool:
    """A table of finite doubles, for an estimator that expects no column names."""
    is_table = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0
    return is_table and not hasattr(estimator, "feature_names_in_") and all_finite(X)
