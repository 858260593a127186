"""Keeps right-to-left text from changing places with its neighbours on a page."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from markupsafe import Markup, escape

# Unicode's classes of the letters, digits and controls that can reorder the text round them.
_REORDERING = {"R", "AL", "AN", "RLE", "RLO", "RLI", "LRE", "LRO", "LRI", "FSI"}
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # As notes and warnings give a user's value.


def isolator(names: Iterable[object]) -> Callable[[object], object]:
    """For Jinja's `finalize`: wherever a template writes one of these names or a quoted value, it is isolated."""
    turned = sorted(filter(_reorders, map(str, names)), key=len, reverse=True)
    pattern = re.compile(f"({'|'.join([*map(re.escape, turned), _QUOTED])})")

    def isolate(value: object) -> object:
        if not isinstance(value, str) or isinstance(value, Markup) or not _reorders(value):
            return value
        pieces = pattern.split(value)
        return Markup().join(
            Markup("<bdi>{}</bdi>").format(piece) if at % 2 else escape(piece) for at, piece in enumerate(pieces)
        )

    return isolate


def _reorders(text: str) -> bool:
    return not text.isascii() and any(unicodedata.bidirectional(each) in _REORDERING for each in text)
