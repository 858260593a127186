"""The Flask app, and what it does round every request: identify, authorise, render errors, count, log."""

import hashlib
import hmac
import logging
import random
import re
from time import perf_counter
from typing import Any

from flask import Flask, Request, request
from flask.sessions import NullSession, SessionInterface
from werkzeug.exceptions import HTTPException, MethodNotAllowed
from werkzeug.routing import MapAdapter

from marginserve.errors import MarginserveError
from marginserve.serving.http.refusals import Refusal, from_domain
from marginserve.serving.http.replies import Reply, json_reply
from marginserve.serving.http.routes import kserve_v1, open_inference, pages, predict, status
from marginserve.serving.service import Service
from marginserve.serving.settings import Settings

_SANE_ID = re.compile(r"[\w.:/+=-]{1,128}", re.ASCII)
_SENTENCES = {404: "There is no such URL: /docs lists them.", 405: "This URL does not take that method."}

log = logging.getLogger("marginserve")


def create_app(settings: Settings | None = None) -> "App":
    app = App(Service(settings or Settings()))
    for routes in (predict, status, open_inference, kserve_v1, pages):
        routes.add_routes(app, app.service)
    return app


class _NoSessions(SessionInterface):
    _session = NullSession()

    def open_session(self, app: Flask, request: Request) -> NullSession:
        return self._session


class App(Flask):
    session_interface = _NoSessions()

    def __init__(self, service: Service) -> None:
        super().__init__("marginserve.serving", static_folder=None)
        self.service = service
        self.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
        self.url_map.merge_slashes = False  # It would answer with a redirect in HTML.
        self._key_digests = [_digest(key) for key in service.settings.api_keys]

    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        """Routes do not depend on the host, so it need not be parsed."""
        return MapAdapter(self.url_map, "", "/", "", "http", request.path, request.method) if request else None

    def ensure_sync(self, func: Any) -> Any:
        """No view is a coroutine."""
        return func

    def full_dispatch_request(self) -> Any:
        """Flask's own runs signals and hooks that nothing here uses, at a cost that a one-row request feels."""
        started, current = perf_counter(), request._get_current_object()  # type: ignore[attr-defined]
        request_id = current.environ.get("HTTP_X_REQUEST_ID")
        if not (request_id and _SANE_ID.fullmatch(request_id)):
            request_id = f"{random.getrandbits(96):024x}"
        current.environ["marginserve.request_id"] = request_id
        try:
            if "marginserve.refusal" in current.environ:  # The server stopped reading the request.
                raise current.environ["marginserve.refusal"]
            if self._key_digests:
                self._authorise(current)
            response: Any = self.dispatch_request()
        except Exception as error:
            response = _render_error(error, request_id)
        response.headers.append(("X-Request-ID", request_id))
        route, code = current.url_rule.rule if current.url_rule else "unmatched", response.status
        seconds = perf_counter() - started
        self.service.metrics.count_request(route, code, seconds)
        if code >= 400 or self.service.settings.access_log:
            fields = {"request_id": request_id, "route": route, "status": code, "ms": round(1000 * seconds, 3)}
            log.log(logging.INFO if code < 500 else logging.WARNING, "request", extra={"fields": fields})
        return response

    def _authorise(self, current: Request) -> None:
        if getattr(self.view_functions.get(current.endpoint or ""), "is_open", False):
            return
        scheme, _, token = current.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        given = _digest(current.environ.get("HTTP_X_API_KEY") or (token.strip() if scheme.lower() == "bearer" else ""))
        # Digests have one length, and every key is compared, so the time taken tells nothing.
        if not sum(hmac.compare_digest(given, digest) for digest in self._key_digests):
            raise Refusal(401, "A valid API key is needed, as `Authorization: Bearer KEY` or `X-API-Key: KEY`.")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _render_error(error: Exception, request_id: str) -> Reply:
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, MarginserveError):
        refusal = from_domain(error)
    elif isinstance(error, HTTPException) and error.code:
        refusal = Refusal(error.code, _SENTENCES.get(error.code, f"{error.name}."))
    else:
        log.error("Unexpected failure", exc_info=error, extra={"fields": {"request_id": request_id}})
        refusal = Refusal(500, f"The service failed: its log has the details under request {request_id}.")
    response = json_reply(refusal.body, refusal.status)
    if isinstance(error, MethodNotAllowed):
        response.headers.append(("Allow", ", ".join(sorted(error.valid_methods or ()))))
    if refusal.status == 401:
        response.headers.append(("WWW-Authenticate", "Bearer"))
    return response
