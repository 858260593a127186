"""`marginserve.fit` against the peers' `fit`, with C = 1 on the same arrays."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.linear_model import Perceptron
from sklearn.svm import LinearSVC

import marginserve
from benchmarks.datasets import GENERATED, GENERATED_TEXTS, LARGE, PUBLIC, PUBLIC_TEXTS, RAMPS, forms
from benchmarks.measuring import duration, geometric_mean, race, ratio
from benchmarks.peers import (
    KERNEL_PEERS,
    OPTIMAL,
    dense,
    liblinear,
    linear_primal,
    pair_problems,
    rbf_dual,
    rest_primal,
    svc_supports,
    unchecked,
)
from marginserve.training.fitting.svm import default_gamma

TOLERANCES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


def _ours(X, y, **options):
    fit = partial(marginserve.fit, X, y, scale="none", **options)
    fit()  # Compiles, or loads what was compiled.
    return fit


def best_form(make, X, y):
    """Dense or sparse, whichever the peer fits sooner on a sample."""
    step = len(y) // 3000 + 1
    options = forms(X)
    trials = {at: partial(unchecked, make().fit, form[::step], y[::step]) for at, form in enumerate(options)}
    times = race(trials, rounds=2, budget=0.5)[0] if len(options) > 1 else {0: 0}
    return options[min(times, key=times.get)]


def rbf(data):
    public = []
    for name, X, y in data.sets():
        gamma = default_gamma(X)
        contenders = {"ours": _ours(X, y, kernel="rbf", gamma=gamma)}
        for peer, kind in KERNEL_PEERS.items():
            make = partial(kind, gamma=gamma, cache_size=1024)
            contenders[peer] = partial(unchecked, make().fit, best_form(make, X, y), y)
        times, models = race(contenders)
        lead = min(times[peer] for peer in KERNEL_PEERS) / times["ours"]
        public += [lead] if name in PUBLIC else []
        ours, theirs = (rbf_dual(X, gamma, each) for each in (models["ours"].support, svc_supports(models["LIBSVM"])))
        row = {"data": name, **{key: duration(value) for key, value in times.items()}, "lead": ratio(lead)}
        yield row | {"dual against LIBSVM's": f"{ours / theirs - 1:+.0e}"}
    if public:
        yield {"geometric mean on the public sets": ratio(geometric_mean(public))}


def linear(data):
    for name, X, y in data.sets(large=True):
        ours = _ours(X, y)
        model = ours()
        bound = model.evidence.dual_objective  # No primal objective can be lower.

        def excess(planes, classes=None, X=X, y=y, bound=bound):
            return linear_primal(X, y, classes, planes) / bound - 1

        contenders, closest = {"ours": ours}, {}
        for peer, settings in _linear_peers(X, y).items():
            contenders[peer], closest[peer] = _quickest_optimal(settings, excess)
        times, _ = race({peer: run for peer, run in contenders.items() if run})
        row = {"data": name, "ours": duration(times["ours"])}
        for peer in ("LIBLINEAR", *KERNEL_PEERS):
            missed = f"off by {closest[peer]:.0e}" if peer in closest else "not run"
            row[peer] = duration(times[peer]) if peer in times else missed
        best = min((seconds for peer, seconds in times.items() if peer != "ours"), default=None)
        own = excess(zip(dense(model.scorer.weights).T, model.bias, strict=True), model.classes)
        yield row | {"lead": ratio(best and best / times["ours"]), "ours off by": f"{own:.0e}"}


def _linear_peers(X, y):
    """For each peer, its settings from the loosest to the tightest. Each gives a (w, b) for every pair."""
    problems = pair_problems(X, y)
    passes = min(100_000, int(5e9 / X.size))  # Some settings would otherwise run for many minutes.

    def by_smo(make, form):
        model = unchecked(make().fit, form, y)
        sign = -1 if len(model.classes_) == 2 else 1
        weights = dense(model.coef_)
        weights = np.pad(weights, [(0, 0), (0, X.shape[1] - weights.shape[1])])  # intelex drops empty last columns.
        return list(zip(sign * weights, sign * model.intercept_, strict=True))

    settings = product((1, 4, 16), TOLERANCES)
    peers = {"LIBLINEAR": [partial(liblinear, problems, 1.0, tol, scaling, passes) for scaling, tol in settings]}
    if len(y) <= 10_000 or len(problems) > 1:  # On more rows they take minutes, and LIBLINEAR under a second.
        for peer, kind in KERNEL_PEERS.items():
            makes = [partial(kind, kernel="linear", cache_size=1024, tol=tolerance) for tolerance in TOLERANCES[1:]]
            form = best_form(makes[0], X, y)
            peers[peer] = [partial(by_smo, make, form) for make in makes]
    return peers


def _quickest_optimal(settings, excess, patience=12.0):
    """The first setting that reaches the optimum, and the closest that any came within `patience` seconds."""
    closest = np.inf
    for run in settings:
        times, results = race({"peer": run}, rounds=1)
        closest, patience = min(closest, excess(results["peer"])), patience - times["peer"]
        if closest <= OPTIMAL:
            return run, closest
        if patience < 0:
            break
    return None, closest


def squared(data):
    """One against the rest with the squared loss, which is `LinearSVC`'s default."""
    for name, X, y in data.chosen(PUBLIC, GENERATED | LARGE | RAMPS):
        yield {"data": name, **_against_linear_svc(X, y, "squared")}


def rest(data):
    for name, X, y in data.chosen(PUBLIC_TEXTS, GENERATED_TEXTS):
        for loss in ("squared", "hinge"):
            yield {"data": f"{name}, {loss}", **_against_linear_svc(X, y, loss)}


def _against_linear_svc(X, y, loss):
    peer = LinearSVC(loss={"squared": "squared_hinge"}.get(loss, loss), random_state=0)
    times, models = race(
        {"ours": _ours(X, y, loss=loss, multiclass="rest"), "peer": partial(unchecked, peer.fit, X, y)}
    )
    ours, power = models["ours"], 2 if loss == "squared" else 1
    theirs = rest_primal(X, y, peer.classes_[-len(peer.coef_) :], peer.coef_.T, peer.intercept_, power)
    own = rest_primal(X, y, ours.classes[: len(ours.bias)], dense(ours.scorer.weights), ours.bias, power)
    return {
        "ours": duration(times["ours"]),
        "LinearSVC": duration(times["peer"]),
        "lead": ratio(times["peer"] / times["ours"]),
        "objective against LinearSVC's": f"{own / theirs - 1:+.0e}",
    }


def perceptron(data, epochs=5):
    for name, X, y in data.sets(large=True):
        peer = Perceptron(max_iter=epochs, tol=None, n_jobs=2 if len(np.unique(y)) > 2 else None)
        contenders = {
            "ours": _ours(X, y, algorithm="perceptron", epochs=epochs),
            "peer": partial(unchecked, peer.fit, X, y),
        }
        times, models = race(contenders)
        ours, theirs = times["ours"] / models["ours"].evidence.iterations, times["peer"] / epochs
        yield {"data": name, "ours": duration(ours), "scikit-learn": duration(theirs), "lead": ratio(theirs / ours)}
