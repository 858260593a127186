"""JSON that is short enough to parse in one go."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
import orjson

from marginserve.serving.http.refusals import Refusal, invalid
from marginserve.serving.settings import Settings

try:
    import simdjson
except ImportError:  # It has no build for the newest Pythons. Large batches are then slower.
    simdjson = None

SHORT_BYTES = 2**20
BOM = b"\xef\xbb\xbf"

# Each is the keys that lead from the top of a document to a list of rows or of cells. `...` is any key or position.
Paths: TypeAlias = tuple[tuple[str | EllipsisType, ...], ...]

_FEW_BYTES = 4096
_LIST_OF_NUMBERS = re.compile(rb"\[\s*[-0-9]")
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)', re.DOTALL)
_per_thread = threading.local()


def onward(paths: Paths, key: str | int) -> Paths:
    """What is left of the paths that go through this key."""
    return tuple(path[1:] for path in paths if path and path[0] in (key, ...))


def parsed_bytes(body_bytes: int, is_array: bool = False) -> int:
    """At most, what a body takes once it is parsed."""
    return body_bytes * (3 if body_bytes > SHORT_BYTES else 4 if is_array else 20)


def check_row_count(count: int, settings: Settings) -> None:
    if count > settings.max_rows:
        raise Refusal(413, f"There are over {settings.max_rows:,} rows: send fewer at a time, or raise --max-rows.")


def not_json(why: str, position: int) -> Refusal:
    return Refusal(400, f"The body is not JSON: {why}, at character {position}.", code="not_json")


@dataclass(frozen=True)
class JsonReader:
    settings: Settings
    nan_is_null: bool = False

    def parse(self, text: bytes, paths: Paths, offset: int = 0) -> Any:
        """At the paths, many numbers or equal rows of numbers come back as an array. `offset` is the text's place."""
        if len(text) > _FEW_BYTES:
            if simdjson and paths and len(text) <= SHORT_BYTES and _LIST_OF_NUMBERS.search(text, 0, 1000):
                # Any failure leads to the general way, which finds out exactly what is wrong.
                with suppress(ValueError, TypeError, RuntimeError):
                    return _ArrayReader().read(text, paths, self.settings)
            self._check_nesting(text)
        elif text.count(b"[") + text.count(b"{") > self.settings.max_depth:
            self._check_nesting(text)
        if self.nan_is_null and b"NaN" in text:
            parts = _STRING.split(text)
            parts[::2] = [part.replace(b"NaN", b"null") for part in parts[::2]]
            text = b"".join(parts)
        try:
            return orjson.loads(text if offset else text.removeprefix(BOM))
        except orjson.JSONDecodeError as error:
            word = error.doc[error.pos : error.pos + 4].lstrip("-").lower()[:3]
            why = {"nan": "NaN is not allowed (a gap is null)", "inf": "Infinity is not allowed"}.get(word, error.msg)
            raise not_json(why, offset + error.pos) from None

    def check_shape(self, containers: int, depth: int) -> None:
        """Refuse, before parsing, lists and objects that would take far more memory than their text."""
        if depth > self.settings.max_depth:
            raise invalid(("", f"nests deeper than the limit of {self.settings.max_depth} (--max-depth)"))
        if containers > _most_containers(self.settings):
            check_row_count(containers, self.settings)

    def _check_nesting(self, text: bytes) -> None:
        try:
            self.check_shape(*_measure(text))
        except Refusal:  # The brackets may have been in strings.
            self.check_shape(*_measure(_STRING.sub(b"", text)))


def _most_containers(settings: Settings) -> int:
    return 2 * settings.max_rows + 10_000


def _measure(text: bytes) -> tuple[int, int]:
    """The number of opening brackets, and their greatest depth."""
    count = depth = deepest = 0
    for start in range(0, len(text), 2**17):
        codes = np.frombuffer(text, np.uint8, min(2**17, len(text) - start), start) | 0x20  # [ to {, and ] to }.
        opens = codes == ord("{")
        places = np.flatnonzero(opens | (codes == ord("}")))
        if places.size:
            depths = depth + np.cumsum(np.where(opens[places], 1, -1))
            count += (len(places) + int(depths[-1]) - depth) // 2
            depth, deepest = int(depths[-1]), max(deepest, int(depths.max()))
    return count, deepest


class _ArrayReader:
    """simdjson turns numbers into an array without a Python object each, and refuses any other value.

    It flattens what is nested, so every bracket in the text must be accounted for.
    """

    def read(self, text: bytes, paths: Paths, settings: Settings) -> Any:
        containers, self._seen = np.count_nonzero(np.frombuffer(text, np.uint8) | 0x20 == ord("{")), 0
        if containers > _most_containers(settings):
            raise ValueError("too many rows")
        if not hasattr(_per_thread, "parser"):  # A new one would have to get its memory again.
            _per_thread.parser = simdjson.Parser()
        self._values_left = 10_000  # Off the paths each is a call here, and the general way is quicker.
        document = self._convert(_per_thread.parser.parse(text), paths, settings.max_depth - 1)
        if self._seen != containers:
            raise ValueError("a list is nested where a number should be")
        return document

    def _convert(self, node: Any, paths: Paths, depth_left: int) -> Any:
        if not isinstance(node, simdjson.Object | simdjson.Array):
            return node
        self._seen += 1
        if () in paths and isinstance(node, simdjson.Array):
            return self._numbers(node)
        self._values_left -= len(node)
        if not depth_left or self._values_left < 0:
            raise ValueError("too deep, or too much beside the rows")
        if isinstance(node, simdjson.Array):
            return [self._convert(item, onward(paths, at), depth_left - 1) for at, item in enumerate(node)]
        if len(node) > 64 or len(names := list(node)) > len(set(names)):  # Each look-up is a search.
            raise ValueError("too many keys, or a repeated one")
        return {name: self._convert(node[name], onward(paths, name), depth_left - 1) for name in names}

    def _numbers(self, node: Any) -> Any:
        if not len(node):
            return []
        values = np.frombuffer(node.as_buffer(of_type="d"))
        if not isinstance(node[0], simdjson.Array):
            return values
        (width,) = set(map(len, node))
        self._seen += len(node)
        return values.reshape(len(node), width)
