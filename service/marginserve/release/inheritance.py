"""What a new version takes over from the live one, so that a retrain keeps what was asked for."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

from marginserve.core.features.features import Features
from marginserve.core.prediction import Label
from marginserve.core.raw.spelling import column_named
from marginserve.data.source import Contract
from marginserve.errors import DataError, FitError
from marginserve.option_types import COLUMN, Inherited, as_flags
from marginserve.options import DECLARED
from marginserve.release.manifest import Inheritance, Manifest
from marginserve.release.recipe import Recipe
from marginserve.store.versions import Stored


def inherit_options(recipe: Recipe, live: Manifest | None, is_fresh: bool) -> tuple[Recipe, Inheritance | None]:
    """The recipe with the live version's options, apart from those that it gives or forgets."""
    if live is None:
        return recipe, None
    offered = {
        # A position could mean another column in the next file.
        name: column_named(value, live.source.columns) if declared.type is COLUMN else value
        for name, declared in DECLARED.items()
        if declared.inherited is Inherited.AS_GIVEN and (value := live.options.get(name)) not in (None, [])
    }
    declined = {*recipe.named, *recipe.validation.forget} if recipe.inherits and not is_fresh else set(offered)
    kept = {name: value for name, value in offered.items() if name not in declined}
    recipe = recipe.with_options(kept)
    dropped = {
        name: value for name, value in offered.items() if recipe.settings[name] not in (value, live.options[name])
    }
    return recipe, Inheritance(live.version, kept, dropped)


@contextmanager
def naming_inherited(inheritance: Inheritance | None) -> Iterator[None]:
    """An error may be due to an option that the user did not type."""
    try:
        yield
    except (DataError, FitError) as error:
        if not (inheritance and inheritance.kept):
            raise
        hint = f"Inherited from version {inheritance.version}: {as_flags(inheritance.kept)} (--forget drops one)."
        raise (DataError if isinstance(error, DataError) else FitError)(f"{error} {hint}") from None


class Live(NamedTuple):
    """What callers of the live version rely on, and the search's choice for it, which wins a near tie."""

    contract: Contract
    positive: Label | None
    choice: dict[str, Any]

    @classmethod
    def of(cls, stored: Stored, manifest: Manifest | None, forget: Collection[str]) -> Self:
        model, features = stored.model, stored.model.features
        if "features" in forget:
            features = Features((), id_column=features.id_column)
        if "nullable" in forget:
            features = features.with_nullable(())
        if "id" in forget:
            features = replace(features, id_column=None)
        label = manifest.source.label if manifest and "label" not in forget else None
        positive = model.classes[0] if len(model.classes) == 2 and "positive" not in forget else None
        choice = {"algorithm": manifest.model.algorithm, **manifest.chosen} if manifest else {}
        return cls(Contract(features, model.classes, label), positive, choice)
