"""Models of 150 and 200 classes: fitting a perceptron, its learning curve, scoring, and memory."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Perceptron
from sklearn.svm import LinearSVC

import marginserve
from benchmarks.datasets import curved
from benchmarks.measuring import duration, race, ratio
from benchmarks.peers import unchecked
from marginserve.options import Options
from marginserve.training.fitting.learning_curve import LearningCurve
from marginserve.training.fitting.perceptron import fit_perceptron
from marginserve.training.fitting.task import Task
from marginserve.training.fitting.threads import Threads


def intents(rows, columns, classes, words=16):
    """Short texts as TF-IDF. Words follow Zipf's law, and a third are drawn from forty that the class favours."""
    random = np.random.default_rng(0)
    y, topics = random.integers(classes, size=rows), (columns ** random.uniform(0.4, 1, (classes, 40))).astype(int)
    common = (columns ** random.random((rows, words))).astype(int)
    own = topics[y[:, None], (41 ** random.random((rows, words))).astype(int) - 1]
    drawn = np.where(random.random((rows, words)) < 1 / 3, own, common).ravel() - 1
    where = (np.arange(rows, dtype=np.int32).repeat(words), drawn.astype(np.int32))
    return TfidfTransformer().fit_transform(sparse.csr_matrix((np.ones(len(drawn)), where), (rows, columns))), y


def clusters(rows, columns, classes):
    """Classes that a line mostly separates, so that nearly all pairs stop after a few epochs."""
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    return random.normal(size=(classes, columns))[y] + random.normal(size=(rows, columns)), y


SETS = {
    "text, 150 classes": partial(intents, 19_500, 30_000, 150),
    "10,000 x 20, 200 clusters": partial(clusters, 13_000, 20, 200),
    "10,000 x 20, 200 noisy classes": partial(curved, 13_000, 20, 200),
    "10,000 x 20, 10 noisy classes": partial(curved, 13_000, 20, 10),
}


def _splits(data):
    """Ten rows in thirteen train, and the others are scored."""
    for name, make in SETS.items():
        if data.wants(name):
            X, y = make()
            cut, y = len(y) * 10 // 13, np.unique(y, return_inverse=True)[1]
            yield name, X[:cut], y[:cut], X[cut:], y[cut:]


def perceptron_against_rest(data, epochs=5):
    for name, X, y, test, truth in _splits(data):
        ours = partial(marginserve.fit, X, y, algorithm="perceptron", multiclass="rest", epochs=epochs, scale="none")
        ours()  # Compiles, or loads what was compiled.
        peer = Perceptron(max_iter=epochs, tol=None, n_jobs=2)
        times, models = race({"ours": ours, "scikit-learn": partial(unchecked, peer.fit, X, y)})
        yield {
            "data": name,
            **{key: duration(value) for key, value in times.items()},
            "lead": ratio(times["scikit-learn"] / times["ours"]),
            "our accuracy": f"{np.mean(models['ours'].predict(test).label == truth):.3f}",
            "scikit-learn's": f"{peer.score(test, truth):.3f}",
        }


def learning_curve(data):
    for name, X, y, test, truth in _splits(data):
        class_count = max(*y, *truth) + 1
        task = Task(X, y, tuple(range(class_count)), np.ones(class_count))
        for multiclass in ("pairs", "rest"):
            fit = partial(_fit_perceptron, task, Options(algorithm="perceptron", multiclass=multiclass))
            curve = LearningCurve(test, truth)
            model = fit(curve)
            runs = {"plain": partial(fit, None), "curve": partial(fit, curve), "last": partial(curve.finish, model)}
            times = race(runs, rounds=3)[0]
            yield {
                "data": name,
                "multiclass": multiclass,
                "epochs": model.evidence.iterations,
                "training": duration(times["plain"]),
                "added by each epoch's accuracies": duration(times["curve"] - times["plain"] - times["last"]),
                "scoring all test rows once": duration(times["last"]),
            }


def _fit_perceptron(task, options, curve):
    with Threads() as threads:
        return fit_perceptron(task, options, threads, curve)


def scoring(data):
    for name, X, y, test, _ in _splits(data):
        peer = LinearSVC().fit(X, y)
        for multiclass in ("rest", "pairs"):
            model = marginserve.fit(X, y, multiclass=multiclass, loss="squared", scale="none")
            row = {"data": name, "multiclass": multiclass}
            for label, rows in {"1 row": test[:1], "batch": test}.items():
                model.predict(rows)
                times = race({"ours": partial(model.predict, rows), "peer": partial(unchecked, peer.predict, rows)})[0]
                row |= {label: duration(times["ours"]), f"lead, {label}": ratio(times["peer"] / times["ours"])}
            yield row | _memory(model, test)


def _memory(model, rows):
    stored = pickle.dumps(model)
    tracemalloc.start()
    loaded = pickle.loads(stored)
    loaded.predict(rows)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return {"stored": f"{len(stored) / 1e6:.1f} MB", "loaded and used": f"{held / 1e6:.1f} MB"}
