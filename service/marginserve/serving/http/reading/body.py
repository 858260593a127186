"""A request's bytes, within the limit and decompressed."""

import io
import zlib

from flask import Request
from werkzeug.exceptions import RequestEntityTooLarge

from marginserve.serving.http.call import Call
from marginserve.serving.http.refusals import Refusal
from marginserve.serving.http.steps import SMALL_BYTES, Outlook, Steps

_ENCODINGS = ("gzip", "x-gzip", "deflate")
_WINDOW_BYTES = 4096  # Inflates to at most a thousand times as much.
_STEP_BYTES = 2**19


def seconds_to_read(size: int) -> float:
    """An estimate for a body of JSON."""
    return size * (5e-9 if size <= 2**20 else 2e-8)


def too_large(limit: int) -> Refusal:
    return Refusal(413, f"The body is over the limit of {limit:,} bytes: send fewer rows, or raise --max-body-mb.")


def unknown_encoding() -> Refusal:
    return Refusal(415, "Content-Encoding must be gzip or deflate.", headers=[("Accept-Encoding", "gzip, deflate")])


def read_body(request: Request, limit: int) -> bytes:
    """Within our limit, and within Flask's MAX_CONTENT_LENGTH if the app sets that."""
    if (request.content_length or 0) > limit:
        raise too_large(limit)
    # A signal's receiver may have been first. Otherwise `get_data` is avoided, since it would keep a second copy.
    body = request.get_data() if "stream" in vars(request) else _read_input(request, limit + 1)
    if len(body) > limit:
        raise too_large(limit)
    if len(body) > (request.max_content_length or limit):
        raise RequestEntityTooLarge
    return body


def _read_input(request: Request, most: int) -> bytes:
    """It leaves the body in place for hooks to read too."""
    environ = request.environ
    # With no length it is chunked, if the server passes chunks on.
    size = request.content_length or (most if environ.get("wsgi.input_terminated") else 0)
    body: bytes = environ["wsgi.input"].read(size)
    environ["wsgi.input"] = io.BytesIO(body)
    return body


def is_ready(call: Call) -> bool:
    """Small and plain, so that `decoded` would give it back at once."""
    return len(call.body) <= SMALL_BYTES and "HTTP_CONTENT_ENCODING" not in call.environ


def decoded(call: Call, limit: int) -> Steps[bytes]:
    """Unless the body is small, this waits for its turn."""
    body, encoding = call.body, call.environ.get("HTTP_CONTENT_ENCODING")
    if len(body) > SMALL_BYTES:
        yield Outlook(seconds_to_read(len(body)))
    if not encoding or not body or encoding.lower() == "identity":
        return body
    if encoding.lower() not in _ENCODINGS:
        raise unknown_encoding()
    try:
        return (yield from _inflated(body, limit))
    except zlib.error:
        raise Refusal(400, f"The body is not whole {encoding.lower()} data, as Content-Encoding says.") from None


def _inflated(body: bytes, limit: int) -> Steps[bytes]:
    """gzip may have several members, one after another."""
    content, inflater, at = io.BytesIO(), None, 0
    work, pause_at = 0, SMALL_BYTES
    while at < len(body):
        inflater = inflater or zlib.decompressobj(wbits=47)  # Either header.
        window = body[at : at + _WINDOW_BYTES]
        work += content.write(inflater.decompress(window, pause_at - work)) + 1000  # An empty member takes time too.
        at += len(window) - len(inflater.unused_data or inflater.unconsumed_tail)
        if inflater.eof:
            inflater = None
        if content.tell() > limit:
            raise too_large(limit)
        if work >= pause_at:
            pause_at = work + _STEP_BYTES
            yield Outlook(seconds_to_read(max(work, len(body))), content.tell())
    if inflater:
        raise zlib.error("it ends too soon")
    return content.getvalue()
