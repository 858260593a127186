"""One worker under ten times the load that it can serve, and under the requests that take the most memory."""

import gzip
import json
import tempfile
from collections import Counter
from operator import methodcaller
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.callers import beside_probes
from benchmarks.datasets import curved
from benchmarks.load import Call
from benchmarks.measuring import duration
from benchmarks.serving import THROUGH_FLASK, numbers, serve_ours, train_ours

WARM_SECONDS, SECONDS = 1.5, 3
MIX_SECONDS = 10
EXTENDED = "the same, with --app"
BODY_BYTES = 2**25 - 1000  # Just under the default limit.


def overload(data):
    table = numbers()
    rows = table.drop(columns="label").to_numpy().tolist()
    one = Call.of("/predict", {"model": "linear", "features": rows[0]})
    works = {
        "1,000 rows, linear": {"model": "linear", "instances": rows[:1000]},
        "1,000 rows, RBF": {"model": "rbf", "instances": rows[:1000]},
        "200 rows, RBF, explained": {"model": "rbf", "instances": rows[:200], "explain": True},
        "16,000 rows, RBF": {"model": "rbf", "instances": rows * 2},
    }
    with tempfile.TemporaryDirectory() as name:
        for model in ("linear", "rbf"):
            train_ours(Path(name), model, table, "--kernel", model)
        with serve_ours(Path(name), one) as server:
            for work, body in works.items():
                if data.wants(work):
                    yield from _under_overload(server, work, Call.of("/predict", body), one)


def _under_overload(server, work, call, one):
    """The peak is measured before and after each flood, since the machine's speed wanders."""

    def measure(start):
        """What the callers got once the queue had filled, and what one-row requests got throughout."""
        outcomes, probes = beside_probes(server, one, WARM_SECONDS + SECONDS, [(call, start)])
        return [each for each in outcomes if each.ended > WARM_SECONDS], probes

    peak = _rate(measure(methodcaller("in_turn", 4))[0], 200)
    floods = {
        "ten times the peak rate": methodcaller("at_rate", 10 * peak),
        "160 that retry at once": methodcaller("in_turn", 160),
    }
    for load, start in floods.items():
        outcomes, probes = measure(start)
        before, peak = peak, _rate(measure(methodcaller("in_turn", 4))[0], 200)
        refused = [each.seconds for each in outcomes if each.status == 503]
        yield {
            "work": work,
            "load": load,
            "peak rate": f"{(before + peak) / 2:,.0f}",
            "replies a second": f"{len(outcomes) / SECONDS:,.0f}",
            "useful work": f"{2 * _rate(outcomes, 200) / (before + peak):.0%}",
            "median 503": duration(np.median(refused)) if refused else "-",
            "one row, p99": duration(np.quantile([each.seconds for each in probes], 0.99)),
            "one row, failed": sum(each.status != 200 for each in probes),
        }


def _rate(outcomes, status):
    return sum(each.status == status for each in outcomes) / SECONDS


def worker_memory(data):
    one = Call.of("/predict", {"model": "wide", "features": [0] * 300})
    with tempfile.TemporaryDirectory() as name:
        X, y = curved(400, 300)
        train_ours(Path(name), "wide", pd.DataFrame(X).add_prefix("x").assign(label=y), "--kernel", "linear")
        coded = pd.DataFrame(np.where(X[:, :60] > 0, "a", "b")).add_prefix("c").assign(label=y)
        train_ours(Path(name), "coded", coded, "--kernel", "linear")
        mixes = _mixes()
        everything = [each for own in mixes.values() for each in own]
        for mix, groups in (mixes | {"all of these at once": everything, EXTENDED: everything}).items():
            if data.wants(mix):
                with serve_ours(Path(name), one, flags=THROUGH_FLASK if mix == EXTENDED else ()) as server:
                    starts = [(call, methodcaller("in_turn", count, **how)) for call, count, how in groups]
                    outcomes, probes = beside_probes(server, one, MIX_SECONDS, starts)
                    statuses = sorted(Counter(each.status for each in outcomes).items())
                    yield {
                        "callers": mix,
                        "statuses read": ", ".join(f"{count:,} of {status}" for status, count in statuses) or "-",
                        "peak memory": f"{server.peak_mb():.0f} MB",
                        "one row, slowest": duration(max(each.seconds for each in probes)),
                    }


def _mixes():
    """Each group is a call, how many callers make it, and how they behave."""

    def filled(start, item, end, size=BODY_BYTES):
        return start + b",".join([item] * ((size - len(start + end)) // (len(item) + 1))) + end

    def batch(model, cell, width, size, more=b""):
        row = b"[%b]" % b",".join([cell] * width)
        return Call("/predict", filled(b'{"model":"%b",%b"instances":[' % (model, more), row, b"]}", size))

    odd = '"Ā"'.encode()  # The JSON value that takes the most memory for its size.
    zeros, warned = batch(b"wide", b"0", 300, BODY_BYTES), batch(b"coded", odd, 60, 4_500_000)
    tensor = {"name": "x", "shape": [100_000, 300], "datatype": "INT8", "parameters": {"binary_data_size": 30_000_000}}
    head = json.dumps({"inputs": [tensor]}).encode()
    binary = Call("/v2/models/wide/infer", head + bytes(30_000_000), {"Inference-Header-Content-Length": len(head)})
    long_row = filled(b'{"model":"coded","instances":[', filled(b"[", odd, b"]", 4_990_000), b"]}")
    stalls, unfinished = {"reads": False}, {"reads": False, "is_whole": False}
    return {
        "32 MB of zeros: plain, gzipped and binary": [
            (zeros, 10, {}),
            (Call("/predict", gzip.compress(zeros.body), {"Content-Encoding": "gzip"}), 50, {}),
            (binary, 10, {}),
        ],
        "unseen categories, in bodies of every size": [
            (batch(b"coded", odd, 60, size), 10, {}) for size in (15_000, 200_000, 10**6, 4_500_000, BODY_BYTES)
        ],
        "rows of a million strings": [
            (Call("/predict", long_row), 10, {}),
            (Call("/predict", filled(b'{"features":[', odd, b"]}", 4_990_000)), 10, {}),
        ],
        "the largest replies, never read": [
            (warned, 5, stalls),
            (batch(b"wide", b"0", 300, 6_000_000, b'"explain":true,'), 5, stalls),
            (batch(b"coded", odd, 60, 600_000), 60, stalls),
        ],
        "full queues, and then the largest replies": [
            (warned, 8, {}),
            (batch(b"coded", odd, 60, 10**6), 40, stalls),
            (batch(b"wide", b"0", 300, 6_000_000, b'"explain":true,'), 3, {}),
            (zeros, 5, unfinished),
        ],
        "bodies that never end": [(zeros, 12, unfinished), (batch(b"wide", b"0", 300, 15_000), 1000, unfinished)],
    }
