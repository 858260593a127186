"""How often the gate stops a bad version, and how often it holds a healthy one.

Each seed deals a table's rows into weeks. The first week's model goes live, and every other version meets that one.
Files with dates are also retrained as their months really came.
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

SEEDS = range(30, 35)  # The gate's limits were set on others.
# A broken column makes a bad version if it matters and does harm. On correct rows, shuffling it must raise a healthy
# version's log loss by this share, and the broken version's must be higher by as much.
EFFECT = 0.1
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
# The files, the column of dates, the label, and the period after which to retrain.
DATED = {
    "bike": (["bike_train.csv", "bike_later.csv"], "ts", "busy", "M"),
    "flights": (["flights_train.csv.gz", "flights_later.csv.gz"], "sched_dep", "late", "M"),
    "occupancy": (["occupancy_train.txt", "occupancy_later.txt"], "date", "Occupancy", "D"),
}
WINDOW = 3  # Periods.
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
        live = self._train(self.first, "live", nullable="all").manifest
        self.live_choice = {key: value for key, value in live.chosen.items() if value is not None}
        ranked = [each.feature for each in live.importance]
        numbers = [name for name in ranked if pd.api.types.is_float_dtype(table[name]) and table[name].nunique() > 9]
        self.numbers = list(self.random.permutation(numbers[:3]))
        self.texts = [each["name"] for each in live.model.features if each["type"] == "text"]
        self.codes = [name for name in ranked if name not in self.texts and table[name].dtype.kind == "O"]
        self.commonest, self.other = self.second["y"].value_counts().index[:2]

    def meet(self, frame, options, live="live"):
        """What `train` returns, with that store's model live."""
        shutil.copytree(self._folder / live, self._folder / "trial")
        try:
            return self._train(frame, "trial", **options)
        finally:
            shutil.rmtree(self._folder / "trial")

    def loss_on_correct_rows(self, model, shuffled=()):
        rows = self.rest.assign(**{name: self.random.permutation(self.rest[name]) for name in shuffled})
        chances = model.predict(rows).probabilities
        return -np.log(chances[self.rest["y"].to_numpy()[:, None] == np.array(model.classes)]).mean()

    def healthy(self):
        """All with the default search."""
        yield "a fresh week", self.meet(self.second, {})
        yield "a growing file", self.meet(pd.concat([self.first, self.second[: len(self.second) // 4]]), {})
        yield "gradual drift", self.meet(self._drifted(), {})
        yield "no test rows", self.meet(self.second, {"test_fraction": 0})
        self._train(self._with_rolling_columns(self.first, 0), "rolling", text=self.texts)
        yield "idle columns that roll on", self.meet(self._with_rolling_columns(self.second, 1), {}, "rolling")
        if self.second["y"].nunique() == 2:
            self._train(self.first, "threshold", threshold="recall=0.8")
            yield "an inherited threshold", self.meet(self.second, {}, "threshold")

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
        is_lost = (labels == self.commonest) & (self.random.random(len(week)) < 0.85)
        yield "85% of a class missing", week[~is_lost], same
        yield "one class predicted", week, {"C": 1e-7, "loss": "hinge", "class_weight": {self.commonest: 2}}
        yield "a class weighted 3,000 times", week, {"C": 1e-3, "class_weight": {self.other: 3000}}
        for name in self.numbers[:1]:
            yield "memorised rows", week, {"kernel": "rbf", "gamma": 1000}
            leak = week[name].mask(labels == self.other, week[name].min() - 1)
            yield "a leak", week.assign(**{name: leak}), same
        for name in self.texts[:1]:
            yield "a leak", week.assign(**{name: week[name] + " closed" + labels.astype(str) * 5}), {}

    def broken_columns(self):
        """Each changes a column that the live model ranks high. That may still be one that hardly matters."""
        week = self.second
        for name in self.numbers[:1]:
            yield "a column zeroed", {name: 0.0}
            yield "a column times 100", {name: week[name] * 100}
            yield "a column over 100", {name: week[name] / 100}
            yield "a column over 2.54", {name: week[name] / 2.54}
            for other in self.numbers[1:2]:
                yield "two columns swapped", {name: week[other], other: week[name]}
        for name in self.codes[:1]:
            codes = sorted(week[name].dropna().unique())
            yield "codes rotated", {name: week[name].map(dict(zip(codes, np.roll(codes, 1), strict=True)))}
        for name in self.texts[:1]:
            yield "a column zeroed", {name: "none given"}
            yield "text garbled", {name: week[name].map(_garbled)}

    def _train(self, frame, store, **options):
        return marginserve.train(frame, name="m", label="y", store=self._folder / store, **options)

    def _drifted(self):
        """One class is drawn 30% less often, and a number that matters has risen by 0.3 standard deviations.

        Its commonest value stays, since that often stands for "none".
        """
        week = pd.concat([self.second, self.rest])
        week = week[(week["y"] != self.other) | (self.random.random(len(week)) < 0.7)][: len(self.second)]
        for name in self.numbers[:1]:
            week = week.assign(**{name: week[name] + 0.3 * week[name].std() * (week[name] != week[name].mode()[0])})
        return week

    def _with_rolling_columns(self, week, number):
        """None of them affects the label, and none has a value that it had before."""
        draws = self.random.integers(0, [2, 6, 4], (len(week), 3)) + number * np.array([2, 6, 4])
        return week.assign(
            app=[f"v{each}" for each in draws[:, 0]],
            campaign=[f"C{each}" for each in draws[:, 1]],
            week=draws[:, 2],
            rate=(3 + 0.5 * number + 0.03 * self.random.normal(size=len(week))).round(3),
        )


def _garbled(words):
    """As if it were read in another encoding."""
    return words.encode("utf-16-le").decode("cp437") if not words.isascii() else words.encode().decode("cp500")


def trials(table, rows, seed):
    """Each kind of version, whether it is healthy, bad or in between, and the gate's reasons."""
    with tempfile.TemporaryDirectory() as folder:
        weeks = Weeks(table, rows, seed, Path(folder))
        for kind, done in weeks.healthy():
            yield kind, "healthy", done.held_back
        for kind, frame, options in weeks.bad():
            yield kind, "bad", weeks.meet(frame, options).held_back
        healthy = weeks.meet(weeks.second, weeks.live_choice).model
        limit = (1 + EFFECT) * weeks.loss_on_correct_rows(healthy)
        for kind, columns in weeks.broken_columns():
            done = weeks.meet(weeks.second.assign(**columns), weeks.live_choice)
            is_bad = min(weeks.loss_on_correct_rows(healthy, columns), weeks.loss_on_correct_rows(done.model)) > limit
            yield kind, "bad" if is_bad else "broken, to little effect", done.held_back


def real_periods(folder, files, time, label, period):
    """Each version meets the one before, as if a held one had been accepted."""
    table = pd.concat([pd.read_csv(folder / file) for file in files], ignore_index=True)
    number = pd.factorize(pd.to_datetime(table[time]).dt.to_period(period), sort=True)[0]
    for way, window in (("growing", np.inf), ("sliding", WINDOW)):
        for flag, options in (("", {}), (", with --time", {"time": time})):
            with tempfile.TemporaryDirectory() as store:
                for last in range(WINDOW - 1, number.max() + 1):
                    rows = table[(number <= last) & (number > last - window)]
                    done = marginserve.train(rows, name="m", label=label, store=store, force=True, **options)
                    if done.version > 1:
                        yield f"real periods, {way}{flag}", "healthy", done.manifest.overridden


def _results(data):
    for name, table, rows in _sources(data):
        yield name, f"{rows:,} a week", [each for seed in SEEDS for each in trials(table, rows, seed)]
    for name, dated in DATED.items():
        if data.folder and data.wants(name):
            yield name, "as they came", list(real_periods(data.folder, *dated))


def gate(data):
    tried, held = Counter(), Counter()
    for name, rows, results in _results(data):
        for kind, health, reasons in results:
            tried[health, kind] += 1
            held[health, kind] += bool(reasons)
        good, bad = ([bool(why) for _, health, why in results if health == side] for side in ("healthy", "bad"))
        yield {
            "data": name,
            "rows": rows,
            "bad versions stopped": f"{sum(bad)} of {len(bad)}" if bad else "",
            "healthy ones held": f"{sum(good)} of {len(good)}",
        }
    for (health, kind), count in sorted(tried.items(), key=lambda each: each[0][0]):
        yield {"version": kind, "is": health, "tried": count, "held": f"{held[health, kind] / count:.0%}"}
