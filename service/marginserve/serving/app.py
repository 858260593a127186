"""The Flask app."""

import flask
from flask import Response, request
from werkzeug.exceptions import HTTPException, InternalServerError

from marginserve.errors import MarginserveError, OptionError
from marginserve.serving.http.front import UNMATCHED, Front, error_reply, front_of
from marginserve.serving.http.refusals import Refusal
from marginserve.serving.http.routes import kserve_v1, open_inference, pages, predict, status
from marginserve.serving.http.routes.contract import call_with_body, contract_of, current_call
from marginserve.serving.service import Service
from marginserve.serving.settings import Settings


class Launch:
    """How `marginserve serve` hands its flags to a user's call of `create_app`, and learns of the app."""

    settings: Settings | None = None
    app: flask.Flask | None = None


def create_app(settings: Settings | None = None) -> flask.Flask:
    """An ordinary Flask app that serves the store's models. Add hooks, extensions and routes as to any other.

    Run it with `marginserve serve --app MODULE:NAME`, or on any WSGI server. `app.extensions["marginserve"].close()`
    stops its threads.

    Args:
        settings: By default the flags of `marginserve serve`, or under another server the `MARGINSERVE_` variables.

    >>> import flask
    >>> from marginserve.serving.app import create_app
    >>> app = create_app()
    >>> _ = app.before_request(lambda: flask.abort(403))
    >>> app.test_client().get("/healthz").status_code
    403
    >>> app.extensions["marginserve"].close()
    """
    if Launch.settings and settings not in (None, Launch.settings):
        raise OptionError("Under `marginserve serve`, call create_app() with no settings: the flags give them.")
    service = Service(settings or Launch.settings or Settings.from_environment())
    app = flask.Flask("marginserve.serving", static_folder=None)  # OpenTelemetry replaces the class in its module.
    app.extensions |= {"marginserve": service, "marginserve.front": Front(service)}
    app.url_map.merge_slashes = False  # It would answer with a redirect in HTML.
    for routes in (predict, status, open_inference, kserve_v1, pages):
        routes.add_routes(app, service)
    _add_hooks(app)
    if Launch.settings:
        Launch.app = app
    return app


def _add_hooks(app: flask.Flask) -> None:
    """Being the first, they run before all other `before_request` hooks and after all other `after_request` ones."""
    front = front_of(app)

    @app.before_request
    def admit() -> None:
        call, contract = current_call(), contract_of(app.view_functions.get(request.endpoint or ""))
        # A browser asks what it may send, with no key. Flask answers that without running the view.
        if request.method == "OPTIONS" and getattr(request.url_rule, "provide_automatic_options", False):
            return
        if not (contract and contract.is_open):
            front.authorise(call)
        if contract and contract.body:
            call_with_body()  # Before a hook can use it up, by asking for a form.

    @app.after_request
    def count(response: Response) -> Response:
        call = current_call()
        response.headers["X-Request-ID"] = call.id
        front.count(call, request.url_rule.rule if request.url_rule else UNMATCHED, response.status_code)
        return response

    def render(error: Exception) -> Response:
        cause = error.original_exception if isinstance(error, InternalServerError) else None
        return error_reply(cause if isinstance(cause, Exception) else error, current_call().id).as_response()

    # Any other exception goes Flask's way, so that error trackers see it, and arrives as an InternalServerError.
    for kind in (Refusal, MarginserveError, HTTPException):
        app.register_error_handler(kind, render)
