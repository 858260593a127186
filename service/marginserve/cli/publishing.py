"""From a recipe to a version in the store: train, pass the gate, publish, report."""

import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marginserve.cli.output import progress_line, say
from marginserve.core.model import Model
from marginserve.core.schema import NamedSchema
from marginserve.errors import StoreError
from marginserve.store.versions import Store, Stored
from marginserve.training.recipe import Recipe
from marginserve.training.report.text import version_report

if TYPE_CHECKING:
    from marginserve.training.pipeline import Trained

REPORT_FILE, ROWS_FILE = "report.html", "training_rows.npy"


class Publisher:
    def __init__(self, root: Path, force: bool, scheduler: str | None, quiet: bool) -> None:
        self.store = Store(root)
        self._force, self._scheduler, self._quiet = force, scheduler, quiet

    def refresh(self, recipe: Recipe) -> dict[str, Any]:
        """Train, unless a version already has this data and these options."""
        manifest = None if self._force else self._find_unchanged(recipe)
        if manifest is None:
            return self.train(recipe)
        live = self.store.state(recipe.name).live
        standing = "" if live == manifest["version"] else f", which is not live ({live} is)"
        self._say(f"{recipe.name}: unchanged since version {manifest['version']}{standing}. --force trains it again.")
        return manifest | {"unchanged": True}

    def train(self, recipe: Recipe) -> dict[str, Any]:
        """The new version's manifest."""
        from marginserve.training.pipeline import train  # Loads the compiler, which `refresh` can often spare.

        with progress_line(recipe.name) as progress:
            trained = train(recipe, progress, self._scheduler)
        model = _keeping_ignored_columns(trained.model, self._live(recipe.name))
        files, objections = partial(_extra_files, trained), partial(self._objections, trained)
        manifest = self.store.publish(recipe.name, model, trained.profile(), trained.record(), files, objections)
        name, version = recipe.name, manifest["version"]
        self._say(f"{version_report(manifest)}\n\nReport: {self.store.path(name, version) / REPORT_FILE}")
        if manifest["held_back"]:
            lines = [f"{name} version {version} is saved but not live.", *manifest["held_back"]]
            say("\n".join([*lines, f"To use it anyway: marginserve models activate {name} {version}"]), err=True)
        else:
            self._say(f"{name} version {version} is live.\n")
        return manifest | {"unchanged": False}

    def _objections(self, trained: "Trained") -> list[str]:
        from marginserve.training.gate import objections

        live = None if self._force else self._live(trained.recipe.name)
        if live is None:
            return []
        try:
            rows = np.load(io.BytesIO(self.store.read(live.name, live.version, ROWS_FILE)))
        except (StoreError, ValueError, EOFError):  # Without them the comparison can only favour the live one.
            rows = np.empty(0, np.uint64)
        return objections(trained, live.model, live.manifest.get("test"), rows)

    def _live(self, name: str) -> Stored | None:
        try:
            return self.store.load(name)
        except StoreError:  # Anything is better than nothing, or than a version that cannot be loaded.
            return None

    def _find_unchanged(self, recipe: Recipe) -> dict[str, Any] | None:
        """The newest version counts too, so that one held back or rolled back is not published again."""
        try:
            state = self.store.state(recipe.name)
            for version in filter(None, (state.live, state.highest)):
                manifest = self.store.load(recipe.name, version).manifest
                if manifest["options"] == recipe.settings and recipe.hashes.items() <= manifest["data"].items():
                    return manifest
        except StoreError:
            pass
        return None

    def _say(self, text: str) -> None:
        if not self._quiet:
            say(text)


def _extra_files(trained: "Trained", manifest: dict[str, Any]) -> dict[str, bytes]:
    from marginserve.training.report.page import render_page

    rows = io.BytesIO()
    np.save(rows, trained.training_rows)
    return {REPORT_FILE: render_page(trained, manifest).encode(), ROWS_FILE: rows.getvalue()}


def _keeping_ignored_columns(model: Model, live: Stored | None) -> Model:
    """Callers may still send a column that the live model ignores and the new file no longer has."""
    schema = model.schema
    if not (live and isinstance(live.model.schema, NamedSchema) and isinstance(schema, NamedSchema)):
        return model
    names = dict.fromkeys(name for name in schema.ignored + live.model.schema.ignored if name not in schema.names)
    return replace(model, preprocessor=replace(model.preprocessor, schema=replace(schema, ignored=tuple(names))))
