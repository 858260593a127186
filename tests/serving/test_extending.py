"""`create_app()` as an ordinary Flask app, with real extensions, on our worker."""

import gzip
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import flask
import pytest
import requests

from marginserve.errors import OptionError
from marginserve.serving.app import create_app
from marginserve.serving.settings import Settings
from tests.support import FLOWER, MARGINSERVE, ROOT, eventually, serving, write

ONE = {"model": "iris-svm", "features": FLOWER}
KEY = {"X-API-Key": "secret"}


@pytest.fixture(scope="module")
def extended(zoo):
    with serving(zoo, "--app", "tests.serving.user_apps:extended()", MARGINSERVE_API_KEYS="secret") as server:
        yield server


def test_a_hook_can_refuse_and_g_is_the_request_s_own(extended):
    refused = extended.post("/predict", json=ONE, headers=KEY | {"X-User": "banned"})
    assert (refused.status_code, refused.json()["code"]) == (403, "forbidden")
    reply = extended.post("/predict", json=ONE, headers=KEY)
    assert reply.json()["label"] == "versicolor"
    assert reply.headers["X-Seen"] == f"None sent {len(reply.request.body)}, gets {len(reply.content)}"
    metrics = extended.get("/metrics", headers=KEY).text
    assert 'marginserve_requests_total{route="/predict",status="403"} 1.0' in metrics


def test_middleware_and_hooks_see_each_request_once(extended):
    path, many = "/v1/models/iris-svm:explain", json.dumps({"instances": [FLOWER] * 3000}).encode()
    assert extended.post(path, json={"instances": [FLOWER]}, headers=KEY).ok
    assert extended.post(path, data=many + b" " * 2**21, headers=KEY).ok
    assert extended.post(path, data=gzip.compress(many), headers=KEY | {"Content-Encoding": "gzip"}).ok
    seen = extended.get("/seen", headers=KEY).json()
    assert [seen[f"{where} {path}"] for where in ("middleware", "before", "teardown")] == [3, 3, 3]


def test_a_body_that_was_read_before_any_hook_is_still_scored(extended):
    assert extended.post("/predict", json=ONE, headers=KEY | {"X-Read-Early": "1"}).json()["label"] == "versicolor"


def test_flask_s_own_limit_on_a_body_holds(zoo):
    app = create_app(Settings(store=zoo))
    app.config["MAX_CONTENT_LENGTH"] = 100
    replies = [app.test_client().post("/predict", data=json.dumps(ONE).ljust(size)) for size in (100, 101)]
    app.extensions["marginserve"].close()
    assert [reply.status_code for reply in replies] == [200, 413]


def test_a_user_s_routes_need_the_key_and_their_failures_are_signalled(extended):
    assert extended.get("/seen").status_code == 401
    broken = extended.get("/broken", headers=KEY)
    assert (broken.status_code, broken.json()["code"]) == (500, "internal_error")
    assert extended.get("/seen", headers=KEY).json()["ZeroDivisionError('division by zero')"] == 1
    assert "/predict" in extended.get("/openapi.json").json()["paths"]


def test_a_hook_that_waits_holds_up_no_other_request(extended):
    with ThreadPoolExecutor(8) as pool:
        sleepy = [pool.submit(extended.get, "/healthz", headers={"X-User": "sleepy"}) for _ in range(8)]
        assert all(extended.post("/predict", json=ONE, headers=KEY).ok for _ in range(5))
        assert not any(each.done() for each in sleepy)


def test_flask_cors(extended):
    origin = {"Origin": "https://shop.example"}
    asks = origin | {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    preflight = requests.options(f"{extended.url}/predict", headers=asks, timeout=10)
    assert preflight.ok and preflight.headers["Access-Control-Allow-Headers"] == "x-api-key"
    for body, headers in ((ONE, KEY), ({}, KEY), (ONE, {})):
        reply = extended.post("/predict", json=body, headers=origin | headers)
        assert reply.headers["Access-Control-Allow-Origin"] == origin["Origin"]


def test_opentelemetry_and_a_user_s_own_metric(extended):
    trace = "0af7651916cd43dd8448eb211c80319c"
    assert extended.post("/predict", json=ONE, headers=KEY | {"traceparent": f"00-{trace}-b7ad6b7169203331-01"}).ok
    eventually(lambda: ["POST /predict", trace] in extended.get("/spans", headers=KEY).json())
    assert "own_level 7.0" in extended.get("/metrics", headers=KEY).text


@pytest.mark.parametrize(
    "patch",
    [
        "",
        "from opentelemetry.instrumentation.flask import FlaskInstrumentor; FlaskInstrumentor().instrument()",
        "flask.request_started.connect(print, weak=False)",
        "call = flask.Flask.__call__; flask.Flask.__call__ = functools.wraps(call)(lambda *parts: call(*parts))",
    ],
    ids=["nothing", "OpenTelemetry", "a signal", "a method"],
)
def test_the_shortcut_is_not_taken_when_flask_itself_is_patched(patch, tmp_path):
    program = f"""
import flask, functools
from marginserve.serving.app import create_app
from marginserve.serving.http.server.shortcut import is_untouched
{patch}
print(is_untouched(create_app()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=tmp_path).strip() == str(not patch)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tests.serving.user_apps:with_own_settings()", "with no settings"),
        ("tests.serving.user_apps:foreign()", "never called"),
        ("tests.serving.user_apps:nothing", "nothing"),
        ("no_such_module:app", "no_such_module"),
    ],
)
def test_an_app_that_cannot_be_served_stops_with_the_cause(store, name, message):
    arguments = [MARGINSERVE, "serve", "--store", store, "--bind", f"unix:{store}.socket", "--app", name]
    result = subprocess.run([*arguments, "--workers=1"], capture_output=True, text=True, timeout=30, cwd=ROOT)
    assert result.returncode and message in result.stderr


def test_the_manual_s_example(zoo, tmp_path):
    write(tmp_path / "shop.py", (ROOT / "docs" / "extending.md").read_text().split("```")[1].removeprefix("python"))
    with serving(zoo, "--app", "shop:app", PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path])) as server:
        assert [
            server.post("/predict", json=ONE, headers={"X-Tenant": name}).status_code for name in ("shop", "x")
        ] == [200, 403]


def test_a_view_can_be_wrapped(zoo):
    app = create_app(Settings(zoo))
    view = app.view_functions["predict"]
    app.view_functions["predict"] = lambda: view() if "X-User" in flask.request.headers else flask.abort(403)
    statuses = [
        app.test_client().post("/predict", json=ONE, headers=each).status_code for each in ({}, {"X-User": "a"})
    ]
    app.extensions["marginserve"].close()
    assert statuses == [403, 200]


def test_under_another_server_the_variables_give_the_settings(zoo, monkeypatch, tmp_path):
    keys = write(tmp_path / "keys", "secret\n")
    for name, value in {"STORE": zoo, "API_KEYS_FILE": keys, "MAX_ROWS": 2, "ACCESS_LOG": "true"}.items():
        monkeypatch.setenv(f"MARGINSERVE_{name}", str(value))
    app = create_app()
    client, rows = app.test_client(), {"model": "iris-svm", "instances": [FLOWER] * 3}
    calls = ((ONE, {}), (ONE, KEY), (rows, KEY))
    assert [client.post("/predict", json=body, headers=key).status_code for body, key in calls] == [401, 200, 413]
    app.extensions["marginserve"].close()
    monkeypatch.setenv("MARGINSERVE_MAX_ROWS", "many")
    with pytest.raises(OptionError, match="max_rows"):
        create_app()


@pytest.mark.parametrize(("name", "text"), [("MAX_ROWS", "0"), ("MAX_BODY_MB", "nan"), ("MAX_DEPTH", "999")])
def test_a_variable_out_of_range_stops_the_app(monkeypatch, name, text):
    monkeypatch.setenv(f"MARGINSERVE_{name}", text)
    with pytest.raises(OptionError, match=rf"\(MARGINSERVE_{name}\) must be"):
        create_app()
