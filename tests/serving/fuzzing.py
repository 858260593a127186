"""Sound requests of every protocol, and seeded mutations of them."""

import json

import numpy as np

from tests.support import FLOWER

INFER = "/v2/models/iris-svm/infer"
ODD = [
    None,
    True,
    "",
    "x",
    "17",
    -1,
    0,
    1,
    2**31,
    2**64,
    1e308,
    0.5,
    [],
    {},
    [[]],
    [None],
    {"a": {}},
    [1, 2],
    [[1, 2]],
    "BYTES",
    "BOOL",
]


def mutated(value, random):
    if isinstance(value, dict | list) and value and random.random() < 0.85:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        key, copy = keys[random.integers(len(keys))], value.copy()
        if random.random() < 0.15:
            del copy[key]
        else:
            copy[key] = mutated(copy[key], random)
        return copy
    return ODD[random.integers(len(ODD))]


def tensor(shape, data):
    return {"name": "x", "shape": shape, "datatype": "FP64", "data": data}


def sound_requests():
    """Each is a path, a document, and the bytes that follow it."""
    many, customer = [[1.5, 2.5]] * 500, {"age": [30], "income": [None], "plan": ["pro"], "member": [True]}
    binary = [
        {"name": name, "shape": [2], "datatype": kind, "parameters": {"binary_data_size": size}}
        for name, kind, size in (
            ("age", "FP32", 8),
            ("income", "INT8", 2),
            ("plan", "BYTES", 14),
            ("member", "BOOL", 2),
        )
    ]
    content = np.float32([30, 40]).tobytes() + b"\1\2" + b"\3\0\0\0pro" * 2 + b"\1\0"
    return [
        ("/predict", {"model": "churn", "features": [30, None, "pro", True], "explain": True}, b""),
        ("/predict", {"model": "words", "version": 1, "instances": [{"3": 1.0}, [0] * 40], "explain": True}, b""),
        ("/predict", {"model": "iris-svm", "instances": [FLOWER, [1, 2]]}, b""),
        ("/predict", {"model": "iris-svm", "instances": many}, b""),
        ("/v1/models/churn:predict", {"inputs": customer}, b""),
        ("/v1/models/iris-svm:predict", {"inputs": many}, b""),
        ("/v1/models/iris-svm:explain", {"inputs": {"features": many[:2]}, "probabilities": 1}, b""),
        (INFER, {"id": "a", "inputs": [tensor([2, 2], [[4.5, 3.25], [6, 3]])], "outputs": [{"name": "label"}]}, b""),
        (INFER, {"inputs": [tensor([500, 2], many)]}, b""),
        ("/v2/models/churn/infer", {"inputs": binary, "parameters": {"binary_data_output": True}}, content),
    ]


def mutated_requests(random, count):
    """`count` for each sound request: a path, its JSON, and the bytes that follow."""
    seeds = sound_requests()
    for path, seed, tail in seeds:
        for attempt in range(count):
            head, raw = json.dumps(mutated(seed, random) if attempt % 4 else seed).encode(), bytearray(tail)
            if raw and attempt % 2 == 0:
                raw[random.integers(len(raw))] = random.choice([0, 127, 128, 255])
            is_astray = attempt % 20 == 19  # Any body, at any route.
            yield seeds[random.integers(len(seeds))][0] if is_astray else path, head, bytes(raw)
