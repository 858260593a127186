"""Which of a model's versions are in use: its `state.json` and its `canary.json`."""

from typing import Annotated, Self

from msgspec import Meta, Struct, structs


class State(Struct, frozen=True):
    """Keys that this release does not know are ignored."""

    history: tuple[int, ...]  # The versions that were live before, oldest first.
    live: int | None = None
    shadow: int | None = None
    shadow_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    highest: int = 0  # So that a pruned version's number is never given to another model.

    def activated(self, version: int) -> Self:
        history = self.history if self.live is None or self.live == version else (*self.history, self.live)
        return structs.replace(
            self, live=version, history=history, shadow=None if self.shadow == version else self.shadow
        )


class Canary(Struct, frozen=True):
    """It has a file of its own, because release 0.1.0 refuses a `state.json` with any other key."""

    version: int
    share: Annotated[float, Meta(gt=0, le=1)]
    beside: int  # The live version that it was checked against. With any other, there is no canary.


NO_VERSIONS = State(history=())
