"""A request's line and headers, held to RFC 9110 and RFC 9112, as the part of a WSGI environ that they give."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import httptools

from marginserve.serving.http.refusals import Refusal

MAX_HEAD_BYTES = 65_536
MAX_HEADERS = 100
HEAD_END = b"\r\n\r\n"

_REQUEST_LINE = re.compile(rb"[\w!#$%&'*+.^`|~-]+ \S+ HTTP/(?P<major>\d)\.(?P<minor>\d)\r\n")
_NEVER_A_HEAD = re.compile(rb"^[^\w!#$%&'*+.^`|~-]|(?<!\r)\n")
_HOST = re.compile(r"(\[[\w:.%~-]+\]|[\w.~!$&'()*+,;=%-]*)(:\d*)?", re.ASCII)
_KEYS = {"HTTP_CONTENT_LENGTH": "CONTENT_LENGTH", "HTTP_CONTENT_TYPE": "CONTENT_TYPE"}


class Head(NamedTuple):
    environ: dict[str, str]  # Never changed, since requests with the same head share it.
    length: int | None  # Of the body. None if it is chunked.
    keeps_alive: bool
    expects_continue: bool


def not_http() -> Refusal:
    return Refusal(400, "The request is not valid HTTP.")


def parse_head(text: bytes) -> Head:
    """A client's heads mostly repeat, so the short ones are remembered."""
    if len(text) > MAX_HEAD_BYTES:
        check_unfinished(text)
    return _remembered(text) if len(text) <= 2048 else _parse(text)


def check_unfinished(text: bytes) -> None:
    """Refuse what will never become a head, such as TLS, without waiting for the rest."""
    if _NEVER_A_HEAD.search(text, 0, 1024):
        raise not_http()
    if len(text) > MAX_HEAD_BYTES:
        status = 431 if b"\n" in text[:MAX_HEAD_BYTES] else 414
        raise Refusal(status, f"The request's line and headers are over {MAX_HEAD_BYTES:,} bytes.")


class _Fields:
    """httptools calls this."""

    def __init__(self) -> None:
        self.url, self.is_whole = b"", False
        self.headers: list[tuple[bytes, bytes]] = []

    def on_url(self, url: bytes) -> None:
        self.url = url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        self.is_whole = True


def _parse(text: bytes) -> Head:
    if not (line := _REQUEST_LINE.match(text)):
        raise not_http()
    if line["major"] != b"1":
        raise Refusal(505, "Only HTTP/1.1 and HTTP/1.0 are spoken here.")
    if text.count(b"\n") > MAX_HEADERS + 2:
        raise Refusal(431, f"The request has over {MAX_HEADERS} headers.")
    fields, is_old = _Fields(), line["minor"] == b"0"
    parser = httptools.HttpRequestParser(fields)
    parser.set_dangerous_leniencies(lenient_version=True)  # A later 1.x is to be read as 1.1.
    try:
        parser.feed_data(text)
    except httptools.HttpParserUpgrade:
        pass  # An offer may be ignored. The body is framed as any other.
    except httptools.HttpParserInvalidMethodError:
        raise Refusal(501, "That method is not known here.") from None
    except httptools.HttpParserError:
        raise not_http() from None
    environ = _header_variables(fields.headers)
    if not fields.is_whole or not _HOST.fullmatch(environ.get("HTTP_HOST", "" if is_old else " ")):
        raise Refusal(400, "The request needs one valid Host header.")
    environ |= _target_variables(parser.get_method().decode(), fields.url)
    environ["SERVER_PROTOCOL"] = "HTTP/1.0" if is_old else "HTTP/1.1"
    expected = [] if is_old else _tokens(environ.get("HTTP_EXPECT", ""))
    if set(expected) - {"100-continue"}:
        raise Refusal(417, "The only expectation that can be met is 100-continue.")
    keeps_alive = not is_old and "close" not in _tokens(environ.get("HTTP_CONNECTION", ""))
    return Head(environ, _body_length(environ, is_old), keeps_alive, bool(expected))


def _header_variables(headers: list[tuple[bytes, bytes]]) -> dict[str, str]:
    environ: dict[str, str] = {}
    for name, raw in headers:
        if b"_" in name:  # It would pass for the header with a dash, which a proxy may have removed or set.
            continue
        key, value = "HTTP_" + name.decode().upper().replace("-", "_"), raw.strip(b" \t").decode("latin-1")
        key = _KEYS.get(key, key)
        environ[key] = f"{environ[key]}{'; ' if key == 'HTTP_COOKIE' else ', '}{value}" if key in environ else value
    return environ


def _target_variables(method: str, target: bytes) -> dict[str, str]:
    if method == "CONNECT":
        raise Refusal(501, "This is not a proxy.")
    environ = {"REQUEST_METHOD": method, "RAW_URI": target.decode("latin-1")}
    try:
        url = httptools.parse_url(b"/" if (method, target) == ("OPTIONS", b"*") else target)
    except httptools.HttpParserError:
        raise not_http() from None
    if not (path := url.path or b"/").startswith(b"/"):
        raise not_http()
    if url.host:  # A whole URL counts for more than the Host header.
        host = url.host.decode("latin-1")
        environ["HTTP_HOST"] = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
    environ["PATH_INFO"] = unquote_to_bytes(path).decode("latin-1")
    environ["QUERY_STRING"] = (url.query or b"").decode("latin-1")
    return environ


def _body_length(environ: dict[str, str], is_old: bool) -> int | None:
    """The app gets the body whole, so it is not told of chunks."""
    if "HTTP_TRANSFER_ENCODING" not in environ:
        return int(environ.get("CONTENT_LENGTH", "0").lstrip("0") or 0)
    codings = _tokens(environ.pop("HTTP_TRANSFER_ENCODING"))
    if is_old or codings[-1:] != ["chunked"] or "CONTENT_LENGTH" in environ:
        raise not_http()
    if len(codings) > 1:
        raise Refusal(501, "The only transfer coding is chunked. For gzip, send Content-Encoding.")
    return None


def _tokens(value: str) -> list[str]:
    return value.lower().replace(",", " ").split()


_remembered = lru_cache(maxsize=256)(_parse)
