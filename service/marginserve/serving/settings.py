"""How the service runs. Each field is a flag of `marginserve serve`."""

import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Self

from marginserve.errors import OptionError

_AMOUNTS = ("max_body_mb", "max_reply_mb", "client_timeout", "drift_window", "prediction_log_mb")
_COUNTS = {"workers": (1, 2**31 - 1), "max_rows": (1, 2**31 - 1), "max_depth": (5, 200)}


@dataclass(frozen=True)
class Settings:
    store: Path = Path("models")
    bind: str = "127.0.0.1:8000"
    workers: int | None = None  # None: one for each CPU that the process may use.
    default_model: str | None = None
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    max_body_mb: float = 32
    max_reply_mb: float = 96
    max_rows: int = 100_000
    max_depth: int = 32
    client_timeout: float = 20
    drift_window: float = 300
    access_log: bool = False
    prediction_log: Path | None = None
    prediction_log_mb: float = 4096
    log_features: bool = False

    def __post_init__(self) -> None:
        for name in _AMOUNTS:
            if not 0 < getattr(self, name) <= 1e6:
                raise _out_of_range(name, "above 0, and at most 1,000,000")
        for name, (least, most) in _COUNTS.items():
            if (count := getattr(self, name)) is not None and not least <= count <= most:
                raise _out_of_range(name, f"from {least} to {most:,}")
        if self.log_features and not self.prediction_log:
            raise OptionError("--log-features adds to the prediction log, so it needs --prediction-log DIR.")

    @cached_property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 2**20)

    @cached_property
    def max_reply_bytes(self) -> int:
        return int(self.max_reply_mb * 2**20)

    @classmethod
    def from_environment(cls) -> Self:
        """From the `MARGINSERVE_` variables, for an app that `marginserve serve` did not start."""
        import msgspec  # `marginserve --help` loads this file.

        names = [each.name for each in fields(cls) if each.name != "api_keys"]
        given = {name: text for name in names if (text := os.environ.get(f"MARGINSERVE_{name.upper()}"))}
        keys_file = os.environ.get("MARGINSERVE_API_KEYS_FILE")
        keys = read_keys(Path(keys_file) if keys_file else None)
        try:
            return msgspec.convert(
                given | {"api_keys": keys}, cls, strict=False, dec_hook=lambda kind, text: kind(text)
            )
        except msgspec.ValidationError as error:
            raise OptionError(f"A MARGINSERVE_ variable cannot be read: {error}.") from None


def _out_of_range(name: str, allowed: str) -> OptionError:
    return OptionError(f"--{name.replace('_', '-')} (MARGINSERVE_{name.upper()}) must be {allowed}.")


def read_keys(path: Path | None) -> tuple[str, ...]:
    """No flag takes a key itself: other users of the machine can read a command line."""
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()] if path else []
    except (OSError, ValueError) as error:
        raise OptionError(f"The API keys cannot be read from {path}: {error}.") from None
    variable = os.environ.get("MARGINSERVE_API_KEYS", "")
    keys = tuple(key.strip() for key in lines + variable.split(",") if key.strip() and not key.startswith("#"))
    if (path or variable) and not keys:
        raise OptionError("API keys were asked for, but there are none. The service would be open, so it stops.")
    if not all(key.isascii() and key.isprintable() for key in keys):
        raise OptionError("An API key has characters that an HTTP header cannot carry. Use printable ASCII.")
    return keys
