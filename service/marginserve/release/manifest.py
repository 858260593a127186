"""A version's `manifest.json`, which `--json` also prints: how it was made, and how it did.

A field that a later release adds needs a default, since earlier versions' manifests lack it.
"""

from typing import Any

from msgspec import Struct, field

from marginserve.core.description import Description
from marginserve.data.source import Source
from marginserve.release.gate.scorecard import Scorecard
from marginserve.store.versions import Receipt
from marginserve.training.evaluation import Epoch, Evaluation, Importance, Latest
from marginserve.training.search.results import Search


class DataRecord(Struct):
    file: str
    test_file: str | None
    sha256: str | None  # None for a dataframe.
    test_sha256: str | None
    train_rows: int
    test_rows: int
    fitted_rows: int | None = None  # Of the saved model.
    class_rows: list[int] | None = None  # That it was given, in the order of the model's classes.


class Inheritance(Struct):
    """The options of the version that was live."""

    version: int
    kept: dict[str, Any]
    dropped: dict[str, Any]  # Forgotten, or given another value.


class FitRecord(Struct):
    """The model's `Evidence`, and the time that the search and the fit took."""

    solver: str
    converged: bool
    iterations: int
    reason: str
    kkt_violation: float | None
    duality_gap: float | None
    primal_objective: float | None
    dual_objective: float | None
    seconds: float


class Manifest(Receipt, kw_only=True):
    held_back: list[str]  # The gate's reasons. Empty if it passed.
    data: DataRecord
    source: Source
    chosen: dict[str, Any]  # The searchable options, as they were fitted.
    fit: FitRecord
    search: Search | None
    epochs: list[Epoch]
    test: Evaluation | None
    model: Description
    fixed: list[str] | None = None  # The options of the model that were named.
    flags: str | None = None  # Those that fit this model again with no search.
    importance: list[Importance] = field(default_factory=list)  # The most important features first.
    words: list[list[str]] = field(default_factory=list)  # With text, the strongest for each class in order.
    latest: Latest | None = None  # Only where the latest rows did clearly worse.
    warnings: list[str] = field(default_factory=list)
    scorecard: Scorecard | None = None  # None if no row could be held out.
    inherited: Inheritance | None = None
    compared_with: int | None = None  # The version that was live.
    overridden: list[str] = field(default_factory=list)  # The gate's reasons, where --force set them aside.
    # If the saved model was refitted on all rows, `test` is of an earlier fit. This is the checksum of that one's file.
    tested_sha256: str | None = None
    # For each watched column: the share of the doubt about a class that is left once that column alone is known.
    doubt_left: dict[str, float] = field(default_factory=dict)
