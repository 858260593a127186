"""`marginserve models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from marginserve.cli.flags import json_flag, store_flag
from marginserve.cli.output import as_dict, say, say_json
from marginserve.errors import OptionError, StoreError

if TYPE_CHECKING:
    from marginserve.store.versions import Store

share_flag = click.option("--share", type=click.FloatRange(0, 1, min_open=True), default=0.1, help="Of the requests.")


@click.group()
def models() -> None:
    """See the versions in the store, and choose which is live."""


@models.command("list")
@store_flag
@json_flag
def list_models(store: Path, as_json: bool) -> None:
    """Every version of every model."""
    from marginserve.release.report.text import percent

    opened = _open(store)
    rows = [_summary(opened, name, version) for name in opened.names() for version in opened.versions(name)]
    if as_json:
        say_json({"models": rows})
    elif not rows:
        say(f"{store} has no models. `marginserve train` makes some.")
    else:
        width = max(5, *(len(row["name"]) for row in rows))
        say(f"{'model':<{width}}  version  status     accuracy  trained")
        for row in rows:
            start = f"{row['name']:<{width}}  {row['version']:>7}  {row['status']:<9}"
            say(f"{start}  {percent(row['test_accuracy']):>8}  {row['created']}  {row['title']}")


@models.command()
@click.argument("name")
@click.argument("version", type=click.IntRange(1), required=False)
@store_flag
@json_flag
def show(name: str, version: int | None, store: Path, as_json: bool) -> None:
    """The training report of a version, by default the live one."""
    from marginserve.release.manifest import Manifest
    from marginserve.release.report.text import version_report

    opened = _open(store)
    manifest = opened.manifest(name, opened.load(name, version).version, Manifest)
    if as_json:
        say_json(as_dict(manifest))
    else:
        state = opened.state(name)
        anyway = " It was made live anyway." * (manifest.version in (state.live, *state.history))
        held = [f"\nThe gate held it back.{anyway} {why}" for why in manifest.held_back]
        forced = [f"\nIt was forced past the gate. {why}" for why in manifest.overridden]
        say("\n".join([version_report(manifest), *held, *forced]))


@models.command()
@click.argument("name")
@click.argument("version", type=click.IntRange(1))
@store_flag
def activate(name: str, version: int, store: Path) -> None:
    """Make a version live. That ends a canary."""
    _open(store).activate(name, version)
    say(f"{name} version {version} is live.")


@models.command()
@click.argument("name")
@store_flag
def rollback(name: str, store: Path) -> None:
    """End the canary or, with none, go back to the version that was live before."""
    opened = _open(store)
    before, live = opened.state(name).live, opened.roll_back(name)
    say(f"{name} version {live} is live." + " The canary has ended." * (live == before))


@models.command()
@click.argument("name")
@click.argument("version", type=click.IntRange(1), required=False)
@share_flag
@click.option("--off", is_flag=True, help="Stop shadowing.")
@store_flag
def shadow(name: str, version: int | None, share: float, off: bool, store: Path) -> None:
    """Score a sample of live traffic with VERSION too, and count disagreements."""
    _check_version_or_off(version, share, off, "to shadow")
    _open(store).set_shadow(name, version, 0.0 if off else share)
    say(f"{name} has no shadow." if off else f"{name} version {version} shadows {100 * share:g}% of requests.")


@models.command()
@click.argument("name")
@click.argument("version", type=click.IntRange(1), required=False)
@share_flag
@click.option("--off", is_flag=True, help="End the canary.")
@store_flag
def canary(name: str, version: int | None, share: float, off: bool, store: Path) -> None:
    """Answer a share of the requests with VERSION. Rows with the same id always get the same version."""
    from marginserve.release.compatibility import canary_objections
    from marginserve.release.manifest import Manifest

    _check_version_or_off(version, share, off, "for the canary")
    opened = _open(store)
    if version is None:
        opened.end_canary(name)
        say(f"{name} has no canary.")
    else:
        opened.start_canary(name, version, share, canary_objections)
        say(f"{name} version {version} answers {100 * share:g}% of requests.")
        for why in opened.manifest(name, version, Manifest).held_back:
            say(f"Warning: The gate held it back. {why}", err=True)


@models.command()
@click.argument("name", required=False)
@click.option("--keep", type=click.IntRange(0), default=5, help="How many of the newest versions to keep.")
@store_flag
def prune(name: str | None, keep: int, store: Path) -> None:
    """Remove old versions. The live one, the canary, the shadow and the one to roll back to always stay."""
    opened = _open(store)
    for each in [name] if name else opened.names():
        removed = ", ".join(map(str, opened.prune(each, keep)))
        say(f"{each}: removed version {removed}." if removed else f"{each}: nothing to remove.")


def _check_version_or_off(version: int | None, share: float, off: bool, purpose: str) -> None:
    if off == (version is not None) or not share > 0:
        raise OptionError(f"Give a VERSION {purpose} and a --share above 0, or --off.")


def _open(root: Path) -> "Store":
    from marginserve.store.versions import Store

    return Store(root)


def _summary(store: "Store", name: str, version: int) -> dict[str, Any]:
    from marginserve.release.manifest import Manifest
    from marginserve.release.report.text import model_title

    row = {"name": name, "version": version}
    try:
        state, manifest = store.state(name), store.manifest(name, version, Manifest)
        canary = store.canary(name, state.live)
    except StoreError as error:
        return row | {"status": "damaged", "test_accuracy": None, "created": "-", "title": str(error)}
    was_held = manifest.held_back and version not in state.history
    in_use = {state.shadow: "shadow", canary.version if canary else None: "canary", state.live: "live"}
    status = in_use.get(version, "held back" if was_held else "saved")
    details = {"test_accuracy": manifest.test_accuracy, "created": manifest.created}
    return row | {"status": status, **details, "title": model_title(manifest)}
