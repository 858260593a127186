"""A dataclass that caches what it derives."""

from dataclasses import fields
from typing import Any, ClassVar


class Record:
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def field_values(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    # pickle and copy must leave the caches behind, since some are closures.
    __getstate__ = field_values
