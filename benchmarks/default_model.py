"""`train` with no option of the model named: how good its choice is, and how long the whole command takes."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit

import marginserve
from benchmarks.commands import run
from benchmarks.datasets import curved
from benchmarks.measuring import MARGINSERVE, duration, race, ratio
from benchmarks.peer_programs.pick_a_model import pipeline
from benchmarks.tables import PUBLIC, clusters, read_table, tables

SPLITS = 3
PICKER = Path(__file__).with_name("peer_programs") / "pick_a_model.py"


def quality(data):
    """Accuracy / AUC / log loss on a stratified 30%."""
    totals = []
    for name, frame in tables(data):
        splits = StratifiedShuffleSplit(SPLITS, test_size=0.3, random_state=0).split(frame, frame["y"])
        results = [compare(frame.iloc[train], frame.iloc[test]) for train, test in splits]
        totals.append(np.mean([figures for figures, _ in results], axis=0))
        yield _row(name, totals[-1]) | {"chosen in the first split": results[0][1]}
    if totals:
        yield _row("mean", np.mean(totals, axis=0)) | {"chosen in the first split": ""}


def compare(train, test):
    X, y, rows = train.drop(columns="y"), train["y"], test.drop(columns="y")
    texts = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
    X, rows = X.astype(texts), rows.astype(texts)
    with tempfile.TemporaryDirectory() as store:
        done = marginserve.train(train, name="m", label="y", store=store, test_fraction=0, nullable="all")
    ours = done.model.predict(rows).probabilities[:, np.argsort(done.model.classes)]
    peers = (pipeline(LogisticRegression(max_iter=1000)), HistGradientBoostingClassifier(random_state=0))
    chances = [ours, *(peer.fit(X, y).predict_proba(rows) for peer in peers)]
    labels = np.searchsorted(np.unique(y), test["y"])
    return [_figures(labels, each) for each in chances], done.manifest.flags


def _figures(labels, chances):
    auc = np.mean([roc_auc_score(labels == at, chances[:, at]) for at in np.unique(labels)])
    return np.mean(chances.argmax(axis=1) == labels), auc, log_loss(labels, chances, labels=range(chances.shape[1]))


def _row(name, figures):
    texts = [" / ".join(f"{value:.3f}".removeprefix("0") for value in each) for each in figures]
    points = 100 * (figures[0][0] - max(figures[1][0], figures[2][0]))
    return {"data": name, **dict(zip(("ours", "logistic", "boosting"), texts, strict=True)), "points": f"{points:+.1f}"}


def whole_command(data):
    cases = {f"clusters, {rows:,} x 20": partial(clusters, rows) for rows in (1000, 10_000, 50_000)}
    for name in ("red wine", "spambase", "Telco", "letter", "adult") if data.folder else ():
        cases[name] = partial(read_table, data.folder / PUBLIC[name][0], *PUBLIC[name][1:])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        ours = partial(_train, file)
        clusters(300).to_csv(file, index=False)
        ours()  # Compiles.
        for name, make in cases.items():
            if data.wants(name):
                make().to_csv(file, index=False)
                theirs = partial(run, sys.executable, "-W", "ignore", PICKER, file, Path(folder, "best.joblib"))
                times, _ = race({"ours": ours, "GridSearchCV": theirs}, rounds=3, budget=8)
                lead = ratio(times["GridSearchCV"] / times["ours"])
                yield {"data": name, **{key: duration(each) for key, each in times.items()}, "lead": lead}


def million_rows(data):
    def sums():
        X, y = curved(1_000_000, 20)
        return pl.DataFrame(X.round(6)).with_columns(y=y)

    cases = {"a sum of curves": sums, "clusters": lambda: pl.DataFrame(clusters(1_000_000).to_dict("series"))}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        for name, make in cases.items():
            if data.wants(name):
                make().write_csv(file)
                _train(file)  # Compiles.
                commands = {"default": partial(_train, file), "plain linear": partial(_train, file, "--C", 1)}
                times, peaks = race(commands, rounds=3, budget=15)
                row = {"a million rows of": name, **{key: duration(each) for key, each in times.items()}}
                yield row | {
                    "ratio": ratio(times["default"] / times["plain linear"]),
                    "peak": f"{peaks['default']:,} MB",
                }


def _train(file, *flags):
    with tempfile.TemporaryDirectory() as store:
        return run(MARGINSERVE, "train", file, "--label", "y", "--store", store, *flags)
