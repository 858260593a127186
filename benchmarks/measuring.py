"""Timing on a noisy machine: contenders take turns, and the median counts."""

import math
import statistics
import sys
import time
from pathlib import Path

RESULTS = Path(__file__).parent / "results"
MARGINSERVE = str(Path(sys.executable).with_name("marginserve"))


def race(contenders, rounds=5, budget=2.0):
    """Median seconds per call, and each contender's last result.

    A contender sits out the remaining rounds once it has used `budget` seconds.
    """
    times, spent, results = {name: [] for name in contenders}, dict.fromkeys(contenders, 0.0), {}
    for _ in range(rounds):
        for name, run in contenders.items():
            if spent[name] < budget:
                time.sleep(0.06)  # Lets the previous contender's thread pool stop spinning.
                calls, started = 0, time.perf_counter()
                while not calls or time.perf_counter() - started < 0.04:
                    results[name], calls = run(), calls + 1
                elapsed = time.perf_counter() - started
                times[name].append(elapsed / calls)
                spent[name] += elapsed
    return {name: statistics.median(each) for name, each in times.items()}, results


def duration(seconds):
    if seconds is None:
        return "-"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def ratio(value):
    return "-" if value is None else f"{value:.0f}x" if value >= 20 else f"{value:.1f}x"


def geometric_mean(values):
    return math.exp(statistics.fmean(map(math.log, values)))
