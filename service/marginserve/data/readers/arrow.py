"""Parquet and Feather, whose columns are typed."""

from pathlib import Path

import polars as pl

from marginserve.data.readers.file_table import CHUNK_CELLS, FileTable, numbered_chunks, polars_errors
from marginserve.data.readers.table import Table, numbered_name


def open_parquet(path: Path) -> Table:
    return _table(pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False))


def open_feather(path: Path) -> Table:
    return _table(pl.scan_ipc(path.resolve(), glob=False, hive_partitioning=False))


def _table(scan: pl.LazyFrame) -> Table:
    with polars_errors():
        names = [name.strip() or numbered_name(at) for at, name in enumerate(scan.collect_schema().names())]
    rows = CHUNK_CELLS // max(1, len(names)) + 1
    return FileTable(names=names, chunks=lambda _: numbered_chunks(scan.collect_batches(chunk_size=rows)))
