"""What our views return."""

from typing import Any

import orjson
from flask import Response, current_app

JSON = "application/json"


class Reply:
    """It costs a tenth of what a `Response` does, and a large body stays in pieces."""

    __slots__ = ("headers", "pieces", "size", "status")

    def __init__(self, body: bytes | list[bytes], content_type: str, status: int = 200) -> None:
        self.pieces, self.status = [body] if isinstance(body, bytes) else body, status
        self.size = sum(map(len, self.pieces))
        self.headers = [("Content-Type", content_type), ("Content-Length", str(self.size))]

    def as_response(self) -> Response:
        return current_app.response_class(b"".join(self.pieces), self.status, self.headers)


def to_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def json_reply(body: Any, status: int = 200) -> Reply:
    return Reply(to_json(body), JSON, status)


def list_pieces(lists: list[bytes]) -> list[bytes]:
    """JSON lists, none of them empty, as the pieces of one. Each is let go as soon as it is copied."""
    if len(lists) == 1:
        return lists
    pieces = []
    while lists:
        pieces += [b",", lists.pop()[1:-1]]
    return [b"[", *pieces[:0:-1], b"]"]
