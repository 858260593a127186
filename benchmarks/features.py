"""What each feature costs beside a plain linear model, through Python, the command line and HTTP. There is no peer."""

import shlex
import shutil
import tempfile
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd

import marginserve
from benchmarks import text
from benchmarks.commands import run
from benchmarks.datasets import curved, customers
from benchmarks.load import Call
from benchmarks.measuring import MARGINSERVE, duration, race
from benchmarks.serving import serve_ours
from marginserve.option_types import as_flags

SMALL, LARGE = 1000, 100_000
PLAIN = {"C": 1}


def _numbers(rows, classes=2):
    X, y = curved(rows, 20, classes)
    return pd.DataFrame(X.round(6)).add_prefix("x").assign(label=y)


def _with(**columns):
    """Numbers, and more columns that are made from the rows' positions."""
    return lambda rows: _numbers(rows).assign(**{name: make(np.arange(rows)) for name, make in columns.items()})


def _with_gaps(rows):
    frame = customers(rows).rename(columns={"Churn": "label"})
    return frame.mask((np.random.default_rng(0).random(frame.shape) < 0.05) & (frame.columns != "label"))


_TEN_CLASSES, _TEXTS = partial(_numbers, classes=10), partial(text.generated, classes=10)
_IDS = _with(customer=lambda at: [f"C-{each}" for each in at])
_DAYS = _with(day=lambda at: (np.datetime64("2020-01-01") + at * 1000 // len(at)).astype(str))

# Each makes a table of some rows, and names the options to train with.
TRAINING = {
    "plain": (_numbers, PLAIN),
    "the search": (_numbers, {}),
    "ranks": (_numbers, {"scale": "ranks"}),
    "ramps": (_numbers, {"scale": "ramps"}),
    "squared loss": (_numbers, {"loss": "squared"}),
    "a threshold": (_numbers, PLAIN | {"threshold": "recall=0.9"}),
    "a refit": (_numbers, PLAIN | {"refit": True}),
    "ids": (_IDS, PLAIN | {"id": "customer"}),
    "groups": (_with(shop=lambda at: at // 10), PLAIN | {"group": "shop"}),
    "time": (_DAYS, PLAIN | {"time": "day"}),
    "categories with gaps": (_with_gaps, PLAIN),
    "10 classes, pairs": (_TEN_CLASSES, PLAIN),
    "10 classes, rest": (_TEN_CLASSES, {"multiclass": "rest"}),
    "text, 10 classes": (_TEXTS, {}),
}
_SCORED_AS_ANOTHER = ("the search", "squared loss", "a refit", "groups", "time")
SCORING = {name: case for name, case in TRAINING.items() if name not in _SCORED_AS_ANOTHER}
SCORING["RBF on ramps"] = (_numbers, {"kernel": "rbf", "scale": "ramps", "relevance": True})


def training(data):
    """Each run gets a new store, or for the gate a copy of one with a live version."""
    for name, (make, options) in (TRAINING | {"the gate": TRAINING["plain"]}).items():
        if not data.wants(name):
            continue
        row = {"training with": name}
        for rows in (SMALL, LARGE):
            with tempfile.TemporaryDirectory() as folder:
                frame, file, before = make(rows), Path(folder, "rows.csv"), Path(folder, "before")
                frame.to_csv(file, index=False)
                in_python = partial(_train_in_python, frame, options)
                in_python(before if name == "the gate" else Path(folder, "first"))  # Loads the compiled code.
                before.mkdir(exist_ok=True)
                ways = {"Python": in_python, "command": partial(_train_by_command, file, options)}
                times, _ = race({way: partial(_on_a_copy, before, train) for way, train in ways.items()}, rounds=3)
                row |= {f"{way}, {rows:,} rows": duration(seconds) for way, seconds in times.items()}
        yield row


def _train_in_python(frame, options, store):
    return marginserve.train(frame, name="m", label="label", store=store, **options)


def _train_by_command(file, options, store):
    flags = shlex.split(as_flags(options))
    run(MARGINSERVE, "train", file, "--name", "m", "--label", "label", "--store", store, *flags)


def _on_a_copy(store, train):
    with tempfile.TemporaryDirectory() as copy:
        train(shutil.copytree(store, copy, dirs_exist_ok=True))


def scoring(data):
    """Models of 5,000 rows. An HTTP time is the round trip of Python's `http.client`."""
    for name, (make, options) in SCORING.items():
        if not data.wants(name):
            continue
        with tempfile.TemporaryDirectory() as place:
            folder, frame = Path(place), make(LARGE)
            model = _train_in_python(frame[:5000], options, folder / "store").model
            rows = frame.drop(columns="label")
            records = rows[:SMALL].replace({np.nan: None}).to_dict("records")
            ways = {"Python, 1": partial(model.predict, records[0]), f"Python, {LARGE:,}": partial(model.predict, rows)}
            for count in (SMALL, LARGE):
                rows[:count].to_csv(file := folder / f"rows{count}.csv", index=False)
                ways[f"command, {count:,}"] = partial(
                    run, MARGINSERVE, "predict", "m", file, "--store", folder / "store"
                )
            times, _ = race(ways, rounds=3)
            yield {"scoring with": name} | _shown(times | _request_times(folder, records))


def requests(data):
    """What only the service does."""
    cases = {
        "every class's probability": ("10 classes, pairs", {"probabilities": True}),
        "an explanation": ("plain", {"explain": True}),
        "an explanation, RBF on ramps": ("RBF on ramps", {"explain": True}),
        "an explanation, text": ("text, 10 classes", {"explain": True}),
        "a canary, by id": ("ids", {}),
    }
    for name, (model, asked) in cases.items():
        if not data.wants(name):
            continue
        with tempfile.TemporaryDirectory() as place:
            (make, options), folder = SCORING[model], Path(place)
            frame = make(5000)
            _train_in_python(frame, options, folder / "store")
            if "canary" in name:
                _train_in_python(frame, options | {"activate": False}, folder / "store")
                run(MARGINSERVE, "models", "canary", "m", 2, "--share", 0.5, "--store", folder / "store")
            records = frame.drop(columns="label")[:SMALL].to_dict("records")
            yield {"requests with": name} | _shown(_request_times(folder, records, asked))


def _request_times(folder, records, asked=None):
    bodies = {"HTTP, 1": {"features": records[0]}, f"HTTP, {len(records):,}": {"instances": records}}
    calls = {size: Call.of("/predict", body | (asked or {})) for size, body in bodies.items()}
    with (
        serve_ours(folder, calls["HTTP, 1"]) as server,
        closing(HTTPConnection(server.url.removeprefix("http://"))) as connection,
    ):
        return race({size: partial(_round_trip, connection, call) for size, call in calls.items()})[0]


def _round_trip(connection, call):
    connection.request("POST", call.path, call.body, call.headers)
    reply = connection.getresponse()
    body = reply.read()
    if reply.status != 200:
        raise SystemExit(f"{call.path} answered {reply.status}: {body}")


def _shown(times):
    return {way: duration(seconds) for way, seconds in times.items()}
