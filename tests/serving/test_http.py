"""The worker against RFC 9110, RFC 9112 and PEP 3333, through real sockets."""

import gzip
import http.client
import json
import socket
import time
import zlib
from contextlib import suppress

import numpy as np
import pytest

from tests.serving.fuzzing import mutated_requests
from tests.support import FLOWER, eventually, serving

BODY = json.dumps({"model": "iris-svm", "features": FLOWER}).encode()


@pytest.fixture(scope="module")
def validated(zoo):
    """An app with routes that show what the worker does, inside `wsgiref.validate`."""
    with serving(zoo, "--app", "tests.serving.user_apps:validated()") as server:
        yield server
        assert [line for line in server.log.read_text().splitlines() if "Assertion" in line or "WSGIWarn" in line] == []


def request(*headers, line=b"POST /predict HTTP/1.1", body=BODY, host=(b"Host: x",), is_sized=True):
    length = [b"Content-Length: %d" % len(body)] if is_sized else []
    return b"\r\n".join([line, *host, *headers, *length, b"", body])


def chunked(body, size=7):
    pieces = (body[at : at + size] for at in range(0, len(body), size))
    return b"".join(b"%x;note=1\r\n%b\r\n" % (len(piece), piece) for piece in pieces) + b"0\r\nTrailer: 1\r\n\r\n"


class Replies:
    """Python's own client reads them, one after another from one socket."""

    def __init__(self, connection):
        self.file = connection.makefile("rb")

    def makefile(self, *_):
        return self

    def __getattr__(self, name):
        return (lambda: None) if name in ("close", "flush") else getattr(self.file, name)

    def next(self, method="POST"):
        reply = http.client.HTTPResponse(self, method=method)
        reply.begin()
        reply.body = reply.read()
        return reply


def send(server, data, *cuts, count=1, method="POST"):
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start, stop in zip((0, *cuts), (*cuts, None), strict=True):
            connection.sendall(data[start:stop])
            time.sleep(0.001 * bool(cuts))
        replies = Replies(connection)
        with replies.file:
            found = [replies.next(method) for _ in range(count)]
    return found[0] if count == 1 else found


UPGRADE = (b"connection: Upgrade, HTTP2-Settings", b"upgrade: h2c")
CHUNKED = {"body": chunked(BODY), "is_sized": False}
STATUSES = {
    "h2c": (request(*UPGRADE), 200),
    "h2c after a long header": (request(b"X: " + b"x" * 3000, *UPGRADE), 200),
    "TLS upgrade": (request(b"Connection: upgrade", b"Upgrade: TLS/1.2"), 200),
    "h2c in chunks": (request(*UPGRADE, b"Transfer-Encoding: chunked", **CHUNKED), 200),
    "an empty line first": (b"\r\n" + request(), 200),
    "a whole URL": (request(line=b"POST http://x/predict?a=1 HTTP/1.1"), 200),
    "a later minor version": (request(line=b"POST /predict HTTP/1.2"), 200),
    "1.0 with no host": (request(line=b"POST /predict HTTP/1.0", host=()), 200),
    "an underscore": (request(b"Content_Encoding: gzip"), 200),
    "x-gzip": (request(b"Content-Encoding: x-gzip", body=gzip.compress(BODY)), 200),
    "members": (request(b"Content-Encoding: GZIP", body=gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])), 200),
    "deflate": (request(b"Content-Encoding: deflate", body=zlib.compress(BODY + b" " * 10**6)), 200),
    "junk after gzip": (request(b"Content-Encoding: gzip", body=gzip.compress(BODY) + b"junk"), 400),
    "no host": (request(host=()), 400),
    "two hosts": (request(b"Host: x"), 400),
    "a bad host": (request(host=(b"Host: a b",)), 400),
    "two lengths": (request(b"Content-Length: 1"), 400),
    "a signed length": (request(b"Content-Length: +5", is_sized=False), 400),
    "length and chunks": (request(b"Transfer-Encoding: chunked"), 400),
    "chunks in 1.0": (request(b"Transfer-Encoding: chunked", line=b"POST /predict HTTP/1.0", **CHUNKED), 400),
    "chunked not last": (request(b"Transfer-Encoding: chunked, gzip", **CHUNKED), 400),
    "a bad chunk": (request(b"Transfer-Encoding: chunked", body=b"zz\r\n", is_sized=False), 400),
    "space before a colon": (request(b"X : 1"), 400),
    "a folded header": (request(b"X: 1", b" 2"), 400),
    "bare line feeds": (b"GET / HTTP/1.1\nHost: x\n\n", 400),
    "TLS": (b"\x16\x03\x01\x02\x00", 400),
    "a long URL": (request(line=b"POST /" + b"x" * 70_000 + b" HTTP/1.1"), 414),
    "an expectation": (request(b"Expect: miracles"), 417),
    "a long head": (request(b"X: " + b"x" * 70_000), 431),
    "many headers": (request(*[b"X: 1"] * 101), 431),
    "an unknown coding": (request(b"Transfer-Encoding: rot13, chunked", **CHUNKED), 501),
    "an unknown method": (request(line=b"BREW /predict HTTP/1.1"), 501),
    "a tunnel": (request(line=b"CONNECT x:443 HTTP/1.1", body=b""), 501),
    "HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505),
}


@pytest.mark.parametrize("case", STATUSES)
def test_statuses(server, case):
    data, status = STATUSES[case]
    for cuts in ((), (max(1, data.find(b"h2c") + 1),), (len(data) - 2,)):
        reply = send(server, data, *cuts)
        assert reply.status == status and reply.getheader("Date") and reply.getheader("X-Request-ID")
        assert ("label" if status == 200 else "code") in json.loads(reply.body)


def test_the_connection_goes_on_after_an_upgrade_chunks_and_a_body_that_was_refused(server):
    too_long = request(body=b" " * (2**25 + 1))
    data = request(*UPGRADE) + request(b"Transfer-Encoding: chunked", **CHUNKED) + too_long + request()
    assert [reply.status for reply in send(server, data, count=4)] == [200, 200, 413, 200]


def test_http_1_0_is_not_told_to_continue(server):
    data = request(b"Expect: 100-continue", line=b"POST /predict HTTP/1.0")
    with server.connect() as connection:
        connection.sendall(data[:-5])
        time.sleep(0.05)
        connection.sendall(data[-5:])
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")


def test_a_caller_that_closes_only_its_sending_side_gets_its_answers(server):
    slow = request(body=json.dumps({"model": "flowers", "instances": [[1, 2, 3, 4]] * 2000, "explain": True}).encode())
    with server.connect() as connection:
        connection.sendall(slow + request() + slow)
        connection.shutdown(socket.SHUT_WR)
        replies = Replies(connection)
        with replies.file:
            assert [replies.next().status for _ in range(3)] == [200] * 3
            assert replies.file.read() == b""


def test_the_environ(validated):
    headers = (b"X-Many: a", b"x-many: b", b"X_Many: c", b"Cookie: a=1", b"Cookie: b=2", b"Transfer-Encoding: chunked")
    data = request(*headers, line=b"POST http://far:81/echo/caf%C3%A9?a=1&b=%20 HTTP/1.1", **CHUNKED)
    assert json.loads(send(validated, data).body) == {
        "url": "http://far:81/echo/café?a=1&b=%20",
        "many": "a, b",
        "cookies": {"a": "1", "b": "2"},
        "from": "127.0.0.1",
        "port": str(validated.port),
        "body": BODY.decode(),
    }


def test_our_routes_pass_the_validator(validated):
    assert validated.post("/predict", data=BODY).ok
    assert validated.predict(model="iris-svm", instances=[[1, 2]] * 20_000).ok
    assert [validated.get(path).status_code for path in ("/", "/metrics", "/docs", "/none")] == [200, 200, 200, 404]
    head = send(validated, request(line=b"HEAD /models HTTP/1.1", body=b"") * 2, count=2, method="HEAD")[1]
    assert int(head.getheader("Content-Length")) == len(validated.get("/models").content)


def test_what_an_app_may_do_with_its_reply(validated):
    def get(path, version=b"1.1", count=1):
        return send(validated, request(line=b"GET %b HTTP/%b" % (path, version), body=b"") * count, count=count)

    assert [reply.body for reply in get(b"/stream", count=2)] == [b"abc"] * 2
    assert (get(b"/stream", b"1.0").getheader("Transfer-Encoding"), get(b"/stream", b"1.0").body) == (None, b"abc")
    assert [reply.status for reply in get(b"/raw/empty", count=2)] == [204, 204]
    assert get(b"/raw/write").body == b"written, returned"
    assert [get(b"/raw/" + case).status for case in (b"second-thoughts", b"fails", b"exits")] == [502, 500, 500]
    assert [reply.body for reply in get(b"/raw/too-long", count=2)] == [b"ab"] * 2
    for path in (b"/raw/too-short", b"/raw/fails-midway"):
        with pytest.raises(http.client.IncompleteRead):
            get(path)


def test_a_stream_goes_at_its_reader_s_pace_and_is_closed_when_the_reader_leaves(validated):
    with validated.connect() as connection:
        connection.sendall(request(line=b"GET /endless HTTP/1.1", body=b""))
        assert connection.recv(12) == b"HTTP/1.1 200"
        time.sleep(0.3)
        assert validated.get("/seen").json()["megabytes streamed"] < 50
    eventually(lambda: validated.get("/seen").json().get("stream closed"))


def test_any_splitting_of_mutated_requests_gets_the_same_replies_by_either_way(server, validated):
    """`server` takes the shortcut, and `validated` goes through Flask's dispatch."""
    random, statuses = np.random.default_rng(0), set()
    for path, head, tail in mutated_requests(random, 30):
        body, headers = head + tail, [b"Inference-Header-Content-Length: %d" % len(head), b"X-Request-ID: same"]
        line = b"POST %b HTTP/1.1" % path.encode()
        whole = send(validated, request(*headers, line=line, body=body))
        if random.random() < 0.3:
            body, headers = gzip.compress(body), [*headers, b"Content-Encoding: gzip"]
        if is_chunked := random.random() < 0.3:
            body, headers = chunked(body, random.integers(1, 99)), [*headers, b"Transfer-Encoding: chunked"]
        data = request(*headers, line=line, body=body, is_sized=not is_chunked) * 2
        cuts = sorted([*random.integers(1, len(data), 2), random.integers(1, 150)])
        for split in send(server, data, *cuts, count=2):
            assert (split.status, split.body) == (whole.status, whole.body), (path, head[:300])
            assert {**dict(split.getheaders()), "Date": ""} == {**dict(whole.getheaders()), "Date": ""}
        statuses.add(whole.status)
    assert statuses >= {200, 404, 422} and max(statuses) < 500


def test_no_corruption_of_a_request_s_bytes_breaks_the_worker(server):
    random, failures = np.random.default_rng(1), server.log.read_text().count('"error"')
    seeds, statuses = [data for data, status in STATUSES.values() if status == 200 and len(data) < 999], set()
    for _ in range(600):
        data = bytearray(seeds[random.integers(len(seeds))])
        for at in random.integers(len(data) - 3, size=random.integers(1, 4)):
            data[at : at + random.integers(2)] = bytes(random.choice(list(b"\0\r\n :;%/19\xff"), 1, False).tolist())
        with server.connect() as connection, suppress(ConnectionError):
            for piece in np.split(np.frombuffer(data, np.uint8), np.sort(random.integers(len(data), size=2))):
                connection.sendall(piece.tobytes())
            connection.shutdown(socket.SHUT_WR)
            statuses.add(b"".join(iter(lambda: connection.recv(9999), b""))[9:12])
    assert statuses >= {b"200", b"400", b"404"} and b"500" not in statuses
    assert server.log.read_text().count('"error"') == failures
