"""Scores from an RBF model, for one row and for 2,000."""

from functools import partial

import numpy as np

import marginserve
from benchmarks.datasets import forms
from benchmarks.measuring import duration, race, ratio
from benchmarks.peers import KERNEL_PEERS, unchecked
from marginserve.training.fitting.svm import default_gamma


def kernel_prediction(data):
    for name, X, y in data.sets():
        gamma = default_gamma(X)
        ours = marginserve.fit(X, y, kernel="rbf", gamma=gamma, scale="none")
        form = forms(X)[0]
        peers = {peer: kind(gamma=gamma, cache_size=1024).fit(form, y) for peer, kind in KERNEL_PEERS.items()}
        row = {"data": name}
        for count in (1, 2000):
            picks = np.arange(count) * 7919 % len(y)
            contenders = {peer: partial(unchecked, model.predict, form[picks]) for peer, model in peers.items()}
            times, results = race({"ours": partial(ours.predict, X[picks]), **contenders}, budget=1)
            row[f"ours, {count:,}"] = duration(times["ours"])
            row |= {f"lead on {peer}, {count:,}": ratio(times[peer] / times["ours"]) for peer in peers}
        alone = [ours.predict(X[[at]]).score[0] for at in picks[:50]]
        yield row | {"alone against batched": f"{np.abs(results['ours'].score[:50] - alone).max():.0e}"}
