"""A request's bytes, within the limits, and the JSON in them."""

import re
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from marginserve.serving.http.refusals import Refusal, invalid
from marginserve.serving.settings import Settings

try:
    import simdjson
except ImportError:  # It has no build for the newest Pythons. Large batches are then slower.
    simdjson = None

LARGE_BYTES = 4096
_NUMBERS_FOLLOW = re.compile(rb'"(instances|data|inputs)"\s*:\s*\[\s*(\[\s*)?[-0-9]')
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def read_body(environ: dict[str, Any], limit: int) -> bytes:
    declared = environ.get("CONTENT_LENGTH", "")
    size = int(declared) if declared.isdecimal() else None
    if size is None:  # Chunked, under a server that passes chunks on.
        body: bytes = environ["wsgi.input"].read(limit + 1) if environ.get("wsgi.input_terminated") else b""
    else:
        body = environ["wsgi.input"].read(size) if size <= limit else b""
    encoding = environ.get("HTTP_CONTENT_ENCODING", "identity").lower()
    if encoding != "identity" and 0 < len(body) <= limit:
        body = _decompress(body, encoding, limit)
    if max(size or 0, len(body)) > limit:
        raise Refusal(413, f"The body is over the limit of {limit:,} bytes: send fewer rows, or raise --max-body-mb.")
    return body


def check_row_count(count: int, settings: Settings) -> None:
    if count > settings.max_rows:
        raise Refusal(413, f"There are over {settings.max_rows:,} rows: send fewer at a time, or raise --max-rows.")


def parse_json(body: bytes, settings: Settings) -> Any:
    """In a large body, a list of numbers or of equal rows of numbers comes back as an array."""
    if simdjson and len(body) > LARGE_BYTES and _NUMBERS_FOLLOW.search(body, 0, 1000):
        # Any failure leads to the general way, which finds out exactly what is wrong.
        with suppress(ValueError, TypeError, RuntimeError):
            return _ArrayReader().read(body, settings)
    if len(body) > LARGE_BYTES or body.count(b"[") + body.count(b"{") > settings.max_depth:
        _check_nesting(body, settings)
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        is_nan = error.doc[error.pos : error.pos + 4].lstrip("-").lower().startswith(("nan", "inf"))
        why = "JSON has no NaN or Infinity" if is_nan else error.msg
        raise Refusal(400, f"The body is not JSON: {why}, at character {error.pos}.", code="not_json") from None


def _decompress(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise Refusal(415, "Content-Encoding must be gzip or deflate.")
    inflater = zlib.decompressobj(wbits=47)  # Either header.
    try:
        content = inflater.decompress(body, limit + 1)
        if len(content) > limit or (inflater.eof and not inflater.unused_data):
            return content
    except zlib.error:
        pass
    raise Refusal(400, f"The body is not one whole {encoding} stream, as Content-Encoding says.")


def _most_containers(settings: Settings) -> int:
    """Lists and objects in one body."""
    return 2 * settings.max_rows + 10_000


def _check_nesting(body: bytes, settings: Settings) -> None:
    """Refuse, before parsing, what would take far more memory than its size."""
    most = _most_containers(settings)
    count, depth = _measure(body, most)
    if count > most or depth > settings.max_depth:
        outside_strings, depth = _measure(_STRING.sub(b"", body), most)
        if depth > settings.max_depth:
            raise invalid(("", f"nests deeper than the limit of {settings.max_depth} (--max-depth)"))
        check_row_count(outside_strings if outside_strings > most else 0, settings)


def _measure(body: bytes, most: int) -> tuple[int, int]:
    """The number of opening brackets and the greatest depth, until there are more than `most`."""
    count = depth = deepest = 0
    for start in range(0, len(body), 2**17):
        codes = np.frombuffer(body, np.uint8, min(2**17, len(body) - start), start) | 0x20  # [ to {, and ] to }.
        opens = codes == ord("{")
        places = np.flatnonzero(opens | (codes == ord("}")))
        if places.size:
            depths = depth + np.cumsum(np.where(opens[places], 1, -1))
            count += (len(places) + int(depths[-1]) - depth) // 2
            depth, deepest = int(depths[-1]), max(deepest, int(depths.max()))
        if count > most:
            break
    return count, deepest


class _ArrayReader:
    """simdjson turns numbers into an array without a Python object each, and refuses any other value.

    It flattens what is nested, so every bracket in the body must be accounted for.
    """

    def read(self, body: bytes, settings: Settings) -> Any:
        codes = np.frombuffer(body, np.uint8)
        containers, self._seen = np.count_nonzero(codes == ord("[")) + np.count_nonzero(codes == ord("{")), 0
        if containers > _most_containers(settings):
            raise ValueError("too many rows")
        document = self._convert(simdjson.Parser().parse(body), "", settings.max_depth - 1)
        if self._seen != containers:
            raise ValueError("a list is nested where a number should be")
        return document

    def _convert(self, node: Any, key: str, depth_left: int) -> Any:
        if not isinstance(node, simdjson.Object | simdjson.Array):
            return node
        if not depth_left:
            raise ValueError("too deep")
        self._seen += 1
        if isinstance(node, simdjson.Object):
            if len(node) > 64:  # Each look-up is a search.
                raise ValueError("too many keys")
            if len(names := list(node)) > len(set(names)):
                raise ValueError("a repeated key")
            return {name: self._convert(node[name], name, depth_left - 1) for name in names}
        if key not in ("instances", "data", "inputs") or not len(node) or isinstance(node[0], simdjson.Object):
            return [self._convert(item, "", depth_left - 1) for item in node]
        values = np.frombuffer(node.as_buffer(of_type="d"))
        if not isinstance(node[0], simdjson.Array):
            return values
        (width,) = set(map(len, node))
        self._seen += len(node)
        return values.reshape(len(node), width)
