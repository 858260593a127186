"""The LIBSVM text format: `label index:value index:value ...` on each line, and `#` before a comment."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from marginserve.core.features.features import Encoded, Features
from marginserve.core.matrix import Ints, Sparse, entry_rows, sparse, stack_rows
from marginserve.core.raw.cells import MatrixCells
from marginserve.core.raw.columns import Column
from marginserve.data.readers.batch import Batch
from marginserve.data.readers.read_ahead import read_ahead
from marginserve.data.readers.series import lone_column
from marginserve.data.readers.text import TextFile, read_lines
from marginserve.errors import DataError, Fault, shorten

MAX_INDEX = 2**24

_LABEL = r"[^\s:,;]+|-?\d+(,-?\d+)+"  # Several labels are recognised, so that they can be refused.
_LINE = re.compile(rf"\s*(({_LABEL})\s+)?(qid:-?\d+\s+)?\d+:[^\s:,;]+(\s+[^\s:,;]+:[^\s,;]*)*\s*")


@dataclass(frozen=True, eq=False)
class SparseBatch(Batch):
    labels: pl.Series  # Null where a line has none. They are the only column.
    values: Sparse  # Its columns are numbered as in the file.

    def take(self, rows: Ints) -> Self:
        return replace(self, lines=self.lines[rows], labels=self.labels.gather(rows), values=self.values[rows])

    def column(self, position: int) -> Column:
        return lone_column(self.labels)

    def read(self, features: Features) -> tuple[Encoded, list[Fault]]:
        """Values past the model's last index are dropped."""
        assert features.sparse
        values, first = self.values, features.sparse.first_index
        if values.indices.min(initial=first) < first:
            line = self.lines[entry_rows(values)[values.indices.argmin()]]
            raise DataError(f"Line {line} has the index 0, but the training file counted from 1.")
        width = max(features.count, int(values.indices.max(initial=0)) + 1 - first)
        rows = sparse((values.data, values.indices - first, values.indptr), (len(self), width))
        return features.read([MatrixCells(rows if width == features.count else rows[:, : features.count])])


def looks_like_libsvm(lines: list[str]) -> bool:
    content = [text for line in lines[:50] if len((text := line.partition("#")[0][:200]).split()) > 1 or ":" in text]
    whole_tokens = [text if len(text) < 200 else text.rpartition(" ")[0] for text in content]
    return 2 * sum(bool(_LINE.fullmatch(text)) for text in whole_tokens) > len(content)


class LibsvmFile:
    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.notes: list[str] = []

    def batches(self) -> Iterator[SparseBatch]:
        return read_ahead(self._batches())

    def _batches(self) -> Iterator[SparseBatch]:
        line = 1
        with self._file.open() as stream:
            while text := read_lines(stream):
                yield _parse(text, line)
                line += text.count("\n")

    def whole(self) -> SparseBatch:
        parts = list(self.batches())
        lines, labels = np.concatenate([each.lines for each in parts]), pl.concat([each.labels for each in parts])
        return SparseBatch(lines, "line", labels, sparse(stack_rows([each.values for each in parts])))


def _parse(text: str, first_line: int) -> SparseBatch:
    if "#" in text or "qid:" in text:
        text = re.sub(r"#.*|\bqid:-?\d+", "", text)
    token, line = pl.col("token"), pl.col("line")
    tokens = (
        pl.LazyFrame({"token": text.replace("\t", " ").split("\n")})
        .with_row_index("line", first_line)
        .with_columns(token.str.split(" "))
        .explode("token")
        .filter(token != "")
        .with_columns(token.str.splitn(":", 2).struct.rename_fields(["index", "value"]).alias("parts"))
        .unnest("parts")
        .with_columns(is_first=(line != line.shift()).fill_null(True))
        .with_columns(is_label=pl.col("is_first") & pl.col("value").is_null())
        .with_columns(pl.col("index").cast(pl.Int64, strict=False), pl.col("value").cast(pl.Float64, strict=False))
        .collect()
    )
    firsts = tokens.filter("is_first").select("line", pl.when("is_label").then(token))
    pairs = tokens.filter(~pl.col("is_label"))
    is_sound = pl.col("index").is_between(0, MAX_INDEX) & pl.col("value").is_finite()
    if len(faults := pairs.filter(~is_sound.fill_null(False))):
        raise DataError(
            f"Line {faults['line'][0]} has {shorten(faults['token'][0])} where index:value should be, with a "
            f"whole index from 0 to {MAX_INDEX:,} and a finite value."
        )
    if len(several := firsts.filter(token.str.contains(",", literal=True))):
        raise DataError(
            f"Line {several['line'][0]} has several labels ({shorten(several['token'][0])}), but a model gives each "
            "row one class. Keep one label a row, or train a model for each label."
        )
    lines = firsts["line"].to_numpy().astype(np.int64)
    starts = np.append(np.searchsorted(pairs["line"].to_numpy(), lines), len(pairs)).astype(np.int32)
    indices = pairs["index"].to_numpy().astype(np.int32)
    values = sparse((pairs["value"].to_numpy(), indices, starts), (len(lines), MAX_INDEX + 1))
    if values.nnz < len(pairs):
        raise DataError(f"Line {lines[np.diff(values.indptr) < np.diff(starts)][0]} gives the same index twice.")
    return SparseBatch(lines, "line", firsts["token"], values)
