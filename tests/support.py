"""Real commands, files and servers for the tests."""

import csv
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from marginserve.cli.main import cli
from marginserve.store.log_folder import log_files

ROOT = Path(__file__).parent.parent
MARGINSERVE = str(Path(sys.executable).with_name("marginserve"))
IRIS = ROOT / "service" / "marginserve" / "examples" / "iris.csv"
FLOWER = {"petal_length": 4.4, "sepal_width": 3.2}


def command(*arguments, code=0):
    """Runs the command line in this process, which spares each call a second of imports."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        result = CliRunner().invoke(cli, [str(each) for each in arguments], catch_exceptions=False)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert result.exit_code == code, result.output
    return result


def train(data, store, *flags, name="m", code=0, search=False):
    """`data` is a file or a dataframe. Returns the manifest, or the message if nothing was saved.

    Unless asked to search, it names the linear kernel, which is quicker. A later flag overrides that.
    """
    flags = flags if search or "--tune" in flags else ("--kernel", "linear", *flags)
    if isinstance(data, pd.DataFrame):
        data = write(Path(store).parent / f"{name}.csv", data.to_csv(index=False))
    result = command("train", data, "--name", name, "--store", store, "--json", *flags, code=code)
    return json.loads(result.stdout) if result.stdout else result.stderr


def predict(data, store, *flags, name="m"):
    return list(csv.DictReader(io.StringIO(command("predict", name, data, "--store", store, *flags).stdout)))


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def blobs(rows=200, columns=3, classes=2, noise=0.5, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    signal_ = X @ np.random.default_rng(classes).normal(size=(columns, classes))
    y = (signal_ + noise * random.normal(size=(rows, classes))).argmax(axis=1)
    y[:classes] = range(classes)
    return X, y


def customers(rows=300, seed=0):
    """Numbers, a category, a boolean, gaps and an id."""
    random = np.random.default_rng(seed)
    age, income = random.integers(18, 80, rows), random.uniform(1000, 9000, rows).round(2)
    plan, member = random.choice(["basic", "café", "pro"], rows), random.random(rows) < 0.5
    leaning = (age - 50) / 15 + (plan == "pro") - member + 0.3 * random.normal(size=rows)
    income[random.random(rows) < 0.1] = np.nan
    columns = {"id": np.arange(rows) + 1, "age": age, "income": income, "plan": plan, "member": member}
    return pd.DataFrame(columns | {"churn": np.where(leaning > 0, "yes", "no")})


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def log_lines(folder):
    return [json.loads(line) for file in log_files(folder) for line in file.read_text().splitlines()]


def program(name):
    """CI installs every outside program. Elsewhere a test that needs a missing one is skipped."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(requests.ConnectionError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)


@contextmanager
def process(arguments, log, **options):
    """A process group that ends with the block."""
    with log.open("wb") as output:
        started = subprocess.Popen(
            list(map(str, arguments)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield started
    finally:
        started.terminate()
        with suppress(subprocess.TimeoutExpired):
            started.wait(3)
        with suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


class Server:
    def __init__(self, master, port, log):
        self.master, self.port, self.log, self.url = master, port, log, f"http://127.0.0.1:{port}"

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=60, **options)

    def post(self, path, **options):
        return requests.post(self.url + path, timeout=60, **options)

    def predict(self, **body):
        return self.post("/predict", json=body)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def samples(self):
        return [each for family in text_string_to_metric_families(self.get("/metrics").text) for each in family.samples]

    def metric(self, name, **labels):
        """The sum of the matching samples, or None."""
        found = [
            each.value
            for each in self.samples()
            if each.name == f"marginserve_{name}" and labels.items() <= each.labels.items()
        ]
        return sum(found) if found else None

    def entries(self):
        return [
            json.loads(line)
            for line in self.log.read_text().splitlines()
            if line.startswith("{") and line.endswith("}")
        ]

    def workers(self):
        return [entry["pid"] for entry in self.entries() if entry["message"] == "Worker ready"]


@contextmanager
def serving(store, *flags, workers=1, executable=MARGINSERVE, **variables):
    port = free_port()
    log = Path(store).parent / f"serve-{port}.log"
    arguments = [executable, "serve", "--store", store, "--bind", f"127.0.0.1:{port}", "--workers", workers, *flags]
    with process(arguments, log, env=os.environ | variables, cwd=ROOT if "--app" in flags else log.parent) as master:
        server = Server(master, port, log)
        eventually(lambda: len(server.workers()) >= workers and server.get("/healthz").ok, 30)
        yield server


@contextmanager
def traffic(url, body, threads=3, seconds=60):
    """Yields a list that fills with each reply's JSON, or with the exception that a request met."""
    results, stop, deadline = [], threading.Event(), time.monotonic() + seconds

    def call():
        while not stop.wait(0.002) and time.monotonic() < deadline:
            try:
                results.append(requests.post(f"{url}/predict", json=body, timeout=10).json())
            except requests.RequestException as error:
                results.append({"error": repr(error)})

    callers = [threading.Thread(target=call) for _ in range(threads)]
    for caller in callers:
        caller.start()
    try:
        yield results
    finally:
        stop.set()
        for caller in callers:
            caller.join()
