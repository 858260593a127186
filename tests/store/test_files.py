import hashlib
import json
import os
from pathlib import Path

import joblib
import numpy as np
import pytest

import marginserve
from marginserve.errors import StoreError
from tests.support import customers, train

FORMAT_1 = Path(__file__).with_name("format_1")


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def file(store):
    train(customers(), store)
    return store / "m" / "1" / "model.joblib"


def replace_with(file, data):
    """With a matching checksum, as someone who can write to the store would make it."""
    joblib.dump(data, file)
    manifest = json.loads(file.with_name("manifest.json").read_text())
    manifest["model_sha256"] = hashlib.sha256(file.read_bytes()).hexdigest()
    file.with_name("manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("name", ["linear", "kernel", "sparse"])
def test_format_1_always_loads_and_scores_the_same(name):
    """Never make these files again: they stand for what users have saved."""
    case = json.loads((FORMAT_1 / "expected.json").read_text())[name]
    prediction = marginserve.load(name, store=FORMAT_1).predict(case["rows"])
    for field, values in case["prediction"].items():
        assert getattr(prediction, field).tolist() == pytest.approx(values, abs=1e-9)


def test_the_file_is_plain_data_that_joblib_reads(file):
    assert joblib.load(file)["format"] == 2
    assert b"marginserve." not in file.read_bytes()


@pytest.mark.parametrize("wrap", [lambda payload: payload, lambda payload: {"w": np.array([payload])}])
def test_loading_runs_no_code(file, store, tmp_path, wrap):
    replace_with(file, wrap(Payload(tmp_path / "ran")))
    with pytest.raises(StoreError, match="cannot be loaded"):
        marginserve.load("m", store=store)
    assert not (tmp_path / "ran").exists()
    joblib.load(file)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data | {"format": 3}, "format 3, newer.*upgrade"),
        (lambda data: [1, 2], "not a marginserve model"),
        (lambda data: data | {"scorer": {"weights": np.zeros((1, 1))}}, "damaged"),
        (lambda data: data | {"bias": np.array([np.nan])}, "damaged"),
    ],
)
def test_foreign_and_newer_files(file, store, change, message):
    replace_with(file, change(joblib.load(file)))
    with pytest.raises(StoreError, match=message):
        marginserve.load("m", store=store)


def test_any_cut_or_altered_byte_is_noticed(file, store):
    content = file.read_bytes()
    for at in np.random.default_rng(0).integers(len(content), size=100):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            file.write_bytes(damaged)
            with pytest.raises(StoreError, match="m version 1 cannot be loaded"):
                marginserve.load("m", store=store)


@pytest.mark.parametrize("name", ["../store/m", "", "m/1", "nothing"])
def test_a_name_is_never_a_path(file, store, name):
    with pytest.raises(StoreError, match="There is no model"):
        marginserve.load(name, store=store)
