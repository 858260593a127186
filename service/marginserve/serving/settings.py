"""How the service runs. Each field is a flag of `marginserve serve`."""

from dataclasses import dataclass, field
from pathlib import Path

from marginserve.errors import OptionError


@dataclass(frozen=True)
class Settings:
    store: Path = Path("models")
    bind: str = "127.0.0.1:8000"
    workers: int | None = None  # None: one for each CPU that the process may use.
    default_model: str | None = None
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    max_body_mb: float = 32
    max_rows: int = 100_000
    max_depth: int = 32
    client_timeout: float = 20
    drift_window: float = 300
    access_log: bool = False
    prediction_log: Path | None = None
    prediction_log_mb: float = 4096
    log_features: bool = False

    def __post_init__(self) -> None:
        if self.log_features and not self.prediction_log:
            raise OptionError("--log-features adds to the prediction log, so it needs --prediction-log DIR.")

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 2**20)
