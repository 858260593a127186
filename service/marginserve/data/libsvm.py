"""The LIBSVM text format: `label index:value index:value ...` on each line, and `#` before a comment."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from marginserve.core.matrix import Floats, Ints, Sparse, sparse
from marginserve.data.text import TextFile, read_lines
from marginserve.errors import DataError, shorten

MAX_INDEX = 2**24

_LINE = re.compile(r"\s*([^\s:,;]+\s+)?(qid:\d+\s+)?\d+:[^\s:,;]+(\s+[^\s:,;]+:[^\s,;]*)*\s*")


class SparseBatch(NamedTuple):
    labels: pl.Series  # Null where a line has none.
    counts: Ints  # Of values, per row.
    indices: Ints  # As the file numbers them.
    values: Floats
    lines: Ints

    def rows(self, width: int, index_base: int) -> Sparse:
        """Columns past `width` are dropped."""
        if self.indices.min(initial=index_base) < index_base:
            line = np.repeat(self.lines, self.counts)[self.indices.argmin()]
            raise DataError(f"Line {line} has the index 0, but the training file counted from 1.")
        starts = np.concatenate([[0], np.cumsum(self.counts)]).astype(np.int32)
        columns = (self.indices - index_base).astype(np.int32)
        shape = (len(self.counts), max(width, int(columns.max(initial=0)) + 1))
        rows = sparse((self.values, columns, starts), shape)
        if rows.nnz < len(self.values):
            line = self.lines[np.diff(rows.indptr) < self.counts][0]
            raise DataError(f"Line {line} gives the same index twice.")
        return rows if shape[1] == width else rows[:, :width]


def looks_like_libsvm(lines: list[str]) -> bool:
    content = [text for line in lines[:50] if len((text := line.partition("#")[0][:200]).split()) > 1 or ":" in text]
    whole_tokens = [text if len(text) < 200 else text.rpartition(" ")[0] for text in content]
    return 2 * sum(bool(_LINE.fullmatch(text)) for text in whole_tokens) > len(content)


class LibsvmFile:
    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.notes: list[str] = []

    def batches(self) -> Iterator[SparseBatch]:
        line = 1
        with self._file.open() as stream:
            while text := read_lines(stream):
                yield _parse(text, line)
                line += text.count("\n")

    def whole(self) -> SparseBatch:
        labels, *arrays = zip(*self.batches(), strict=True)
        return SparseBatch(pl.concat(labels), *(np.concatenate(parts) for parts in arrays))


def _parse(text: str, first_line: int) -> SparseBatch:
    if "#" in text or "qid:" in text:
        text = re.sub(r"#.*|\bqid:\d+", "", text)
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
    lines = firsts["line"].to_numpy().astype(np.int64)
    counts = np.diff(np.searchsorted(pairs["line"].to_numpy(), lines), append=len(pairs))
    return SparseBatch(firsts["token"], counts, pairs["index"].to_numpy(), pairs["value"].to_numpy(), lines)
