"""The store: a folder per model, a numbered folder per version, and one small file that says which is live.

NAME/state.json
NAME/1/model.joblib  manifest.json  report.html  training_rows.npy
"""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from marginserve.core.description import describe_model
from marginserve.core.model import Model
from marginserve.core.profile import Profile
from marginserve.errors import ModelNotFoundError, OptionError, StoreError, listing, shorten
from marginserve.store import model_format, plain_file
from marginserve.store.disk import changing, move_durably, write_durably

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
MODEL_FILE, MANIFEST_FILE, STATE_FILE = "model.joblib", "manifest.json", "state.json"


@dataclass(frozen=True)
class State:
    live: int | None = None
    history: tuple[int, ...] = ()  # The versions that were live before, oldest first.
    shadow: int | None = None
    shadow_share: float = 0.0
    highest: int = 0  # So that a pruned version's number is never given to another model.


@dataclass(frozen=True, eq=False)
class Stored:
    name: str
    version: int
    model: Model
    profile: Profile
    manifest: dict[str, Any]


def check_name(name: str) -> None:
    if not NAME_PATTERN.fullmatch(name) or name == "recipes.toml":
        raise OptionError(
            f"{shorten(name, 80)} cannot be a model's name. Use up to 64 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit, in --name."
        )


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
        path = self._folder(name) / STATE_FILE
        try:
            data = json.loads(path.read_bytes())
            state = State(**(data | {"history": tuple(data["history"])}))
            numbers = (state.live or 0, state.shadow or 0, state.highest, *state.history)
            if all(isinstance(number, int) for number in numbers) and 0 <= state.shadow_share <= 1:
                return state
        except (FileNotFoundError, NotADirectoryError):
            raise self._not_found(name) from None
        except (OSError, ValueError, TypeError, KeyError):
            pass
        raise StoreError(f"{name}/{STATE_FILE} is damaged or unreadable. `marginserve models activate` rewrites it.")

    def manifest(self, name: str, version: int) -> dict[str, Any]:
        try:
            manifest = json.loads(self.read(name, version, MANIFEST_FILE))
        except ValueError:
            manifest = None
        if not isinstance(manifest, dict) or "model_sha256" not in manifest:
            raise StoreError(f"{name} version {version} cannot be loaded: its {MANIFEST_FILE} is damaged.")
        return manifest

    def path(self, name: str, version: int) -> Path:
        folder = self._folder(name) / str(version)
        if not folder.is_dir():
            self.state(name)
            raise ModelNotFoundError(f"{name} has no version {version}. `marginserve models list` shows them.")
        return folder

    def read(self, name: str, version: int, file: str) -> bytes:
        try:
            return (self.path(name, version) / file).read_bytes()
        except OSError as error:
            raise StoreError(f"{name} version {version} cannot be loaded: {file}: {error.strerror}.") from None

    def load(self, name: str, version: int | None = None) -> Stored:
        if version is None and (version := self.state(name).live) is None:
            raise ModelNotFoundError(f"{name} has no live version. `marginserve models activate` sets one.")
        content, manifest = self.read(name, version, MODEL_FILE), self.manifest(name, version)
        try:
            data = plain_file.loads(content)
            model_format.check_format(data)
            if hashlib.sha256(content).hexdigest() != manifest["model_sha256"]:
                raise StoreError("it is damaged or was altered: its checksum differs from the manifest's")
            model, profile = model_format.from_plain(data)
            model.trial  # noqa: B018
        except StoreError as error:
            raise StoreError(f"{name} version {version} cannot be loaded: {error}.") from None
        except Exception as error:  # A file can pass its checksum and still not hold together.
            raise StoreError(f"{name} version {version} cannot be loaded: it is damaged ({error!r:.80}).") from None
        return Stored(name, version, model, profile, manifest)

    def publish(
        self,
        name: str,
        model: Model,
        profile: Profile,
        record: Mapping[str, Any],
        extra_files: Callable[[dict[str, Any]], Mapping[str, bytes]] = lambda _: {},
        objections: Callable[[], list[str]] = list,
    ) -> dict[str, Any]:
        """Save the next version, make it live unless there are objections, and return its manifest.

        `objections` runs while no other writer can change what is live. `extra_files` is given the manifest.
        """
        check_name(name)
        content, folder = plain_file.dumps(model_format.to_plain(model, profile)), self._folder(name)
        with changing(folder):
            state = self._state_to_change(name)
            version = max([state.highest, *self.versions(name)]) + 1
            manifest = {
                "name": name,
                "version": version,
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "format": model_format.FORMAT,
                "model_sha256": hashlib.sha256(content).hexdigest(),
                "held_back": objections(),
                **record,
                "model": describe_model(model),
            }
            readable = json.dumps(manifest, indent=2, ensure_ascii=False, allow_nan=False).encode()
            _write_version(folder, version, {MODEL_FILE: content, MANIFEST_FILE: readable, **extra_files(manifest)})
            state = replace(state, highest=version)
            self._write_state(name, state if manifest["held_back"] else _activated(state, version))
        return manifest

    def activate(self, name: str, version: int) -> None:
        self.load(name, version)  # A version that cannot be loaded must never go live.
        with changing(self._folder(name)):
            self.path(name, version)
            self._write_state(name, _activated(self._state_to_change(name), version))

    def roll_back(self, name: str) -> int:
        """Go back to the version that was live before. Each call goes one further back."""
        self.state(name)
        with changing(self._folder(name)):
            state, kept = self.state(name), self.versions(name)
            earlier = [version for version in state.history if version in kept]
            while earlier and earlier[-1] == state.live:
                earlier.pop()
            if not earlier:
                raise StoreError(f"{name} has no earlier live version. `marginserve models activate` sets any.")
            self.load(name, earlier[-1])
            self._write_state(name, replace(_activated(state, earlier[-1]), history=tuple(earlier[:-1])))
        return earlier[-1]

    def set_shadow(self, name: str, version: int | None, share: float) -> None:
        self.state(name)
        with changing(self._folder(name)):
            if version is not None:
                self.load(name, version)
            self._write_state(name, replace(self.state(name), shadow=version, shadow_share=share))

    def prune(self, name: str, keep: int) -> list[int]:
        """Remove all but the newest `keep` versions, the live one, the shadow and the one to roll back to."""
        self.state(name)
        with changing(self._folder(name)):
            state, versions = self.state(name), self.versions(name)
            in_use = {state.live, state.shadow, *state.history[-1:], *versions[::-1][:keep]}
            removed = [version for version in versions if version not in in_use]
            history = tuple(version for version in state.history if version not in removed)
            self._write_state(name, replace(state, history=history, highest=max([state.highest, *versions])))
            for version in removed:  # Renamed first, so that no reader finds half a version.
                shutil.rmtree(self.path(name, version).rename(_scratch(self._folder(name))))
        return removed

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
            return State()

    def _write_state(self, name: str, state: State) -> None:
        draft = self._folder(name) / f".{STATE_FILE}"
        write_durably(draft, json.dumps(asdict(state)).encode() + b"\n")
        move_durably(draft, draft.with_name(STATE_FILE))


def _activated(state: State, version: int) -> State:
    history = state.history if state.live in (None, version) else (*state.history, state.live or 0)
    return replace(state, live=version, history=history, shadow=None if state.shadow == version else state.shadow)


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
        _scratch(folder)
