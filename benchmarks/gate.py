"""How often the gate stops a bad version, and how often it holds a healthy one.

Each seed deals a table's rows into weeks. The first week's model goes live, and every other version meets that one.
"""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import marginserve
from benchmarks import text
from benchmarks.datasets import curved, customers
from benchmarks.tables import PUBLIC, read_table

SEEDS = 5
# The rows of a week.
TABLES = {
    "Telco": 1500,
    "bank": 1500,
    "mammography": 3000,
    "spambase": 1000,
    "red wine": 500,
    "titanic": 290,
    "wdbc": 180,
}
TEXTS = {"waimai_10k": 1000, "ag_news_test": 800}
GENERATED = {
    "generated, categories": lambda: (customers(3000).rename(columns={"Churn": "y"}), 1000),
    "generated, 4 classes": lambda: (_frame(*curved(3000, 10, 4)), 1000),
    "generated, text": lambda: (text.generated(2400, 2, words=20).rename(columns={"label": "y"}), 800),
}


def _frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def _sources(data):
    if not data.folder:
        yield from ((name, *make()) for name, make in GENERATED.items() if data.wants(name))
        return
    for name, rows in TABLES.items():
        if data.wants(name):
            file, *selection = PUBLIC[name]
            yield name, read_table(data.folder / file, *selection), rows
    for name, rows in TEXTS.items():
        if data.wants(name):
            yield name, text.PUBLIC[name](data.folder).rows.rename(columns={"label": "y"}), rows


class Weeks:
    """Three weeks of one table's rows, and the live model of the first."""

    def __init__(self, table, rows, seed, folder):
        self.random, self._folder = np.random.default_rng(seed), folder
        # A class that one week lacks would change the model's classes, which callers must be told of.
        table = table[table.groupby("y")["y"].transform("size") * rows >= 15 * len(table)]
        dealt = table.iloc[self.random.permutation(len(table))]
        self.first, self.second, self.rest = dealt[:rows], dealt[rows : 2 * rows], dealt[2 * rows :]
        live = marginserve.train(self.first, name="m", label="y", store=folder / "live").manifest
        self.live_choice = {key: value for key, value in live.chosen.items() if value is not None}
        ranked = [each.feature for each in live.importance]
        numbers = [name for name in ranked if pd.api.types.is_float_dtype(table[name]) and table[name].nunique() > 9]
        self.number = numbers[self.random.integers(min(3, len(numbers)))] if numbers else None
        self.texts = [each["name"] for each in live.model.features if each["type"] == "text"]
        self.commonest, self.other = self.second["y"].value_counts().index[:2]

    def reasons(self, frame, options):
        store = shutil.copytree(self._folder / "live", self._folder / "trial")
        try:
            return marginserve.train(frame, name="m", label="y", store=store, **options).held_back
        finally:
            shutil.rmtree(store)

    def healthy(self):
        """All with the default search."""
        yield "a fresh week", self.second, {}
        yield "a growing file", pd.concat([self.first, self.second[: len(self.second) // 4]]), {}
        yield "gradual drift", self._drifted(), {}
        yield "no test rows", self.second, {"test_fraction": 0}

    def bad(self):
        """Broken data is fitted with the live version's options, which spares a search."""
        week, same, labels = self.second, self.live_choice, self.second["y"]
        shuffled = week.assign(y=self.random.permutation(labels))
        yield "shuffled labels", shuffled, same
        yield "shuffled labels, no test rows", shuffled, same | {"test_fraction": 0}
        is_noise = self.random.random(len(week)) < 0.6
        yield "60% of the labels shuffled", week.assign(y=np.where(is_noise, shuffled["y"], labels)), same
        swap = {self.commonest: self.other, self.other: self.commonest}
        yield "two labels swapped", week.assign(y=labels.replace(swap)), same
        yield "cut off", week.groupby("y").head(4), same
        yield "one class predicted", week, {"C": 1e-7, "loss": "hinge", "class_weight": {self.commonest: 2}}
        yield "a class weighted 3,000 times", week, {"C": 1e-3, "class_weight": {self.other: 3000}}
        if self.number:
            name, values = self.number, week[self.number]
            yield "memorised rows", week, {"kernel": "rbf", "gamma": 1000}
            yield "a column zeroed", week.assign(**{name: 0.0}), same
            yield "a column times 100", week.assign(**{name: values * 100}), same
            yield "a column over 100", week.assign(**{name: values / 100}), same
            yield "a leak", week.assign(**{name: values.mask(labels == self.other, values.min() - 1)}), same
        for name in self.texts[:1]:
            yield "a column zeroed", week.assign(**{name: "none given"}), same
            yield "text garbled", week.assign(**{name: week[name].map(_garbled)}), same
            yield "a leak", week.assign(**{name: week[name] + " closed" + labels.astype(str) * 5}), {}

    def _drifted(self):
        """One class is drawn 30% less often, and a number that matters has risen by 0.3 standard deviations."""
        week = pd.concat([self.second, self.rest])
        week = week[(week["y"] != self.other) | (self.random.random(len(week)) < 0.7)][: len(self.second)]
        if not self.number:
            return week
        return week.assign(**{self.number: week[self.number] + 0.3 * week[self.number].std()})


def _garbled(words):
    """As if it were read in another encoding."""
    return words.encode("utf-16-le").decode("cp437") if not words.isascii() else words.encode().decode("cp500")


def trials(table, rows, seed):
    """Each kind of version, whether it is bad, and the gate's reasons."""
    with tempfile.TemporaryDirectory() as folder:
        weeks = Weeks(table, rows, seed, Path(folder))
        for is_bad, versions in ((False, weeks.healthy()), (True, weeks.bad())):
            for kind, frame, options in versions:
                yield kind, is_bad, weeks.reasons(frame, options)


def gate(data):
    tried, held = Counter(), Counter()
    for name, table, rows in _sources(data):
        results = [each for seed in range(SEEDS) for each in trials(table, rows, seed)]
        for kind, is_bad, reasons in results:
            tried[is_bad, kind] += 1
            held[is_bad, kind] += bool(reasons)
        good, bad = ([bool(reasons) for _, is_bad, reasons in results if is_bad == side] for side in (False, True))
        yield {
            "data": name,
            "rows a week": f"{rows:,}",
            "bad versions stopped": f"{sum(bad)} of {len(bad)}",
            "healthy ones held": f"{sum(good)} of {len(good)}",
        }
    for (is_bad, kind), count in tried.items():
        share = f"{held[is_bad, kind] / count:.0%}"
        yield {"version": kind, "is": "bad" if is_bad else "healthy", "tried": count, "held": share}
