"""What is done round every request, by Flask's hooks and the worker's shortcut alike: keys, errors, counts, logs."""

import hashlib
import hmac
import logging
from math import inf
from time import perf_counter

from flask import Flask
from werkzeug.exceptions import HTTPException

from marginserve.errors import MarginserveError
from marginserve.serving.http.call import Call
from marginserve.serving.http.refusals import Refusal, from_domain
from marginserve.serving.http.replies import Reply, json_reply
from marginserve.serving.service import Service

UNMATCHED = "unmatched"  # The route of a URL that has none.

_SENTENCES = {404: "There is no such URL: /docs lists them.", 405: "This URL does not take that method."}

log = logging.getLogger("marginserve")


class Front:
    def __init__(self, service: Service) -> None:
        self._metrics, self._logs_all = service.metrics, service.settings.access_log
        self._last_503 = -inf
        self._key_digests = [_digest(key) for key in service.settings.api_keys]

    def authorise(self, call: Call) -> None:
        if self._key_digests and not self.is_authorised(call):
            raise unauthorized()

    def is_authorised(self, call: Call) -> bool:
        scheme, _, token = call.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        given = _digest(call.environ.get("HTTP_X_API_KEY") or (token.strip() if scheme.lower() == "bearer" else ""))
        # Digests have one length, and every key is compared, so the time taken tells nothing.
        return sum(hmac.compare_digest(given, digest) for digest in self._key_digests) > 0 or not self._key_digests

    def count(self, call: Call, route: str, status: int) -> None:
        seconds = perf_counter() - call.started
        self._metrics.count_request(route, status, seconds)
        if self._logs_all or (status >= 400 and not self._is_one_of_many(status)):
            fields = {"request_id": call.id, "route": route, "status": status, "ms": round(1000 * seconds, 3)}
            log.log(logging.INFO if status < 500 else logging.WARNING, "request", extra={"fields": fields})

    def _is_one_of_many(self, status: int) -> bool:
        """A line for every 503 would add to the overload, so there is one a second."""
        if status != 503:
            return False
        now = perf_counter()
        is_soon = now < self._last_503 + 1
        self._last_503 = self._last_503 if is_soon else now
        return is_soon


def front_of(app: Flask) -> Front:
    front: Front = app.extensions["marginserve.front"]
    return front


def unauthorized() -> Refusal:
    sentence = "A valid API key is needed, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
    return Refusal(401, sentence, headers=[("WWW-Authenticate", "Bearer")])


def error_reply(error: BaseException, request_id: str) -> Reply:
    if isinstance(error, Refusal | MarginserveError):
        error.__traceback__ = None  # Its frames hold the rows, and may hold the error in a cycle.
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, MarginserveError):
        refusal = from_domain(error)
    elif isinstance(error, HTTPException) and error.code:
        is_stock = error.description == type(error).description
        sentence = _SENTENCES.get(error.code, f"{error.name}.") if is_stock else str(error.description)
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
        refusal = Refusal(error.code, sentence, headers=headers)
    else:
        log.error("Unexpected failure", exc_info=error, extra={"fields": {"request_id": request_id}})
        refusal = Refusal(500, f"The service failed: its log has the details under request {request_id}.")
    reply = json_reply(refusal.body, refusal.status)
    reply.headers += refusal.headers
    return reply


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
