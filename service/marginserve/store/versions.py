"""The store: a folder per model, a numbered folder per version, and one small file that says which is live.

NAME/state.json  and canary.json, while there is a canary
NAME/1/model.joblib  manifest.json  and whatever else the publisher adds
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from marginserve.core.model import Model
from marginserve.core.profile import Profile
from marginserve.errors import ModelNotFoundError, OptionError, StoreError, listing, shorten
from marginserve.store import format_1, model_format
from marginserve.store.disk import changing, move_durably, remove_durably, write_durably
from marginserve.store.state import NO_VERSIONS, Canary, State

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
MODEL_FILE, MANIFEST_FILE = "model.joblib", "manifest.json"
TESTED_FILE = "tested_model.joblib"  # Beside a refitted model: the fit that had not seen the test rows.
STATE_FILE, CANARY_FILE = "state.json", "canary.json"
RECIPES_FILE = "recipes.toml"  # Beside the models' folders.


class Receipt(msgspec.Struct, kw_only=True):
    """The part of a version's manifest that loading and serving it need. `release.manifest` has the whole."""

    name: str
    version: int
    created: str
    format: int
    model_sha256: str
    test_accuracy: float | None
    options: dict[str, Any]


R = TypeVar("R", bound=Receipt)


@dataclass(frozen=True, eq=False)
class Stored:
    name: str
    version: int
    model: Model
    profile: Profile
    receipt: Receipt


def pack(model: Model, profile: Profile) -> bytes:
    """The content of a model file."""
    from marginserve.store import plain_file  # joblib is slow to import, and many commands open no model.

    return plain_file.dumps(model_format.to_plain(model, profile))


def _unpack(content: bytes, sha256: str, receipt: Receipt, title: str) -> tuple[Model, Profile]:
    from marginserve.store import plain_file

    try:
        data = plain_file.loads(content)
        saved_format = model_format.format_of(data)
        if checksum(content) != sha256:
            raise StoreError("it is damaged or was altered: its checksum differs from the manifest's")
        if saved_format == 1:
            data = format_1.migrate(data, receipt.options["missing"])
        model, profile = model_format.from_plain(data)
        _ = model.sample_prediction  # Scoring a row shows that the parts fit together.
    except StoreError as error:
        raise StoreError(f"{title} cannot be loaded: {error}.") from None
    except Exception as error:  # A file can pass its checksum and still not hold together.
        raise StoreError(f"{title} cannot be loaded: it is damaged ({error!r:.80}).") from None
    return model, profile


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_name(name: str) -> None:
    if not NAME_PATTERN.fullmatch(name) or name == RECIPES_FILE:
        raise OptionError(
            f"{shorten(name, 80)} cannot be a model's name. Use up to 64 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit, in --name."
        )


def default_root() -> Path:
    return Path(os.environ.get("MARGINSERVE_STORE") or "models")


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> list[str]:
        found = (path.parent.name for path in self.root.glob(f"*/{STATE_FILE}"))
        return sorted(name for name in found if NAME_PATTERN.fullmatch(name))

    def versions(self, name: str) -> list[int]:
        folders = (path.name for path in self._folder(name).glob("[1-9]*"))
        return sorted(int(folder) for folder in folders if folder.isdecimal())

    def state(self, name: str) -> State:
        try:
            return msgspec.json.decode((self._folder(name) / STATE_FILE).read_bytes(), type=State)
        except (FileNotFoundError, NotADirectoryError):
            raise self._not_found(name) from None
        except (OSError, ValueError):
            raise StoreError(
                f"{name}/{STATE_FILE} is damaged or unreadable. `marginserve models activate` rewrites it."
            ) from None

    def canary(self, name: str, live: int | None) -> Canary | None:
        """The one that runs beside the version `live`."""
        try:
            canary = msgspec.json.decode((self._folder(name) / CANARY_FILE).read_bytes(), type=Canary)
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            raise StoreError(
                f"{name}/{CANARY_FILE} is damaged or unreadable. `marginserve models canary {name} --off` removes it."
            ) from None
        return canary if canary.beside == live else None

    def manifest(self, name: str, version: int, shape: type[R]) -> R:
        """Keys that `shape` does not know are ignored."""
        try:
            return msgspec.json.decode(self.read(name, version, MANIFEST_FILE), type=shape)
        except ValueError:
            raise StoreError(f"{name} version {version} cannot be loaded: its {MANIFEST_FILE} is damaged.") from None

    def path(self, name: str, version: int) -> Path:
        folder = self._folder(name) / str(version)
        if not folder.is_dir():
            self.state(name)  # An unknown model has its own message.
            raise ModelNotFoundError(f"{name} has no version {version}. `marginserve models list` shows them.")
        return folder

    def read(self, name: str, version: int, file: str) -> bytes:
        try:
            return (self.path(name, version) / file).read_bytes()
        except OSError as error:
            raise StoreError(f"{name} version {version} cannot be loaded: {file}: {error.strerror}.") from None

    def is_intact(self, name: str, version: int) -> bool:
        """Whether the model file is as it was written, in a format that this release reads."""
        content, receipt = self.read(name, version, MODEL_FILE), self.manifest(name, version, Receipt)
        return receipt.format <= model_format.FORMAT and checksum(content) == receipt.model_sha256

    def load(self, name: str, version: int | None = None) -> Stored:
        if version is None and (version := self.state(name).live) is None:
            raise ModelNotFoundError(f"{name} has no live version. `marginserve models activate` sets one.")
        content, receipt = self.read(name, version, MODEL_FILE), self.manifest(name, version, Receipt)
        title = f"{name} version {version}"
        return Stored(name, version, *_unpack(content, receipt.model_sha256, receipt, title), receipt)

    def load_tested(self, stored: Stored, sha256: str) -> Model:
        content = self.read(stored.name, stored.version, TESTED_FILE)
        return _unpack(content, sha256, stored.receipt, TESTED_FILE)[0]

    @contextmanager
    def next_version(self, name: str) -> Iterator[int]:
        """The number to `save` under. Until the block ends, no other writer can take it or change what is live."""
        check_name(name)
        with changing(self._folder(name)):
            yield max([self._state_to_change(name).highest, *self.versions(name)]) + 1

    def save(self, receipt: Receipt, files: Mapping[str, bytes], activate: bool) -> None:
        """Within `next_version`. `files` go beside the manifest, and include the model file."""
        name, version = receipt.name, receipt.version
        readable = msgspec.json.format(msgspec.json.encode(receipt), indent=2)
        _write_version(self._folder(name), version, {**files, MANIFEST_FILE: readable})
        state = replace(self._state_to_change(name), highest=version)
        self._write_state(name, state.activated(version) if activate else state)

    def activate(self, name: str, version: int) -> None:
        self.load(name, version)  # A version that cannot be loaded must never go live.
        with changing(self._folder(name)):
            self.path(name, version)  # It may have been pruned since.
            self._write_state(name, self._state_to_change(name).activated(version))

    def roll_back(self, name: str) -> int:
        """End the canary or, with none, go one further back in the versions that were live. Returns the live one."""
        with self._changing_existing(name):
            state, kept = self.state(name), self.versions(name)
            if canary := self.canary(name, state.live):
                self._remove_canary(name)
                return canary.beside
            earlier = [version for version in state.history if version in kept]
            while earlier and earlier[-1] == state.live:
                earlier.pop()
            if not earlier:
                raise StoreError(f"{name} has no earlier live version. `marginserve models activate` picks one.")
            self.load(name, earlier[-1])  # Refuses a damaged one.
            self._write_state(name, replace(state.activated(earlier[-1]), history=tuple(earlier[:-1])))
        return earlier[-1]

    def set_shadow(self, name: str, version: int | None, share: float) -> None:
        with self._changing_existing(name):
            if version is not None:
                self.load(name, version)
            self._write_state(name, replace(self.state(name), shadow=version, shadow_share=share))

    def start_canary(
        self, name: str, version: int, share: float, objections: Callable[[Model, Model], list[str]]
    ) -> None:
        """`objections` says why the second model cannot answer in place of the first."""
        with self._changing_existing(name):
            live = self.load(name)
            if version == live.version:
                raise StoreError(f"{name} version {version} is live already. A canary is another version.")
            if reasons := objections(live.model, self.load(name, version).model):
                raise StoreError(" ".join([f"{name} version {version} cannot be a canary.", *reasons]))
            self._write(name, CANARY_FILE, Canary(version, share, live.version))

    def end_canary(self, name: str) -> None:
        with self._changing_existing(name):
            self._remove_canary(name)

    def prune(self, name: str, keep: int) -> list[int]:
        """Remove all but the newest `keep` versions, those in use and the one to roll back to."""
        with self._changing_existing(name):
            state, versions = self.state(name), self.versions(name)
            canary = self.canary(name, state.live)
            in_use = {state.live, state.shadow, canary and canary.version, *state.history[-1:], *versions[::-1][:keep]}
            removed = [version for version in versions if version not in in_use]
            history = tuple(version for version in state.history if version not in removed)
            self._write_state(name, replace(state, history=history, highest=max([state.highest, *versions])))
            for version in removed:  # Renamed first, so that no reader finds half a version.
                shutil.rmtree(self.path(name, version).rename(_scratch(self._folder(name))))
        return removed

    def _changing_existing(self, name: str) -> AbstractContextManager[None]:
        self.state(name)  # Refuses an unknown name, for which the lock would make a folder.
        return changing(self._folder(name))

    def _folder(self, name: str) -> Path:
        if not NAME_PATTERN.fullmatch(name):
            raise self._not_found(name)
        return self.root / name

    def _not_found(self, name: str) -> ModelNotFoundError:
        names = self.names()
        hint = f"The models are {listing(names)}." if names else "The store is empty: run `marginserve train`."
        return ModelNotFoundError(f"There is no model {shorten(name)}. {hint}")

    def _state_to_change(self, name: str) -> State:
        try:
            return self.state(name)
        except StoreError:  # A new model, or a damaged file that is about to be replaced.
            return NO_VERSIONS

    def _write_state(self, name: str, state: State) -> None:
        if state.live != self._state_to_change(name).live:  # First, so that no crash leaves one to come back later.
            self._remove_canary(name)
        self._write(name, STATE_FILE, state)

    def _write(self, name: str, file: str, content: State | Canary) -> None:
        draft = self._folder(name) / f".{file}"
        write_durably(draft, msgspec.json.encode(content) + b"\n")
        move_durably(draft, draft.with_name(file))

    def _remove_canary(self, name: str) -> None:
        remove_durably(self._folder(name) / CANARY_FILE)


def _scratch(folder: Path) -> Path:
    """A free path that readers ignore. What a killed writer left there is cleared."""
    shutil.rmtree(folder / ".scratch", ignore_errors=True)
    return folder / ".scratch"


def _write_version(folder: Path, version: int, files: Mapping[str, bytes]) -> None:
    draft = _scratch(folder)
    try:
        draft.mkdir()
        for file, content in files.items():
            write_durably(draft / file, content)
        move_durably(draft, folder / str(version))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
