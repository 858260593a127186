"""Health, metrics and the list of models."""

from flask import Flask
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from marginserve.serving.http import catalogue
from marginserve.serving.http.replies import Reply, json_reply
from marginserve.serving.http.routes.contract import VERSION, contract
from marginserve.serving.service import Service


def add_routes(app: Flask, service: Service) -> None:
    registry = service.registry

    @app.get("/healthz")
    @contract("Health", is_open=True, is_instant=True)
    def healthz() -> Reply:
        """The process answers."""
        return json_reply({"status": "alive"})

    @app.get("/readyz")
    @contract("Health", is_open=True, is_instant=True)
    def readyz() -> Reply:
        """There is a model to serve."""
        registry.require_ready()
        return json_reply({"status": "ready"})

    @app.get("/metrics")
    @contract("text/plain")
    def metrics() -> Reply:
        """Prometheus metrics, added up over all workers."""
        service.folder.restore()
        return Reply(service.metrics.exposition(registry, service.drift), CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/models")
    @contract("ModelList")
    def models() -> Reply:
        """The models, with their live versions."""
        return json_reply(
            {"models": [catalogue.summary(service, name, slot.live) for name, slot in registry.slots.items()]}
        )

    @app.get("/models/<name>")
    @app.get(f"/models/<name>/versions/{VERSION}")
    @contract("ModelDetails")
    def model(name: str, version: int | None = None) -> Reply:
        """A model's features, their types, its classes and an example request."""
        return json_reply(catalogue.details(service, registry.find(name, version)))

    @app.get("/models/<name>/map")
    @app.get(f"/models/<name>/versions/{VERSION}/map")
    @contract("ModelMap")
    def model_map(name: str, version: int | None = None) -> Reply:
        """For a model of two numbers, its predictions over a grid."""
        return json_reply(catalogue.decision_map(registry.find(name, version)))
