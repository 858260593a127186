"""JSON too long to parse in one go, which would stop the worker and could take twenty times its size in memory.

Its brackets and commas are found first. The lists of rows stay as text, and are parsed a slice at a time.
"""

import re
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.serving.http.reading.body import seconds_to_read
from marginserve.serving.http.reading.json_text import BOM, JsonReader, Paths, not_json, onward, parsed_bytes
from marginserve.serving.http.refusals import Refusal
from marginserve.serving.http.steps import Outlook, Steps

MAX_VALUES = 1_000_000  # In one row, and in all that is not a row.

_BLOCK_BYTES = 2**17
_MEMBER_VALUES = 10  # What a member on the way to the rows counts for, since each is a call here.
_SPACE = re.compile(rb"[ \t\r\n]*+")
_KEY = re.compile(rb'[ \t\r\n]*+("(?:[^"\\]++|\\.){0,4096}+")[ \t\r\n]*+:')
_MARK = np.isin(np.arange(256), list(b'[]{},"')).tobytes()
_DEPTH_CHANGE = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int32)


def too_many_values() -> Refusal:
    return Refusal(413, f"A row, or what is sent beside the rows, has over {MAX_VALUES:,} values.")


class LongList:
    """A list whose slices are parsed when they are asked for."""

    def __init__(self, reader: JsonReader, text: bytes, edges: NDArray[Any]) -> None:
        """`edges` has the places of its brackets and of the commas between its items."""
        self._reader, self._text, self._edges = reader, text, edges

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, items: slice) -> Any:
        start, stop = int(self._edges[items.start]), int(self._edges[items.stop])
        if stop - start > 2 * MAX_VALUES and self._text.count(b",", start, stop) > MAX_VALUES:
            raise too_many_values()
        found = self._reader.parse(b"".join([b"[", memoryview(self._text)[start + 1 : stop], b"]"]), ((),), start)
        if not len(found):
            raise not_json("a value is missing", stop)
        return found

    def has_only_numbers(self) -> bool:
        """As far as a glance tells: it has no string, and so no key."""
        return self._text.find(b'"', int(self._edges[0]), int(self._edges[-1])) < 0

    def text_bytes(self, start: int, stop: int) -> int:
        return int(self._edges[stop] - self._edges[start])


def parse_long(reader: JsonReader, text: bytes, paths: Paths) -> Steps[Any]:
    """A list at one of the paths comes back as a `LongList`."""
    places, depths = yield from _find_marks(reader, text)
    return (yield from _Outline(reader, text, places, depths).value(len(BOM) * text.startswith(BOM), len(text), paths))


def _outlook(text: bytes) -> Outlook:
    return Outlook(seconds_to_read(len(text)), parsed_bytes(len(text)))


def _find_marks(reader: JsonReader, text: bytes) -> Steps[tuple[NDArray[Any], NDArray[Any]]]:
    """The places of the brackets and commas outside strings, and the depth after each."""
    places = np.empty(len(text), np.int32 if len(text) < 2**31 else np.int64)  # Only what is filled takes memory.
    depths = np.empty(len(text), np.uint8)
    start = count = depth = containers = quotes = 0
    while start < len(text):
        yield _outlook(text)
        block = text[start : start + _BLOCK_BYTES]
        if b"\\" in block:  # An escape that the block cuts in two is left for the next.
            block = block.replace(b"\\\\", b"  ").replace(b'\\"', b"  ").removesuffix(b"\\") or b" "
        found = np.flatnonzero(np.frombuffer(block.translate(_MARK), bool))
        codes = np.frombuffer(block, np.uint8).take(found)
        if quotes % 2 or b'"' in block:
            is_quote = codes == ord('"')
            is_outside = ((np.cumsum(is_quote, dtype=np.uint8) + quotes % 2) & 1 | is_quote) == 0
            found, codes, quotes = found[is_outside], codes[is_outside], quotes + int(np.count_nonzero(is_quote))
        if found.size:
            changes = _DEPTH_CHANGE.take(codes)
            levels = depth + np.cumsum(changes, dtype=np.int32)
            containers += int(np.count_nonzero(changes > 0))
            reader.check_shape(containers, int(levels.max()))
            places[count : count + len(found)], depths[count : count + len(found)] = start + found, levels
            count, depth = count + len(found), int(levels[-1])
            if levels.min() < 0 or count > (start + len(block)) // 2 + containers + 1:
                raise not_json("a bracket or a comma is out of place", start)
        start += len(block)
    if depth:
        raise not_json("it ends too soon", len(text))
    return places[:count], depths[:count]


class _Outline:
    """Follows the paths through a text whose marks are known, and parses what lies beside them."""

    def __init__(self, reader: JsonReader, text: bytes, places: NDArray[Any], depths: NDArray[Any]) -> None:
        self._reader, self._text, self._places, self._depths = reader, text, places, depths
        self._values_left = MAX_VALUES

    def value(self, start: int, stop: int, paths: Paths) -> Steps[Any]:
        first, after = self._places.searchsorted(np.array([start, stop], self._places.dtype)).tolist()
        edges = self._edges(start, stop, first, after) if paths else None
        if edges is None:
            self._spend(after - first)
            return self._reader.parse(self._text[start:stop], (), start)
        is_list = self._text[edges[0]] == ord("[")
        if is_list and () in paths:
            return LongList(self._reader, self._text, edges)
        self._spend(_MEMBER_VALUES * len(edges))
        members: dict[str | int, Any] = {}
        for at, (before, end) in enumerate(pairwise(edges.tolist())):
            yield _outlook(self._text)
            key, begin = (at, before + 1) if is_list else self._key(before + 1, end)
            members[key] = yield from self.value(begin, end, onward(paths, key))
        return list(members.values()) if is_list else members

    def _edges(self, start: int, stop: int, first: int, after: int) -> NDArray[Any] | None:
        """Its brackets and its own commas, if this stretch of the text is one list or object that is not empty."""
        if after - first < 2:
            return None
        text, places, depths = self._text, self._places[first:after], self._depths[first:after]
        opening, closing, depth = int(places[0]), int(places[-1]), depths[0]
        is_whole = bytes([text[opening], text[closing]]) in (b"[]", b"{}") and depths[-1] < depth <= depths[:-1].min()
        is_alone = _SPACE.fullmatch(text, start, opening) and _SPACE.fullmatch(text, closing + 1, stop)
        if not (is_whole and is_alone) or _SPACE.fullmatch(text, opening + 1, closing):
            return None
        is_edge = depths == depth
        is_edge[1:] &= depths[:-1] == depth  # Or it closes a member.
        is_edge[-1] = True
        return places if is_edge.all() else places[is_edge]

    def _key(self, start: int, stop: int) -> tuple[str, int]:
        if not (match := _KEY.match(self._text, start, stop)):
            raise not_json("a key is expected", start)
        return self._reader.parse(match[1], (), match.start(1)), match.end()

    def _spend(self, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            raise too_many_values()
