"""A recipe becomes a version in the store, and goes live if the gate lets it."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from marginserve.core.description import describe_model
from marginserve.core.features.features import Features
from marginserve.core.model import Model
from marginserve.data.files import data_name
from marginserve.errors import StoreError
from marginserve.option_types import flag_name
from marginserve.options import DECLARED, Options
from marginserve.release.manifest import DataRecord, FitRecord, Manifest
from marginserve.release.recipe import Recipe, as_json_data
from marginserve.release.report.text import version_report
from marginserve.release.strongest_words import strongest_words
from marginserve.store.model_format import FORMAT
from marginserve.store.versions import MODEL_FILE, Store, Stored, checksum, default_root, pack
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
        with ThreadPoolExecutor(1) as pool:
            # From the start and not after the fit, so that a file changed meanwhile is trained again.
            hashing = pool.submit(lambda: recipe.hashes)
            live = None if self.fresh else self._live(recipe.name)
            trained = self._train(recipe, live, progress)
            hashing.result()
        return self._save(trained, live)

    def _train(self, recipe: Recipe, live: Stored | None, progress: "Progress | None") -> "Trained":
        # These load the compiler, which an unchanged recipe can do without.
        from marginserve.release.trained import Live, train
        from marginserve.training.solvers.code_cache import announce_compiling

        with announce_compiling(progress):
            return train(recipe, Live(live.model, *self._how_trained(live)) if live else None, progress, self.scheduler)

    def _save(self, trained: "Trained", live: Stored | None) -> Published:
        from marginserve.release.gate.candidate import Candidate
        from marginserve.release.gate.review import objections
        from marginserve.release.report.page import render_page
        from marginserve.release.row_hashes import hashes_file
        from marginserve.release.warnings import find_warnings

        name, candidate = trained.recipe.name, Candidate.of(trained)
        files = {MODEL_FILE: pack(trained.model, candidate.profile), **hashes_file(trained.train_hashes)}
        warnings = find_warnings(trained)
        with self.store.next_version(name) as version:
            held_back = [] if self.force else objections(candidate, self._live(name, live), self.store)
            manifest = _manifest(candidate, version, checksum(files[MODEL_FILE]), held_back, warnings)
            done = Published(trained.model, manifest, self.store)
            self.store.save(manifest, files | {REPORT_FILE: render_page(trained, manifest).encode()}, done.is_live)
        return done

    def _how_trained(self, live: Stored) -> tuple[dict[str, Any], str | None]:
        """The options that were chosen, and the label's column."""
        try:
            manifest = self.store.manifest(live.name, live.version, Manifest)
        except StoreError:
            return {}, None
        return {"algorithm": manifest.model.algorithm, **manifest.chosen}, manifest.source.label

    def _live(self, name: str, known: Stored | None = None) -> Stored | None:
        """`known` was loaded earlier, and is not loaded again if it is still the live one."""
        try:
            return known if known and known.version == self.store.state(name).live else self.store.load(name)
        except StoreError:  # Anything is better than nothing, or than a version that cannot be loaded.
            return None


def _manifest(
    candidate: "Candidate", version: int, model_sha256: str, held_back: list[str], warnings: list[str]
) -> Manifest:
    trained = candidate.trained
    recipe, fitted = trained.recipe, asdict(trained.options)
    test_file = None if recipe.test is None else data_name(recipe.test)
    chosen = {
        name: value for name, value in fitted.items() if DECLARED[name].searched and DECLARED[name].applies(fitted)
    }
    return Manifest(
        name=recipe.name,
        version=version,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        format=FORMAT,
        model_sha256=model_sha256,
        test_accuracy=trained.evaluation.accuracy if trained.evaluation else None,
        options=recipe.settings,
        held_back=held_back,
        data=DataRecord(data_name(recipe.data), test_file, *recipe.hashes, len(trained.train), len(trained.test)),
        source=trained.source,
        chosen=as_json_data(chosen),
        fit=FitRecord(**asdict(trained.model.evidence), seconds=round(trained.seconds, 3)),
        search=trained.search and msgspec.convert(as_json_data(asdict(trained.search)), Search),
        epochs=trained.epochs,
        test=trained.evaluation,
        model=describe_model(trained.model),
        fixed=recipe.fixed,
        flags=_flags(trained.options, chosen, trained.model.features),
        importance=trained.importance,
        words=strongest_words(trained.model, trained.train),
        latest=trained.latest,
        warnings=warnings,
        scorecard=candidate.scorecard,
        doubt_left=candidate.doubt_left,
    )


def _flags(options: Options, chosen: dict[str, Any], features: Features) -> str:
    """A chosen value is named even at its default, since with none named there would be a search."""
    values = {"algorithm": options.algorithm if options.algorithm != Options.algorithm else None, **chosen}
    others = ("degree", "coef0", "epochs", "fit_rows")
    values |= {name: value for name in others if (value := getattr(options, name)) != DECLARED[name].default}
    if features.text and len(features.kinds) > 1:  # With no search, it would be left out.
        values["text"] = shlex.quote(",".join(features.text.names))
    if values["multiclass"] == Options.multiclass:
        del values["multiclass"]
    parts = (
        [flag_name(name)] if value is True else [flag_name(name), str(value).removesuffix(".0")]
        for name, value in values.items()
        if value is not None and value is not False
    )
    return " ".join(part for pair in parts for part in pair)
