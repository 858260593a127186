"""Features taken apart and mixed."""

import numpy as np
import pytest

from marginserve.data.arrays import from_arrays
from marginserve.options import Options
from tests.support import customers


@pytest.mark.parametrize("dropped", [["plan"], ["age", "member"], ["age", "income"]])
def test_dropping_features_is_like_never_having_them(dropped):
    frame = customers().drop(columns="id")
    labels = frame.pop("churn")
    whole, fewer = from_arrays(frame, labels), from_arrays(frame.drop(columns=dropped), labels)
    features, rows = whole.features.without(dropped, whole.rows)
    assert (features.names, list(features.ignored)) == (fewer.features.names, dropped)
    learned, expected = features.learn(rows, Options()), fewer.features.learn(fewer.rows, Options())
    assert np.allclose(learned.vectorise(rows), expected.vectorise(fewer.rows))
    assert np.allclose(learned.vectorise(learned.encode(frame)), expected.vectorise(fewer.rows))
