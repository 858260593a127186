"""Scoring and health checks without Flask's contexts, which would double the time of a one-row request.

It uses the app's own routes and views, and only while nothing has been added to Flask that it would pass by.
"""

import inspect
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import flask
from blinker import Signal
from flask.app import Flask
from werkzeug.exceptions import HTTPException

from marginserve.serving.http.call import Call
from marginserve.serving.http.front import UNMATCHED, error_reply, front_of
from marginserve.serving.http.replies import Reply
from marginserve.serving.http.routes.contract import Contract, contract_of
from marginserve.serving.http.steps import Steps


class Route(NamedTuple):
    rule: str
    contract: Contract | None = None  # None if the request must go through Flask.
    parts: dict[str, Any] = {}  # noqa: RUF012


def is_untouched(app: Flask) -> bool:
    """Of an app that no code of the user's has seen. Tracers and error trackers can still patch Flask itself."""
    if type(app) is not Flask or any(signal.receivers for signal in vars(flask).values() if isinstance(signal, Signal)):
        return False
    methods = [each for owner in Flask.__mro__[:-1] for each in vars(owner).values() if inspect.isfunction(each)]
    return "wsgi_app" not in vars(app) and all(map(_is_flasks_own, methods))


def _is_flasks_own(method: Any) -> bool:
    """A wrapper copies the name and the module of what it wraps, but not its globals or its type."""
    return type(method) is FunctionType and method.__globals__["__name__"].startswith("flask.")


class Shortcut:
    def __init__(self, app: Flask) -> None:
        self._app, self._front = app, front_of(app)
        self._remembered = lru_cache(maxsize=1024)(self._match)

    def route(self, environ: dict[str, str]) -> Route:
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        return self._remembered(method, path) if len(path) < 200 else self._match(method, path)

    def answer(self, route: Route, call: Call) -> Steps[Reply]:
        contract = route.contract
        assert contract
        try:
            if not contract.is_open:
                self._front.authorise(call)
            if contract.body:
                reply = yield from contract.function(call, **route.parts)
            else:
                reply = contract.function(**route.parts)
        except Exception as error:
            reply = error_reply(error, call.id)
        return self._finish(call, route.rule, reply)

    def refuse(self, environ: dict[str, str], error: BaseException) -> Reply:
        """For a request that the worker turns away before the app sees it. It is counted like any other."""
        call = Call(environ)
        return self._finish(call, self.route(environ).rule if environ else UNMATCHED, error_reply(error, call.id))

    def _finish(self, call: Call, rule: str, reply: Reply) -> Reply:
        reply.headers.append(("X-Request-ID", call.id))
        self._front.count(call, rule, reply.status)
        return reply

    def _match(self, method: str, path: str) -> Route:
        try:
            text = path.encode("latin-1").decode(errors="replace")
            rule, parts = self._app.url_map.bind("").match(text, method, return_rule=True)
        except HTTPException:
            return Route(UNMATCHED)
        contract = contract_of(self._app.view_functions[rule.endpoint])
        is_direct = contract and method != "OPTIONS" and (contract.body or contract.is_instant)
        return Route(rule.rule, contract if is_direct else None, dict(parts))
