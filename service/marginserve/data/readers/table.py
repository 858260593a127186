"""What every tabular format is opened as: named columns of raw cells, a batch of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from marginserve.core.raw.spelling import GAP_WORDS, column_named, find_columns
from marginserve.data.readers.batch import TableBatch
from marginserve.errors import DataError


@dataclass(frozen=True)
class Hints:
    """What a reader may expect, which helps it to tell a header from data."""

    names: Collection[str] = ()  # Some that a header would have.
    headers: Collection[Sequence[str]] = ()  # Whole ones, which count even if their names are numbers.
    gap_words: frozenset[str] = GAP_WORDS


@dataclass(eq=False, kw_only=True)
class Table(ABC):
    """It can be read once.

    `spelled` are the columns whose spelling matters. Any other may be turned into numbers at once, which is quicker.
    A row of empty cells in a sheet or a text file is data only with `keep_blank`.
    """

    names: list[str]
    has_header: bool = True
    ends_blank: bool = False  # The last column is empty at first, so perhaps a separator ends each line.
    notes: list[str] = field(default_factory=list)

    @abstractmethod
    def whole(self, spelled: Collection[int], keep_blank: bool) -> TableBatch: ...

    def batches(self, spelled: Collection[int], keep_blank: bool) -> Iterator[TableBatch]:
        yield self.whole(spelled, keep_blank)

    def named(self, wanted: Sequence[str]) -> list[str]:
        return [column_named(name, self.names) for name in wanted]

    def positions(self, wanted: Sequence[str]) -> list[int]:
        try:
            return find_columns(self.named(wanted), self.names)
        except DataError as error:
            hint = "" if self.has_header else " It seems to have no header: give a position from 1, or pass --header."
            raise DataError(f"{error}{hint}") from None


def numbered_name(position: int) -> str:
    return f"column_{position + 1}"
