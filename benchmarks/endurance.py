"""The service under stalled clients and a long run, and what drift, the prediction log and Flask's dispatch cost it."""

import shutil
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import requests

from benchmarks.load import Call
from benchmarks.measuring import duration
from benchmarks.serving import PROGRAMS, THROUGH_FLASK, numbers, serve_ours, train_ours

SOAK_REQUESTS = 1_000_000
SOAK_SECONDS = 600  # It stops here even if it is short of the requests.


def endurance(_data):
    table = numbers()
    rows = table.drop(columns="label")[:1000].to_numpy().tolist()
    one, many = Call.of("/predict", {"features": rows[0]}), Call.of("/predict", {"instances": rows})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train_ours(folder, "linear", table, "--kernel", "linear")
        with serve_ours(folder, one) as server:
            yield {
                "check": "slowest of 100 requests beside 200 stalled connections",
                "result": _beside_stalled(server, one),
            }
            calls = {"1 row": one, "1,000 rows": many}
            with serve_ours(folder, one, (sys.executable, PROGRAMS / "without_drift.py")) as bare:
                yield from _throughput_lost("drift monitoring", server, bare, calls)
            with serve_ours(folder, one, flags=("--prediction-log", folder / "log")) as logging:
                yield from _throughput_lost("the prediction log", logging, server, calls)
            with serve_ours(folder, one, flags=THROUGH_FLASK) as extended:
                yield from _throughput_lost("Flask's dispatch, with --app", extended, server, calls)
            before, sent, deadline = server.worker_mb(), 0, time.monotonic() + SOAK_SECONDS
            while sent < SOAK_REQUESTS and time.monotonic() < deadline:
                sent += server.load(one, 10)[2]
            yield {
                "check": f"memory before and after {sent:,} requests",
                "result": f"{before:.1f} MB, {server.worker_mb():.1f} MB",
            }
        yield from _health_beside_slow_work(folder, rows)


def _health_beside_slow_work(folder, rows):
    calls = [Call.of("/predict", {"model": f"copy{at}", "instances": rows}) for at in range(200)]
    for at in range(200):
        shutil.copytree(folder / "store" / "linear", folder / "store" / f"copy{at}")
    named = [{f"x{at}": value for at, value in enumerate(row)} for row in rows]
    large = Call.of("/predict", {"model": "linear", "instances": named * 64})
    with serve_ours(folder, calls[0]) as server, ThreadPoolExecutor(1) as pool:
        for call in calls:
            server.send(call)
        works = {
            f"bodies of {len(large.body) / 1e6:.0f} MB": partial(server.send, large),
            "scrapes of 200 models": partial(requests.get, f"{server.url}/metrics", timeout=30),
        }
        for name, work in works.items():
            waits = []
            for _ in range(5):
                running = pool.submit(work)
                while not running.done():
                    waits.append(requests.get(f"{server.url}/healthz", timeout=30).elapsed.total_seconds())
                running.result().raise_for_status()
            yield {"check": f"slowest /healthz beside five {name}", "result": duration(max(waits))}


def _throughput_lost(cause, server, without, calls):
    for size, call in calls.items():
        costs = [1 - server.load(call, 1)[0] / without.load(call, 1)[0] for _ in range(7)]
        yield {"check": f"throughput lost to {cause}, {size}", "result": f"{statistics.median(costs):.1%}"}


def _beside_stalled(server, call):
    with ExitStack() as stack:
        for number in range(200):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))))
            stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\n" + b"Content-Length: 100\r\n\r\n{" * (number % 2))
        return duration(max(server.send(call).elapsed.total_seconds() for _ in range(100)))
