"""Accuracy on public data, beside published figures and a scikit-learn pipeline."""

import json
import subprocess
import tempfile
from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.measuring import MARGINSERVE
from marginserve.data.training_data import read_training_data
from marginserve.options import Options, Reading, Selection
from marginserve.training.fitting.model import fit_model
from marginserve.training.splits import make_folds

# From Hsu, Chang and Lin, "A Practical Guide to Support Vector Classification".
GUIDE = {
    "--kernel rbf --gamma 0.25 --scale none": 0.66925,
    "--kernel rbf --gamma 0.25 --scale minmax": 0.9615,
    "--kernel rbf --gamma 2 --C 2 --scale minmax": 0.96875,
}
TABLES = {
    "titanic.csv": "Survived",
    "penguins.csv": "species",
    "Telco-Customer-Churn.csv": "Churn",
    "bank.csv": "y",
    "wdbc.data": "2",
    "spambase_bom_semicolon.csv": "spam_class",
    "ecoli.csv": "8",
    "winequality-red.csv": "quality",
    "iris_kaggle.csv": "Species",
}


def accuracy(data):
    if not data.folder:
        print("This part needs the public data sets.")
        return
    for flags, published in [*GUIDE.items(), ("--tune", None)]:
        with tempfile.TemporaryDirectory() as store:
            files = [data.folder / "svmguide1", "--test", data.folder / "svmguide1.t", "--store", store]
            found = json.loads(subprocess.check_output([MARGINSERVE, "train", *files, *flags.split(), "--json"]))
        # One row in 4,000 can fall either way at the shared tolerance.
        if published and abs(found["test_accuracy"] - published) > 0.0003:
            raise SystemExit(f"svmguide1 with {flags}: {found['test_accuracy']}, but the guide has {published}")
        yield {
            "svmguide1 with": f"`{flags}`",
            "ours": f"{found['test_accuracy']:.3%}",
            "guide": f"{published:.3%}" if published else "-",
        }
    for file, label in TABLES.items():
        dataset = read_training_data(data.folder / file, Reading(), Selection(label))[0].ready_to_train(None)
        folds, row = make_folds(dataset, 5, 0), {"five folds of": file}
        for kernel in ("linear", "rbf"):
            ours = np.mean(list(map(partial(_fold_accuracy, dataset, kernel), folds)))
            theirs = cross_val_score(
                _pipeline(dataset.features, kernel),
                pd.DataFrame(np.hstack(dataset.rows.parts)),
                dataset.labels,
                cv=folds,
                n_jobs=2,
            )
            row |= {f"ours, {kernel}": f"{ours:.3f}", f"scikit-learn, {kernel}": f"{theirs.mean():.3f}"}
        yield row


def _fold_accuracy(dataset, kernel, fold):
    train, test = map(dataset.take, fold)
    return np.mean(fit_model(train, Options(kernel=kernel))[0].predict(test.rows).class_index == test.labels)


def _pipeline(features, kernel):
    categories = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (categories, list(range(features.count - len(features.spelled), features.count))),
        remainder=numbers,
        sparse_threshold=0,
    )
    return make_pipeline(columns, SVC(kernel=kernel))
