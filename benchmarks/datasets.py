"""The public data sets, if their folder is given, and generated ones of other shapes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize, scale


def read_libsvm(path, width=None):
    X, y = load_svmlight_file(path, n_features=width)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def _table(path, label, **options):
    frame = pd.read_csv(path, **options).dropna()
    return np.ascontiguousarray(frame.drop(columns=label), dtype=float), pd.factorize(frame[label], sort=True)[0]


def _changed(change, pair):
    return np.ascontiguousarray(change(pair[0])), pair[1]


PUBLIC = {
    "a9a": lambda folder: read_libsvm(folder / "a9a"),
    "magic04": lambda folder: _changed(scale, _table(folder / "magic04.data", "class", skipinitialspace=True)),
    "letter": lambda folder: _changed(scale, _table(folder / "letterdata.csv", "letter")),
    "mnist_5k": lambda folder: _changed(lambda X: X / 255, _table(folder / "mnist_5k.csv.gz", 784, header=None)),
    "pendigits": lambda folder: _changed(lambda X: scale(X.toarray()), read_libsvm(folder / "pendigits")),
    "svmguide1": lambda folder: _changed(lambda X: X.toarray(), read_libsvm(folder / "svmguide1")),
    "mushrooms": lambda folder: read_libsvm(folder / "mushrooms"),
    "reuters": lambda folder: read_libsvm(folder / "reuters_train.dat"),
}
# As their files have them. Only the sweep uses these.
UNSCALED = {
    "spambase": lambda folder: _table(folder / "spambase_bom_semicolon.csv", "spam_class", sep=";"),
    "red wine": lambda folder: _table(folder / "winequality-red.csv", "quality", sep=";"),
    "mammography": lambda folder: _table(folder / "mammography.csv", 6, header=None),
    "wdbc": lambda folder: _table(folder / "wdbc.data", 1, header=None, usecols=range(1, 32)),
}


def curved(rows, columns, classes=2):
    """Normal features. The class is the largest of some noisy, gently curved functions of them."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    signal = X @ random.normal(size=(columns, classes)) / np.sqrt(columns)
    signal += 0.5 * np.sin(2 * X[:, :1] + np.arange(classes))
    return X, (signal + 0.3 * random.normal(size=signal.shape)).argmax(axis=1)


def text(rows, columns):
    """Sixty words a row, drawn by Zipf's law."""
    random = np.random.default_rng(0)
    words = (columns ** random.random(60 * rows)).astype(np.int32) - 1
    where = (np.arange(rows, dtype=np.int32).repeat(60), words)
    X = normalize(sparse.csr_matrix((np.ones(len(words)), where), shape=(rows, columns)))
    signal = X @ random.normal(size=columns)
    return X, (signal + 0.2 * random.normal(size=rows) > np.median(signal)).astype(int)


def topics(rows, columns, classes):
    """Short texts: twenty common words a row, and five from its class's own two hundred."""
    random = np.random.default_rng(0)
    y, favourites = np.arange(rows) % classes, (columns ** random.uniform(0.4, 1, (classes, 200))).astype(np.int32)
    common = (columns ** random.random((rows, 20))).astype(np.int32)
    own = favourites[y[:, None], (200 ** random.random((rows, 5))).astype(np.int32)]
    where = (np.arange(rows, dtype=np.int32).repeat(25), np.hstack([common, own]).ravel())
    counts = sparse.csr_matrix((np.ones(25 * rows), where), shape=(rows, columns))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts), y


def _banking(folder, **options):
    frame = pd.read_csv(folder / "banking77_train.csv")
    X = TfidfVectorizer(sublinear_tf=True, **options).fit_transform(frame["text"])
    return X.sorted_indices(), pd.factorize(frame["category"], sort=True)[0]


def ramps(rows, numbers):
    """Each number spread over sixteen columns that rise from 0 to 1 in turn."""
    X, y = curved(rows, numbers)
    return np.clip(4 * X[:, :, None] - np.arange(-8, 8), 0, 1).reshape(rows, -1), y


def customers(rows):
    """A table with fifteen categorical columns and four numeric ones."""
    random = np.random.default_rng(0)
    X, y = curved(rows, 19)
    frame = pd.DataFrame({f"amount_{at}": (50 + 20 * X[:, at]).round(2) for at in range(4)})
    for at in range(4, 19):
        levels = np.array(["No", "Yes", "No such service", "Month-to-month"])
        frame[f"option_{at}"] = levels[np.digitize(X[:, at], np.sort(random.normal(size=2 + at % 2)))]
    return frame.assign(Churn=np.where(y, "Yes", "No"))


GENERATED = {
    "300 x 10": lambda: curved(300, 10),
    "5,000 x 20, 30 classes": lambda: curved(5000, 20, 30),
    "15,000 x 100": lambda: curved(15_000, 100),
    "2,000 x 1,000": lambda: curved(2000, 1000),
}
LARGE = {"1,000,000 x 50": lambda: curved(1_000_000, 50), "text, 100,000 x 1,000,000": lambda: text(100_000, 1_000_000)}

RAMPS = {"ramps, 3,000 x 960": lambda: ramps(3000, 60), "ramps, 50,000 x 320": lambda: ramps(50_000, 20)}
PUBLIC_TEXTS = {
    "banking77, words": lambda folder: _banking(folder, ngram_range=(1, 2)),
    "banking77, characters": lambda folder: _banking(folder, analyzer="char_wb", ngram_range=(2, 5)),
}
GENERATED_TEXTS = {"topics, 15,000 x 50,000, 150 classes": lambda: topics(15_000, 50_000, 150)}


@dataclass
class Data:
    folder: Path | None
    only: list[str]

    def wants(self, name):
        return not self.only or any(part in name for part in self.only)

    def sets(self, large=False):
        return self.chosen(PUBLIC, GENERATED | (LARGE if large else {}))

    def chosen(self, public, generated):
        for name, read in public.items():
            if self.folder and self.wants(name):
                yield name, *read(self.folder)
        for name, make in generated.items():
            if self.wants(name):
                yield name, *make()


def forms(X):
    """The forms in which a peer may like its input best."""
    return [X.toarray(), X] if sparse.issparse(X) and X.shape[1] < 1000 else [X]
