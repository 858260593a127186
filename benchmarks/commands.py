"""Whole commands, from the start of the process to its end."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.datasets import dump_svmlight_file

from benchmarks.datasets import curved, read_libsvm
from benchmarks.measuring import MARGINSERVE, duration, race, ratio
from marginserve.training.fitting.svm import default_gamma

PIPELINE = [sys.executable, str(Path(__file__).with_name("peer_programs") / "pandas_pipeline.py")]


def run(*command, output=os.devnull):
    """Returns the process's peak memory in MB. GNU time reports it: a child of this process would inherit ours."""
    with tempfile.NamedTemporaryFile("r") as peak, Path(output).open("wb") as out:
        subprocess.run(["time", "-f", "%M", "-o", peak.name, *map(str, command)], stdout=out, check=True)
        return int(peak.read()) // 1024


def whole_command(data):
    if not shutil.which("svm-train"):
        print("svm-train is not installed (Debian: libsvm-tools).")
        return
    with tempfile.TemporaryDirectory() as folder:
        file = data.folder / "a9a" if data.folder else Path(folder, "generated")
        if not data.folder:
            dump_svmlight_file(*curved(20_000, 30), str(file), zero_based=False)
        gamma = default_gamma(read_libsvm(file)[0])
        store = Path(folder, "store")  # The model is named after the file, so the two cannot share a folder.
        ours = partial(run, MARGINSERVE, "train", file, "--kernel", "rbf", "--test-fraction", 0, "--store", store)
        ours()
        theirs = partial(run, "svm-train", "-q", "-g", gamma, "-m", 1024, file, Path(folder, "model"))
        times, _ = race({"ours": ours, "svm-train": theirs}, budget=8)
    lead = ratio(times["svm-train"] / times["ours"])
    yield {"data": file.name, **{name: duration(seconds) for name, seconds in times.items()}, "lead": lead}


def _write_csv(folder, rows, columns):
    X, y = curved(rows, columns)
    file = Path(folder, f"rows{rows}.csv")
    pl.DataFrame(X.round(6)).with_columns(label=pl.Series(["no", "yes"]).gather(y)).write_csv(file)
    return file


def large_files(_data):
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            file, saved, out = _write_csv(folder, rows, 20), Path(folder, "pipeline.joblib"), Path(folder, "out.csv")
            jobs = {
                "train": ((MARGINSERVE, "train", file, "--C", 1, "--store", folder), (*PIPELINE, "train", file, saved)),
                "predict": (
                    (MARGINSERVE, "predict", file.stem, file, "--store", folder),
                    (*PIPELINE, "predict", file, saved),
                ),
            }
            run(*jobs["train"][0])
            for job, (ours, theirs) in jobs.items():
                contenders = {"ours": partial(run, *ours, output=out), "peer": partial(run, *theirs, output=out)}
                times, peaks = race(contenders, rounds=3, budget=20)
                yield {
                    "data": f"{job}, {rows:,} rows",
                    "ours": duration(times["ours"]),
                    "pandas and scikit-learn": duration(times["peer"]),
                    "lead": ratio(times["peer"] / times["ours"]),
                    "our peak": f"{peaks['ours']:,} MB",
                    "their peak": f"{peaks['peer']:,} MB",
                }


def memory(_data):
    """What an RBF fit takes above a linear one, which needs little beside the data."""
    with tempfile.TemporaryDirectory() as folder:
        train = (MARGINSERVE, "train", _write_csv(folder, 100_000, 20), "--test-fraction", 0, "--store", folder)
        times, peaks = race(
            {kernel: partial(run, *train, "--kernel", kernel) for kernel in ("linear", "rbf")}, rounds=1
        )
    yield {
        "data": "100,000 x 20",
        "RBF": duration(times["rbf"]),
        **{f"peak, {key}": f"{mb} MB" for key, mb in peaks.items()},
    }


def first_run(_data):
    """With nothing compiled yet, and then again. Each is a single run."""
    iris = ("example:iris", "--label", "species", "--name", "flowers")
    for name, arguments in {"the two Iris recipes": (), "a search on Iris": iris}.items():
        with tempfile.TemporaryDirectory() as folder:
            train = ("env", f"NUMBA_CACHE_DIR={folder}/compiled", MARGINSERVE, "train", *arguments, "--store")
            times, _ = race({turn: partial(run, *train, Path(folder, turn)) for turn in ("first", "later")}, rounds=1)
        yield {"train": name, **{turn: duration(seconds) for turn, seconds in times.items()}}
