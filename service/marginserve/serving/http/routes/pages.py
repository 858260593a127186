"""What a browser asks for: the page at `/`, and the OpenAPI document with its viewer."""

import mimetypes
from importlib.util import find_spec
from pathlib import Path

from flask import Flask, request
from werkzeug.exceptions import NotFound

from marginserve.serving.http.front import front_of
from marginserve.serving.http.replies import Reply, json_reply
from marginserve.serving.http.routes.contract import contract, current_call
from marginserve.serving.service import Service

STATIC = Path(__file__).parent.parent / "static"
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def add_routes(app: Flask, service: Service) -> None:
    @app.get("/")
    @contract("Health", is_open=True)
    def home() -> Reply:
        """The page, to a browser. To anything else, KServe's liveness reply."""
        wanted = request.accept_mimetypes.best_match(["application/json", "text/html"])
        response = _file(STATIC, "index.html") if wanted == "text/html" else json_reply({"status": "alive"})
        response.headers.append(("Vary", "Accept"))
        return response

    @app.get("/openapi.json")
    @contract("application/json", is_open=True)
    def openapi() -> Reply:
        """This document."""
        from marginserve.serving.http.openapi import build_document  # Few workers ever need it.

        reply = json_reply(build_document(app, service, front_of(app).is_authorised(current_call())))
        reply.headers.append(("Cache-Control", "no-store"))  # It depends on the key.
        return reply

    @app.get("/docs")
    @contract("", is_open=True)
    def docs() -> Reply:
        return _file(STATIC, "docs.html")

    @app.get("/docs/")
    @contract("", is_open=True)
    def docs_folder() -> Reply:
        reply = Reply(b"", "text/plain", 308)
        reply.headers.append(("Location", "../docs"))  # The page's own links are relative too, for a proxy's prefix.
        return reply

    @app.get("/static/<file>")
    @contract("", is_open=True)
    def static_file(file: str) -> Reply:
        if not file.startswith("swagger-ui"):
            return _file(STATIC, file)
        package = find_spec("flask_swagger_ui")
        assert package and package.origin
        return _file(Path(package.origin).parent / "dist", file)


def _file(folder: Path, name: str) -> Reply:
    if name not in (path.name for path in folder.iterdir()):
        raise NotFound
    reply = Reply((folder / name).read_bytes(), f"{mimetypes.guess_type(name)[0]}; charset=utf-8")
    reply.headers += [("Content-Security-Policy", _POLICY), ("X-Content-Type-Options", "nosniff")]
    return reply
