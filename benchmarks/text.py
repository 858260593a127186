"""Text, against scikit-learn's TF-IDF pipeline, fastText and MLServer."""

import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import LinearSVC

import marginserve
from benchmarks.commands import run
from benchmarks.load import Call, running
from benchmarks.measuring import MARGINSERVE, duration, race, ratio
from benchmarks.peer_programs.text_pipeline import joined, pipeline
from benchmarks.serving import MLSERVER, PROGRAMS, mlserver_model, mlserver_port, serve_ours, train_ours

# What Python and NumPy allocate for a loaded model that has scored a text. Imports come first, so as not to count.
LOADED_BYTES = """
import sys, tracemalloc, scipy.sparse
from marginserve import load
tracemalloc.start()
model = load("m", store=sys.argv[1])
model.predict(["a text"])
print(tracemalloc.get_traced_memory()[0])
"""


class Corpus(NamedTuple):
    rows: pd.DataFrame  # Text columns, and `label`.
    has_spaces: bool = True
    test: pd.DataFrame | None = None  # If its authors set one apart.

    def splits(self):
        if self.test is not None:
            return [(self.rows, self.test)]
        folds = StratifiedKFold(4, shuffle=True, random_state=0).split(self.rows, self.rows["label"])
        return [(self.rows.iloc[train], self.rows.iloc[test]) for train, test in folds]


def generated(rows, classes, words=12):
    """Made-up words drawn by Zipf's law, with endings. A fifth of a text's words are its class's favourites."""
    random = np.random.default_rng(0)
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    stems = np.array(["".join(random.choice(syllables, random.integers(1, 5))) for _ in range(30_000)], dtype=object)
    favourites, labels = random.integers(50, 5000, (classes, 40)), random.integers(0, classes, rows)
    common, own = ((size ** random.random((rows, words))).astype(int) - 1 for size in (len(stems), 40))
    drawn = np.where(random.random((rows, words)) < 0.2, favourites[labels[:, None], own], common)
    texts = stems[drawn] + random.choice(["", "", "", "s", "ed", "ing"], drawn.shape).astype(object)
    return pd.DataFrame({"text": [" ".join(row) for row in texts.tolist()], "label": labels})


def _banking77(folder):
    train, test = (
        pd.read_csv(folder / f"banking77_{part}.csv", names=["text", "label"], header=0) for part in ("train", "test")
    )
    return Corpus(train, test=test)


PUBLIC = {
    "banking77": _banking77,
    "ag_news_test": lambda folder: Corpus(pd.read_csv(folder / "ag_news_test.csv", names=["label", "title", "body"])),
    "waimai_10k": lambda folder: Corpus(pd.read_csv(folder / "waimai_10k.csv"), has_spaces=False),
}
GENERATED = {
    "generated, 50 classes": lambda _: Corpus(generated(8000, 50)),
    "generated, 2 classes": lambda _: Corpus(generated(8000, 2, words=40)),
}


def _corpora(data):
    """Each with an empty folder."""
    for name, make in (PUBLIC if data.folder else GENERATED).items():
        if data.wants(name):
            with tempfile.TemporaryDirectory() as folder:
                yield name, make(data.folder), Path(folder)


def accuracy(data):
    for name, corpus, folder in _corpora(data):
        shares = []
        for number, (train, test) in enumerate(corpus.splits()):
            ours = marginserve.train(train, name=f"m{number}", store=folder, test=test).model
            theirs = pipeline(corpus.has_spaces, LinearSVC()).fit(joined(train), train["label"])
            answers = ours.predict(test).label, theirs.predict(joined(test)), _fasttext(corpus, train, test, folder)
            shares.append([np.mean(np.array(each, dtype=str) == test["label"].astype(str)) for each in answers])
        means = zip(("ours", "scikit-learn", "fastText"), np.mean(shares, axis=0), strict=True)
        yield {"data": name, **{peer: f"{share:.2%}" for peer, share in means}}


def _fasttext(corpus, train, test, folder):
    """25 epochs at the rate 0.5, with pairs of words. Where there are no spaces, each character is a word."""
    import fasttext

    def lines(frame):
        token = r"\w+|\S" if corpus.has_spaces else r"\S"
        return pd.Series(joined(frame)).str.lower().str.findall(token).str.join(" ").tolist()

    train, file = train.sample(frac=1, random_state=0), folder / "fasttext.txt"
    labelled = (f"__label__{label} {line}\n" for label, line in zip(train["label"], lines(train), strict=True))
    file.write_text("".join(labelled), encoding="utf-8")
    model = fasttext.train_supervised(str(file), epoch=25, lr=0.5, wordNgrams=2, thread=2, verbose=0)
    return [labels[0].removeprefix("__label__") for labels in model.predict(lines(test))[0]]


def _train_command(folder, rows):
    rows.to_csv(file := folder / f"rows{len(rows)}.csv", index=False)
    # A new store each time, so that there is no live version to compare with.
    return file, lambda: run(MARGINSERVE, "train", file, "--store", tempfile.mkdtemp(dir=folder))


def training(data):
    for name, corpus, folder in _corpora(data):
        file, ours = _train_command(folder, corpus.rows)
        theirs = partial(run, sys.executable, PROGRAMS / "text_pipeline.py", file, corpus.has_spaces, folder / "saved")
        ours()
        times, peaks = race({"ours": ours, "scikit-learn": theirs}, budget=20)
        yield {
            "data": name,
            **{peer: duration(seconds) for peer, seconds in times.items()},
            "lead": ratio(times["scikit-learn"] / times["ours"]),
            "our peak": f"{peaks['ours']:,} MB",
            "their peak": f"{peaks['scikit-learn']:,} MB",
        }


def scoring(data):
    """Texts a second in one batch, and requests a second with one text each. The peer gives no probabilities."""
    for name, corpus, folder in _corpora(data):
        train, test = corpus.splits()[0]
        train_ours(folder, "m", train)
        ours, texts = marginserve.load("m", store=folder / "store"), joined(test)
        theirs = pipeline(corpus.has_spaces, LinearSVC()).fit(joined(train), pd.factorize(train["label"])[0])
        times, _ = race({"ours": partial(ours.predict, test), "peer": partial(theirs.predict, texts)})
        yield _rates(name, "a batch", {peer: len(test) / seconds for peer, seconds in times.items()})
        usual = np.argsort(list(map(len, texts)))[len(texts) // 2]
        yield _rates(name, "HTTP", _request_rates(folder, theirs, test.iloc[usual].drop("label").to_dict()))


def _request_rates(folder, theirs, row):
    mlserver_model(folder, "m", theirs)
    tensor = {"name": "text", "shape": [1], "datatype": "BYTES", "data": [" ".join(row.values())]}
    calls = {
        "ours": Call.of("/predict", {"features": row}),
        "peer": Call.of("/v2/models/m/infer", {"parameters": {"content_type": "str"}, "inputs": [tensor]}),
    }
    with ExitStack() as stack:
        mlserver = running([MLSERVER, "start", folder / "mlserver"], mlserver_port(folder), calls["peer"], folder)
        servers = {
            "ours": stack.enter_context(serve_ours(folder, calls["ours"])),
            "peer": stack.enter_context(mlserver),
        }
        rounds = [{peer: servers[peer].load(call, 2)[0] for peer, call in calls.items()} for _ in range(3)]
    return {peer: statistics.median(each[peer] for each in rounds) for peer in calls}


def _rates(name, work, rates):
    shown = {peer: f"{rate:,.0f}" for peer, rate in rates.items()}
    return {"data": name, "work": work, **shown, "lead": ratio(rates["ours"] / rates["peer"])}


def size(data):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if data.wants("150 classes"):
            manifest = train_ours(folder, "m", generated(22_500, 150))
            on_disk = sum(file.stat().st_size for file in (folder / "store").rglob("*") if file.is_file())
            loaded = json.loads(subprocess.check_output([sys.executable, "-c", LOADED_BYTES, folder / "store"]))
            yield {
                "data": f"{len(manifest['model']['classes'])} classes, 22,500 texts",
                "on disk": f"{on_disk / 1e6:.1f} MB",
                "loaded": f"{loaded / 1e6:.1f} MB",
            }
        if data.wants("ten times"):
            commands = {rows: _train_command(folder, generated(rows, 10, words=25))[1] for rows in (20_000, 200_000)}
            times, peaks = race(commands, rounds=3, budget=20)
            for heading, found, show in (("time", times, duration), ("peak memory", peaks, "{:,} MB".format)):
                shown = {f"{rows:,} texts": show(value) for rows, value in found.items()}
                yield {"train": heading, **shown, "growth": ratio(found[200_000] / found[20_000])}
