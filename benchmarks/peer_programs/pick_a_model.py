"""What the default `marginserve train` replaces: pick among three models by cross-validation, test it and save it."""

import sys

import joblib
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def pipeline(model):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=categories)
    return Pipeline([("columns", columns), ("model", model)])


if __name__ == "__main__":
    file, saved = sys.argv[1:]
    frame = pd.read_csv(file)
    labels = frame.pop("y")
    train, test, train_labels, test_labels = train_test_split(frame, labels, test_size=0.2, stratify=labels)
    models = [LogisticRegression(), HistGradientBoostingClassifier(), RandomForestClassifier()]
    best = GridSearchCV(pipeline(models[0]), {"model": models}, n_jobs=2).fit(train, train_labels)
    print(best.score(test, test_labels))
    joblib.dump(best.best_estimator_, saved)
