"""The models that one worker has loaded, kept in step with the store."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from marginserve.errors import MarginserveError, ModelNotFoundError, StoreError, listing, shorten
from marginserve.serving.models.served import Served
from marginserve.store.state import NO_VERSIONS
from marginserve.store.versions import MANIFEST_FILE, Store

MAX_PINNED = 4  # Versions held besides those in the slots. The least recently used goes first.
RETRY_SECONDS = 1.0

log = logging.getLogger("marginserve")


class ModelNotNamedError(MarginserveError):
    def __init__(self, names: list[str]) -> None:
        self.choices = listing(names)
        super().__init__(f"Name a model: {self.choices}.")


@dataclass(frozen=True)
class Slot:
    live: Served | None = None
    shadow: Served | None = None
    shadow_share: float = 0.0
    canary: Served | None = None
    canary_share: float = 0.0
    error: str | None = None  # Why a version that the store names is not the one here.

    def holding(self, version: int) -> Served | None:
        return next((each for each in (self.live, self.canary, self.shadow) if each and each.version == version), None)

    def role_of(self, served: Served) -> str:
        return "live" if served is self.live else "canary" if served is self.canary else "pinned"


EMPTY_SLOT = Slot()


class Registry:
    def __init__(self, store: Store, default: str | None, on_failure: Callable[[str], None]) -> None:
        self.store, self._default, self._on_failure = store, default, on_failure
        self.slots: dict[str, Slot] = {}  # Replaced whole, never changed, so readers need no lock.
        self._pinned: dict[tuple[str, int], Served] = {}
        self._failures: dict[tuple[str, int], tuple[float, StoreError]] = {}
        self._lock = threading.Lock()
        self._folder_identity: tuple[int, int] | None = None  # Of the store, when it last had models.

    def refresh(self) -> None:
        names, identity = self.store.names(), self._identify_folder()
        if not names and self.slots and identity != self._folder_identity:  # Moved or unmounted, and not emptied.
            error = "The store cannot be found, so the versions that were loaded go on serving."
            self.slots = {name: _noting(name, replace(old, error=error), old) for name, old in self.slots.items()}
            return
        self._folder_identity = identity or self._folder_identity
        self.slots = {name: self._refreshed(name, self.slots.get(name, EMPTY_SLOT)) for name in names}
        with self._lock:
            self._pinned = {key: served for key, served in self._pinned.items() if self._stamp(*key) == served.stamp}

    def require_ready(self) -> None:
        if not any(slot.live for slot in self.slots.values()):
            # This reaches callers without a key, so it names no model.
            if self.slots and not any(slot.error for slot in self.slots.values()):
                raise StoreError("There is no model to serve (no version is live): run `marginserve models activate`.")
            reason = "none can be loaded, and /models says why" if self.slots else "the store is empty"
            raise StoreError(f"There is no model to serve ({reason}): run `marginserve train` or `make train`.")

    def find(self, name: str | None, version: int | None = None) -> Served:
        slots = self.slots
        if name is None:
            name = self._default_name()
        slot = slots.get(name or "")
        if slot is None or name is None:
            self.require_ready()
            if name is None:
                raise ModelNotNamedError(list(slots))
            raise ModelNotFoundError(f"There is no model {shorten(name)}: the models are {listing(list(slots))}.")
        if slot.live and version in (None, slot.live.version):
            return slot.live
        if version is None:
            raise StoreError(slot.error or f"{name} has no live version: run `marginserve models activate`.")
        return slot.holding(version) or self._find_pinned(name, version)

    def has_loaded(self, name: str | None, version: int) -> bool:
        """If not, finding it takes a read from the store."""
        name = name or self._default_name() or ""
        return (name, version) in self._pinned or self.slots.get(name, EMPTY_SLOT).holding(version) is not None

    def _identify_folder(self) -> tuple[int, int] | None:
        try:
            status = self.store.root.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _default_name(self) -> str | None:
        slots = self.slots
        return self._default or (next(iter(slots)) if len(slots) == 1 else None)

    def _find_pinned(self, name: str, version: int) -> Served:
        served = self._pinned.get((name, version)) or self._load(name, version)
        with self._lock:
            others = [item for item in self._pinned.items() if item[0] != (name, version)]
            self._pinned = dict([*others, ((name, version), served)][-MAX_PINNED:])
        return served

    def _refreshed(self, name: str, old: Slot) -> Slot:
        errors: list[str] = []

        def version(number: int | None) -> Served | None:
            if number is None:
                return None
            served, stamp = old.holding(number), self._stamp(name, number)
            if served and stamp is None:
                errors.append(f"{name} version {number} is gone from the store. It serves until the worker stops.")
            if served and stamp in (served.stamp, None):
                return served
            try:
                return self._load(name, number)
            except StoreError as error:
                errors.append(str(error))
                return None

        state, canary = NO_VERSIONS, None
        try:
            state = self.store.state(name)
            canary = self.store.canary(name, state.live)
        except StoreError as error:
            errors.append(str(error))
        # A worker that starts while the live version is broken serves what the others still do.
        live = version(state.live) or old.live or next(filter(None, map(version, state.history[:-4:-1])), None)
        candidate, share = None, 0.0
        if canary and live and live.version == canary.beside:
            candidate, share = version(canary.version), canary.share
        slot = Slot(live, version(state.shadow), state.shadow_share, candidate, share, errors[0] if errors else None)
        if live and live is not old.live:
            log.info("Serving %s version %d", name, live.version, extra={"fields": {"event": "model_loaded"}})
        return _noting(name, slot, old)

    def _load(self, name: str, version: int) -> Served:
        """A version that failed is tried again, but not on every request."""
        when, error = self._failures.get((name, version), (0.0, None))
        if error and time.monotonic() < when + RETRY_SECONDS:
            raise StoreError(str(error))
        stamp = self._stamp(name, version)
        try:
            stored = self.store.load(name, version)
        except ModelNotFoundError:
            raise
        except StoreError as failure:
            self._failures[name, version] = time.monotonic(), StoreError(str(failure))
            self._on_failure(name)
            raise
        return Served(**vars(stored), stamp=stamp or 0)

    def _stamp(self, name: str, version: int) -> int | None:
        try:
            return (self.store.root / name / str(version) / MANIFEST_FILE).stat().st_mtime_ns
        except OSError:
            return None


def _noting(name: str, slot: Slot, old: Slot) -> Slot:
    """Logs the slot's error, if it is a new one."""
    if slot.error and slot.error != old.error:
        log.error(slot.error, extra={"fields": {"event": "load_failed", "model": name}})
    return slot
