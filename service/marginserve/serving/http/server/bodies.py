"""A request's body as it arrives, by its length or in chunks."""

import io

import httptools

from marginserve.serving.http.server.heads import Head, not_http

_FEED_BYTES = 16_384
_MOST_CALLS = 2000  # In one `take`, so that tiny chunks cannot hold the loop.


class Body:
    def __init__(self, head: Head) -> None:
        self.head, self.size, self.is_whole = head, 0, head.length == 0
        self._content: io.BytesIO | None = io.BytesIO()
        self._calls = 0
        if head.length is None:
            self._parser = httptools.HttpRequestParser(self)
            self._parser.feed_data(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")

    @property
    def is_kept(self) -> bool:
        return self._content is not None

    def content(self) -> bytes:
        assert self._content is not None
        return self._content.getvalue()

    def discard(self) -> None:
        """The request is refused. Its body must still be read past, to reach the next."""
        self._content = None

    def take(self, data: bytes, at: int) -> bytes:
        """From `at` on. Returns what it did not use."""
        if self.head.length is not None:
            stop = at + self.head.length - self.size
            self.on_body(memoryview(data)[at:stop])
            self.is_whole = self.size == self.head.length
            return data[stop:]
        self._calls = 0
        while at < len(data) and not self.is_whole and self._calls < _MOST_CALLS:
            # The parser does not say where a body ended, so it is fed no further than each empty line.
            found = data.find(b"\n\r\n", at, at + _FEED_BYTES)
            stop = at + 1 if data[at] in b"\r\n" else found + 3 if found >= 0 else at + _FEED_BYTES
            try:
                self._parser.feed_data(data[at:stop])
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                raise not_http() from None
            at, self._calls = stop, self._calls + 1
        return data[at:]

    def close(self) -> None:
        """The parser and this refer to each other, which would keep the content until the next collection."""
        self.discard()
        vars(self).pop("_parser", None)

    # httptools calls these.

    def on_body(self, chunk: bytes | memoryview) -> None:
        self.size += len(chunk)
        self._calls += 1
        if self._content is not None:
            self._content.write(chunk)

    def on_message_complete(self) -> None:
        self.is_whole = True
