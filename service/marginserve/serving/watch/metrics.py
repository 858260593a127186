"""Prometheus metrics. Every label comes from the routes or the store, never from a request."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from marginserve.core.matrix import Floats
from marginserve.core.prediction import Prediction
from marginserve.serving.models.registry import Registry
from marginserve.serving.models.served import Served
from marginserve.serving.watch.drift import DriftMonitor

LATENCY_BUCKETS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
DISTANCE_BUCKETS = (-1, -0.3, -0.1, -0.03, -0.01, 0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
MAX_DISTANCE = 1e6  # Or one absurd row would swamp the sum until the service restarts.


class _Histogram(Histogram):
    """prometheus-client observes one value at a time, and walks the buckets to do it."""

    def observe_one(self, value: float) -> None:
        self._sum.inc(value)
        self._buckets[bisect_left(self._upper_bounds, value)].inc(1)

    def observe_all(self, values: Floats) -> None:
        self._sum.inc(float(values.sum()))
        below = 0
        for bucket, total in zip(
            self._buckets, np.sort(values).searchsorted(self._upper_bounds, "right").tolist(), strict=True
        ):
            if total > below:
                bucket.inc(total - below)
            below = total


class Metrics:
    def __init__(self) -> None:
        self._own = CollectorRegistry()

        def metric(kind: Any, name: str, meaning: str, *labels: str, **details: Any) -> Callable[..., Any]:
            """Finding a labelled series costs more than adding to it, so each is looked up once."""
            return cache(kind(f"marginserve_{name}", meaning, labels, registry=self._own, **details).labels)

        self._requests = metric(Counter, "requests", "HTTP requests.", "route", "status")
        self._latency = metric(
            _Histogram,
            "request_duration_seconds",
            "Time to answer a received request.",
            "route",
            buckets=LATENCY_BUCKETS,
        )
        self._rows = metric(Counter, "predictions", "Rows scored.", "model", "role", "label")
        self._distances = metric(
            _Histogram,
            "distance_to_margin",
            "Of each row. Negative inside the margin.",
            "model",
            "role",
            buckets=DISTANCE_BUCKETS,
        )
        self._unseen = metric(
            Counter, "unseen_categories", "Rows with a category new to the model.", "model", "feature"
        )
        self._outliers = metric(
            Counter, "out_of_range", "Rows with a number far outside the training range.", "model", "feature"
        )
        self._failures = metric(Counter, "model_load_failures", "Failed attempts to load a version.", "model")
        self._shadow = metric(Counter, "shadow_predictions", "Rows that the shadow also scored.", "model", "outcome")
        self._log_lines = metric(Counter, "prediction_log_lines", "Lines written or dropped.", "outcome")

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._latency(route).observe_one(seconds)

    def count_prediction(self, served: Served, role: str, prediction: Prediction) -> None:
        name, classes, winners = served.name, served.model.classes, prediction.class_index
        distances = self._distances(name, role)
        if len(winners) == 1:
            self._rows(name, role, str(classes[winners.item()])).inc()
            distances.observe_one(min(prediction.distance_to_margin.item(), MAX_DISTANCE))
        else:
            for at, count in enumerate(np.bincount(winners).tolist()):
                self._rows(name, role, str(classes[at])).inc(count)
            distances.observe_all(np.minimum(prediction.distance_to_margin, MAX_DISTANCE))
        if prediction.oddities and any(prediction.oddities):
            for counter, by_feature in zip((self._unseen, self._outliers), prediction.oddities, strict=True):
                for feature, rows in by_feature.items():
                    counter(name, feature).inc(len(rows))

    def count_load_failure(self, name: str) -> None:
        self._failures(name).inc()

    def count_shadow(self, name: str, agree: int = 0, disagree: int = 0, refused: int = 0) -> None:
        for outcome, count in (("agree", agree), ("disagree", disagree), ("refused", refused)):
            self._shadow(name, outcome).inc(count)

    def count_log_lines(self, written: int = 0, dropped: int = 0) -> None:
        self._log_lines("written").inc(written)
        self._log_lines("dropped").inc(dropped)

    def exposition(self, registry: Registry, drift: DriftMonitor) -> bytes:
        everything = CollectorRegistry()
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(everything)  # type: ignore[no-untyped-call]
        else:
            everything.register(self._own)
        everything.register(_Gauges(registry, drift))
        return generate_latest(everything)


class _Gauges(Collector):
    """Read when scraped, so that they go away with their model and no version becomes a label."""

    def __init__(self, registry: Registry, drift: DriftMonitor) -> None:
        self._slots, self._drift = registry.slots, drift

    def collect(self) -> Iterator[Metric]:
        slots = self._slots.items()
        live = {name: slot.live for name, slot in slots if slot.live}
        yield GaugeMetricFamily("marginserve_models_loaded", "Models being served.", len(live))
        yield _gauge(
            "model_version", "The version being served.", [(name, each.version) for name, each in live.items()]
        )
        yield _gauge(
            "model_load_error", "1 while a version fails to load.", [(name, bool(slot.error)) for name, slot in slots]
        )
        yield _gauge(
            "shadow_version",
            "The shadow's version.",
            [(name, slot.shadow.version) for name, slot in slots if slot.shadow],
        )
        canaries = [(name, slot.canary.version, slot.canary_share) for name, slot in slots if slot.canary]
        yield _gauge("canary_version", "The canary's version.", [(name, version) for name, version, _ in canaries])
        yield _gauge("canary_share", "Of the requests.", [(name, share) for name, _, share in canaries])
        yield from self._drift_gauges()

    def _drift_gauges(self) -> Iterator[Metric]:
        drifts = {
            (name, slot.role_of(served)): drift
            for name, slot in self._slots.items()
            for served in (slot.live, slot.canary)
            if served and (drift := self._drift.read(served))
        }.items()
        yield _gauge("drift_rows", "Rows sampled in the window.", [(*key, each.rows) for key, each in drifts], "role")
        inside = [(*key, each.inside_margin) for key, each in drifts]
        yield _gauge("inside_margin_ratio", "Their share inside the margin.", inside, "role")
        scores = [(*key, each.score) for key, each in drifts]
        yield _gauge("score_drift", "Population stability index of the score.", scores, "role")
        by_feature = [(*key, *item) for key, each in drifts for item in each.features.items()]
        yield _gauge("feature_drift", "Population stability index of a feature.", by_feature, "role", "feature")


def _gauge(name: str, meaning: str, samples: Iterable[tuple[Any, ...]], *more_labels: str) -> Metric:
    family = GaugeMetricFamily(f"marginserve_{name}", meaning, labels=["model", *more_labels])
    for *labels, value in samples:
        if value is not None:
            family.add_metric(labels, value)
    return family
