"""What `marginserve train` replaces for text: TF-IDF of words and of characters, and a calibrated LinearSVC."""

import sys

import joblib
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC


def pipeline(has_spaces, classifier):
    """It is told the language's kind, which marginserve is not."""
    lengths = (2, 5) if has_spaces else (1, 3)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=lengths, sublinear_tf=True)
    return make_pipeline(make_union(words, characters), classifier)


def joined(frame):
    """One text for each row, from all the columns but the label."""
    return [" ".join(row) for row in frame.drop(columns="label").fillna("").to_numpy().tolist()]


if __name__ == "__main__":
    file, has_spaces, saved = sys.argv[1:]
    rows = pd.read_csv(file)
    train, test = train_test_split(rows, test_size=0.2, stratify=rows["label"], random_state=0)
    model = pipeline(has_spaces == "True", CalibratedClassifierCV(LinearSVC(), cv=3)).fit(joined(train), train["label"])
    print(model.score(joined(test), test["label"]))
    joblib.dump(model, saved)
