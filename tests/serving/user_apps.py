"""Apps as users would extend ours, for `marginserve serve --app`."""

import itertools
import sys
import time
from collections import Counter
from wsgiref.validate import validator

import flask
from flask import abort, g, request

from marginserve.serving.app import create_app
from marginserve.serving.settings import Settings


def counting(app):
    seen = Counter()
    app.get("/seen")(lambda: dict(seen))
    return seen


def extended():
    from flask_cors import CORS
    from opentelemetry.instrumentation.flask import FlaskInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from prometheus_client import Gauge

    app, spans, tracing = create_app(), InMemorySpanExporter(), TracerProvider()
    seen, gauge = counting(app), Gauge("own_level", "A user's metric.", multiprocess_mode="max")
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    FlaskInstrumentor().instrument_app(app, tracer_provider=tracing)
    CORS(app, origins="https://shop.example")
    flask.got_request_exception.connect(lambda _, exception: seen.update([repr(exception)]), app, weak=False)
    flask.request_started.connect(lambda _: "X-Read-Early" in request.headers and request.get_data(), app, weak=False)
    inner = app.wsgi_app

    def middleware(environ, start_response):
        seen[f"middleware {environ['PATH_INFO']}"] += 1
        return inner(environ, start_response)

    app.wsgi_app = middleware

    @app.before_request
    def check():
        seen[f"before {request.path}"] += 1
        assert "user" not in g
        g.user = request.headers.get("X-User")
        g.body_size = len(request.get_data())
        if g.user == "banned":
            abort(403)
        if g.user == "sleepy":
            time.sleep(1)

    @app.after_request
    def note(response):
        response.headers["X-Seen"] = f"{g.get('user')} sent {g.get('body_size')}, gets {len(response.get_data())}"
        return response

    @app.teardown_request
    def tear_down(_):
        seen[f"teardown {request.path}"] += 1

    @app.get("/spans")
    def finished_spans():
        gauge.set(7)
        return [[each.name, f"{each.context.trace_id:032x}"] for each in spans.get_finished_spans()]

    app.get("/broken", endpoint="broken")(lambda: 1 / 0)
    return app


def validated():
    app = create_app()
    seen = counting(app)

    @app.post("/echo/<_name>")
    def echo(_name):
        where = {"url": request.url, "from": request.remote_addr, "port": request.environ["SERVER_PORT"]}
        return where | {"many": request.headers["X-Many"], "cookies": request.cookies, "body": request.data.decode()}

    @app.get("/endless")
    def endless():
        def megabytes():
            try:
                for seen["megabytes streamed"] in itertools.count():
                    yield bytes(2**20)
            finally:
                seen["stream closed"] = 1

        return megabytes()

    app.get("/stream", endpoint="stream")(lambda: iter([b"a", b"", b"bc"]))
    checked = validator(app)
    return lambda environ, start: (raw if environ["PATH_INFO"].startswith("/raw/") else checked)(environ, start)


def raw(environ, start_response):
    case = environ["PATH_INFO"].removeprefix("/raw/")
    if case == "empty":
        start_response("204 No Content", [])
        return
    length = {"too-long": "2", "too-short": "99"}.get(case)
    write = start_response("200 OK", [("Content-Length", length)] if length else [])
    if case == "write":
        write(b"written, ")
    try:
        raise ValueError(case)
    except ValueError:
        if case == "second-thoughts":
            start_response("502 Bad Gateway", [], sys.exc_info())
        if case == "fails":
            raise
        if case == "exits":
            sys.exit(1)
    yield b"returned" if case == "write" else b"abcd"
    if case == "fails-midway":
        raise ValueError(case)


def with_own_settings():
    return create_app(Settings())


def foreign():
    return flask.Flask("foreign")
