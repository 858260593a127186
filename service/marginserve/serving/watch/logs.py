"""Logs as one JSON object a line. They hold nothing that a caller sent but its request ID."""

import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage().encode(errors="replace").decode(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:  # An exception's own message may quote a value.
            entry |= {"exception": record.exc_info[0].__name__, "stack": traceback.format_tb(record.exc_info[2])}
        return orjson.dumps(entry).decode()


_TO_STDERR = {"level": "INFO", "handlers": ["stderr"], "propagate": False}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json", "stream": "ext://sys.stderr"}},
    "root": {"level": "WARNING", "handlers": ["stderr"]},
    "loggers": {"marginserve": _TO_STDERR, "gunicorn.error": _TO_STDERR, "gunicorn.access": {"propagate": False}},
}
