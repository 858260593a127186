"""Tables as dataframes, for the default model and its peers."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

from benchmarks.datasets import curved, customers
from marginserve.core.features.numbers import Numbers
from marginserve.data.training_data import read_training_data
from marginserve.options import Reading, Selection

# Each file, with its label where that is not the last column, and the columns to leave out.
PUBLIC = {
    "Telco": ("Telco-Customer-Churn.csv",),
    "bank": ("bank.csv",),
    "bank without duration": ("bank.csv", None, "duration"),
    "adult": ("adult.data",),
    "mammography": ("mammography.csv",),
    "magic04": ("magic04.data",),
    "spambase": ("spambase_bom_semicolon.csv",),
    "titanic": ("titanic.csv", "Survived"),
    "wdbc": ("wdbc.data", "2"),
    "red wine": ("winequality-red.csv",),
    "letter": ("letterdata.csv", "letter"),
    "ecoli": ("ecoli.csv",),
    "iris": ("iris_seaborn.csv",),
    "penguins": ("penguins.csv", "species"),
    "occupancy": ("occupancy_train.txt",),
    "mnist_5k": ("mnist_5k.csv.gz",),
}


def _frame(X, y):
    return pd.DataFrame(X.round(6)).add_prefix("x").assign(y=y)


def clusters(rows, columns=20):
    """Most columns are noise, and no line separates the classes."""
    return _frame(*make_classification(rows, columns, n_informative=6, n_clusters_per_class=3, random_state=0))


def _friedman(rows):
    X, height = make_friedman1(rows, 15, noise=1, random_state=0)
    return _frame(X, height > np.median(height))


GENERATED = {
    "generated, curved": lambda: _frame(*curved(4000, 20, 3)),
    "generated, clusters": lambda: clusters(4000),
    "generated, Friedman": lambda: _friedman(4000),
    "generated, categories": lambda: customers(4000).rename(columns={"Churn": "y"}),
}


def read_table(path, label=None, ignore=()):
    """The columns that `train` would use, as numbers and categories, and the label as `y`."""
    dataset = read_training_data(path, Reading(), Selection(label=label, ignore=ignore)).dataset
    columns = {}
    for kind, part in zip(dataset.features.kinds, dataset.rows.parts, strict=True):
        values = np.where(kind.gaps(part), np.nan, part)
        for name, column in zip(kind.names, values.T, strict=True):
            texts = None if isinstance(kind, Numbers) else pd.Series(column).map("c{:.0f}".format, na_action="ignore")
            columns[f"_{name}"] = column if texts is None else texts.astype("category")
    return pd.DataFrame(columns | {"y": dataset.labels})


def tables(data):
    for name, (file, *selection) in PUBLIC.items():
        if data.folder and data.wants(name):
            yield name, read_table(data.folder / file, *selection)
    for name, make in GENERATED.items():
        if not data.folder and data.wants(name):
            yield name, make()
