import os

import pytest
from sklearn.datasets import dump_svmlight_file

pytest.register_assert_rewrite("tests.support")

from tests.support import IRIS, blobs, command, customers, serving, train  # noqa: E402

for name in [name for name in os.environ if name.startswith("MARGINSERVE_")]:
    del os.environ[name]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """A store with one model of each kind. Tests only read it."""
    store = tmp_path_factory.mktemp("zoo") / "store"
    command("train", "--store", store)
    train(customers(), store, name="churn")
    train(IRIS, store, "--kernel", "rbf", name="flowers")
    X, y = blobs(columns=40)
    dump_svmlight_file(X * (abs(X) > 1), y, str(store.parent / "words.txt"), zero_based=False)
    train(store.parent / "words.txt", store, name="words")
    return store


@pytest.fixture(scope="session")
def server(zoo):
    with serving(zoo, workers=2) as started:
        yield started
