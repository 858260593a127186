"""nginx on the shipped file, with loopback addresses and a shorter wait for a reply."""

import json
import os
import re
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
import requests

from tests.support import FLOWER, ROOT, blobs, eventually, free_port, process, program, serving, traffic, train, write

SITE = (ROOT / "deploy" / "nginx.conf").read_text()


@contextmanager
def proxy(ports, folder, site=SITE):
    port = free_port()
    site = re.sub(
        r"server replica:8000(.*)", lambda line: "".join(f"server 127.0.0.1:{each}{line[1]}" for each in ports), site
    )
    site = site.replace("listen 8080", f"listen 127.0.0.1:{port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    file = write(folder / "nginx.conf", f"daemon off; pid {folder}/pid; events {{}} http {{ {folders} {site} }}")
    url = f"http://127.0.0.1:{port}"
    with process([program("nginx"), "-e", "stderr", "-c", file], folder / "nginx.log"):
        eventually(lambda: requests.get(f"{url}/metrics", timeout=5).status_code == 404)
        yield url


def post(url):
    return requests.post(url, timeout=10)


class StandIn(BaseHTTPRequestHandler):
    """A replica that is slow or busy on demand. It notes each request."""

    def do_POST(self):
        self.server.asked.append(self.path)
        if self.path == "/slow":
            self.rfile.read()  # Until nginx hangs up.
            return
        self.send_response(503 if self.path == "/busy" else 200)
        self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(str(self.server.server_port).encode())


@contextmanager
def stand_in(asked):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.asked = asked
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.fixture
def asked():
    return []


@pytest.fixture
def ports(asked):
    with stand_in(asked) as first, stand_in(asked) as second:
        yield {first, second}


def ports_in_use(url):
    return {int(post(url).text) for _ in range(6)}


def test_slow_batches_are_sent_once_and_stop_no_other_request(ports, asked, tmp_path):
    hurried = re.sub(r"(proxy_(?:read|next_upstream)_timeout) (\d+)s", lambda m: f"{m[1]} {10 * int(m[2])}ms", SITE)
    with proxy(ports, tmp_path, hurried) as url, ThreadPoolExecutor(10) as pool:
        reply = post(f"{url}/slow")
        assert (reply.status_code, reply.json()["code"], asked.count("/slow")) == (504, "timeout", 1)
        assert ports_in_use(url) == ports
        assert {reply.status_code for reply in pool.map(post, [f"{url}/slow"] * 10)} == {504}
        assert asked.count("/slow") == 11
        assert ports_in_use(url) == ports


def test_a_busy_replica_s_refusal_reaches_the_caller(ports, asked, tmp_path):
    with proxy(ports, tmp_path) as url:
        replies = [post(f"{url}/busy") for _ in range(10)]
        assert {(reply.status_code, reply.headers["Retry-After"]) for reply in replies} == {(503, "7")}
        assert asked == ["/busy"] * 10
        assert ports_in_use(url) == ports


def test_the_service_sheds_load_and_drops_abandoned_work_through_the_proxy(store, tmp_path):
    X, y = blobs(6000, 2, noise=20)
    train(pd.DataFrame(X).add_prefix("x").assign(y=y), store, "--kernel", "rbf")
    batch = json.dumps({"instances": [[0, 1]] * 100_000})
    with serving(store) as server, proxy([server.port], tmp_path) as url:
        with ExitStack() as stack:
            callers = [stack.enter_context(closing(HTTPConnection(url.removeprefix("http://")))) for _ in range(30)]
            for caller in callers:
                caller.request("POST", "/predict", batch)
            by_socket = {caller.sock: caller for caller in callers}
            first = by_socket[select.select(by_socket, [], [], 20)[0][0]].getresponse()
            assert first.status == 503 and first.getheader("Retry-After")
            assert requests.post(f"{url}/predict", json={"features": [0, 1]}, timeout=10).ok
        assert eventually(lambda: server.metric("requests_total", status="499"))


def test_a_replica_that_takes_no_connection_is_passed_over(ports, tmp_path):
    """Once a listener's queue is full it ignores connections, as a lost machine does."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as silent,
        socket.create_connection(silent.getsockname()),
        proxy([silent.getsockname()[1], *ports], tmp_path) as url,
        ThreadPoolExecutor(6) as pool,
    ):
        assert {reply.status_code for reply in pool.map(post, [url] * 6)} == {200}
    assert "timed out) while connecting" in (tmp_path / "nginx.log").read_text()


def test_with_no_replica_the_caller_is_told_when_to_try_again(tmp_path):
    with proxy([free_port()], tmp_path) as url:
        reply = post(url)
    assert (reply.status_code, reply.json()["code"], reply.headers["Retry-After"]) == (503, "unavailable", "5")


def test_losing_one_of_two_replicas_fails_no_request(zoo, tmp_path):
    with (
        serving(zoo) as first,
        serving(zoo) as second,
        proxy([first.port, second.port], tmp_path) as url,
        traffic(url, {"model": "iris-svm", "features": FLOWER}) as replies,
    ):
        eventually(lambda: all((each.metric("predictions_total") or 0) > 50 for each in (first, second)))
        os.killpg(first.master.pid, signal.SIGKILL)
        so_far = len(replies)
        eventually(lambda: len(replies) > so_far + 200)
    assert {reply.get("label") for reply in replies} == {"versicolor"}
