"""A recipe becomes a version in the store, and goes live if the gate lets it."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from marginserve.core.description import describe_model
from marginserve.core.model import Model
from marginserve.data.files import data_name
from marginserve.errors import StoreError
from marginserve.option_types import as_flags
from marginserve.options import DECLARED, Options
from marginserve.release.inheritance import Live, inherit_options, naming_inherited
from marginserve.release.manifest import DataRecord, FitRecord, Inheritance, Manifest
from marginserve.release.recipe import Recipe, as_json_data
from marginserve.release.report.text import version_report
from marginserve.release.strongest_words import strongest_words
from marginserve.store.model_format import FORMAT
from marginserve.store.versions import MODEL_FILE, TESTED_FILE, Store, Stored, checksum, default_root
from marginserve.training.search.results import Search

if TYPE_CHECKING:
    from marginserve.release.gate.candidate import Candidate
    from marginserve.release.trained import Trained
    from marginserve.training.fitting.threads import Progress

REPORT_FILE = "report.html"


@dataclass(frozen=True, eq=False, repr=False)
class Published:
    """What `train` returns. Printing it shows the report.

    Attributes:
        model: The trained `Model`.
        name: Its name in the store.
        version: Its number there.
        is_live: Whether it is now the one served.
        held_back: The gate's reasons, if it has any.
        test_accuracy: None if no rows were held out.
        warnings: Sentences about what looks wrong with the model or its test.
        manifest: All that `--json` prints, as attributes.
        report_path: The HTML report.

    >>> import marginserve
    >>> done = marginserve.train("example:iris", name="flowers", label="species")
    >>> done.version, done.is_live, done.report_path.name
    (1, True, 'report.html')
    """

    model: Model
    manifest: Manifest
    store: Store

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def version(self) -> int:
        return self.manifest.version

    @property
    def is_live(self) -> bool:
        return self.manifest.options["activate"] and not self.held_back

    @property
    def held_back(self) -> list[str]:
        return self.manifest.held_back

    @property
    def test_accuracy(self) -> float | None:
        return self.manifest.test_accuracy

    @property
    def warnings(self) -> list[str]:
        return self.manifest.warnings

    @property
    def report_path(self) -> Path:
        return self.store.root / self.name / str(self.version) / REPORT_FILE

    @property
    def report(self) -> str:
        return version_report(self.manifest, self.report_path)

    @property
    def verdict(self) -> str:
        title = f"{self.name} version {self.version}"
        if self.is_live and self.manifest.overridden:
            return "\n".join([f"{title} is live, forced past the gate.", *self.manifest.overridden])
        if self.is_live:
            return f"{title} is live."
        elsewhere = "" if self.store.root == default_root() else f" --store {shlex.quote(str(self.store.root))}"
        command = f"marginserve models activate {self.name} {self.version}{elsewhere}"
        if not self.held_back:
            return f"{title} is saved and not live, as asked. To make it live: {command}"
        return "\n".join([f"{title} is saved but not live.", *self.held_back, f"To use it anyway: {command}"])

    def __repr__(self) -> str:
        return f"{self.report}\n{self.verdict}"


@dataclass(frozen=True)
class Publisher:
    store: Store
    force: bool = False  # Go live despite the gate.
    fresh: bool = False  # Inherit nothing from the live version.
    scheduler: str | None = None

    def find_unchanged(self, recipe: Recipe) -> Manifest | None:
        """A version with this data and these options, unless it is damaged.

        The newest counts as well as the live one, so that one held back or rolled back is not published again.
        """
        try:
            state = self.store.state(recipe.name)
            for version in filter(None, (state.live, state.highest)):
                manifest = self.store.manifest(recipe.name, version, Manifest)
                hashes = manifest.data.sha256, manifest.data.test_sha256
                if recipe.has_settings(manifest.options, manifest.fixed) and recipe.hashes == hashes:
                    return manifest if self.store.is_intact(recipe.name, version) else None
        except StoreError:
            pass
        return None

    def publish(self, recipe: Recipe, progress: "Progress | None" = None) -> Published:
        stored, manifest = self._live(recipe.name), self._live_manifest(recipe.name)
        recipe, inheritance = inherit_options(recipe, manifest, self.fresh)
        live = Live.of(stored, manifest, recipe.validation.forget) if stored and not self.fresh else None
        with ThreadPoolExecutor(1) as pool, naming_inherited(inheritance):
            # From the start and not after the fit, so that a file changed meanwhile is trained again.
            hashing = pool.submit(lambda: recipe.hashes)
            trained = self._train(recipe, live, progress)
            hashing.result()
        return self._save(trained, stored, inheritance)

    def _train(self, recipe: Recipe, live: Live | None, progress: "Progress | None") -> "Trained":
        # These load the compiler, which an unchanged recipe can do without.
        from marginserve.release.trained import train
        from marginserve.training.solvers.code_cache import announce_compiling

        with announce_compiling(progress):
            return train(recipe, live, progress, self.scheduler)

    def _save(self, trained: "Trained", live: Stored | None, inheritance: Inheritance | None) -> Published:
        from marginserve.release.gate.candidate import Candidate
        from marginserve.release.gate.review import objections
        from marginserve.release.report.page import render_page
        from marginserve.release.version_files import version_files

        name, candidate = trained.recipe.name, Candidate.of(trained)
        files = version_files(trained, candidate.profile)
        manifest = _manifest(candidate, files, inheritance)
        with self.store.next_version(name) as version:
            live = self._live(name, live)
            reasons = objections(candidate, live, self.store)
            manifest.version, manifest.compared_with = version, live.version if live else None
            manifest.held_back, manifest.overridden = ([], reasons) if self.force else (reasons, [])
            done = Published(trained.model, manifest, self.store)
            self.store.save(manifest, files | {REPORT_FILE: render_page(trained, manifest).encode()}, done.is_live)
        return done

    def _live_manifest(self, name: str) -> Manifest | None:
        """It says what was asked for, even if the model's file is damaged."""
        try:
            version = self.store.state(name).live
            return None if version is None else self.store.manifest(name, version, Manifest)
        except StoreError:
            return None

    def _live(self, name: str, known: Stored | None = None) -> Stored | None:
        """`known` was loaded earlier, and is not loaded again if it is still the live one."""
        try:
            return known if known and known.version == self.store.state(name).live else self.store.load(name)
        except StoreError:  # Anything is better than nothing, or than a version that cannot be loaded.
            return None


def _manifest(candidate: "Candidate", files: dict[str, bytes], inheritance: Inheritance | None) -> Manifest:
    """All but its number and the gate's verdict, which are settled under the store's lock."""
    from marginserve.release.warnings import find_warnings

    trained, search = candidate.trained, candidate.trained.learned.search
    recipe, fitted = trained.recipe, asdict(trained.options)
    chosen = {
        name: value for name, value in fitted.items() if DECLARED[name].searched and DECLARED[name].applies(fitted)
    }
    return Manifest(
        name=recipe.name,
        version=0,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        format=FORMAT,
        model_sha256=checksum(files[MODEL_FILE]),
        tested_sha256=checksum(files[TESTED_FILE]) if trained.is_refitted else None,
        test_accuracy=trained.evaluation.accuracy if trained.evaluation else None,
        options=recipe.settings,
        inherited=inheritance,
        held_back=[],
        data=DataRecord(
            data_name(recipe.data),
            None if recipe.test is None else data_name(recipe.test),
            *recipe.hashes,
            train_rows=len(trained.train),
            test_rows=len(trained.test),
            fitted_rows=trained.fitted_rows,
            class_rows=trained.fitted_on.class_counts.tolist(),
        ),
        source=trained.parts.source,
        chosen=as_json_data(chosen),
        fit=FitRecord(**asdict(trained.model.evidence), seconds=round(trained.seconds, 3)),
        search=search and msgspec.convert(as_json_data(asdict(search)), Search),
        epochs=trained.learned.epochs,
        test=trained.evaluation,
        model=describe_model(trained.model),
        fixed=recipe.fixed,
        flags=_flags(trained, chosen),
        importance=trained.importance,
        words=strongest_words(trained.model, trained.fitted_on),
        latest=trained.latest,
        warnings=find_warnings(trained),
        scorecard=candidate.scorecard,
        doubt_left=candidate.doubt_left,
    )


def _flags(trained: "Trained", chosen: dict[str, Any]) -> str:
    """A chosen value is named even at its default, since with none named there would be a search."""
    options, features = trained.options, trained.model.features
    values = {"algorithm": options.algorithm if options.algorithm != Options.algorithm else None, **chosen}
    others = ("degree", "coef0", "epochs", "fit_rows")
    values |= {name: value for name in others if (value := getattr(options, name)) != DECLARED[name].default}
    if features.text and len(features.kinds) > 1:  # With no search, it would be left out.
        values["text"] = features.text.names
    if values["multiclass"] == Options.multiclass:
        del values["multiclass"]
    values["refit"] = trained.is_refitted
    return as_flags({name: value for name, value in values.items() if value is not None and value is not False})
