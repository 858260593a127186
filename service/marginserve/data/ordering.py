"""The columns that say how rows must be split: whose each row is, and when it was."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from marginserve.core.matrix import Floats, Ints
from marginserve.core.raw.columns import Column
from marginserve.core.raw.spelling import fold
from marginserve.data.dataset import Dataset, some_rows
from marginserve.data.dates import read_times
from marginserve.data.identifiers import is_id_name
from marginserve.data.kind_inference import DATES, MANY_VALUES, ROW_ID, SAMPLE_ROWS, infer_kind
from marginserve.data.readers.batch import TableBatch
from marginserve.data.readers.table import Table
from marginserve.data.roles import NOT_LIVE, THE_ID
from marginserve.data.source import Source
from marginserve.errors import DataError, shorten
from marginserve.options import Selection


class Dated(NamedTuple):
    column: str
    rows: Ints
    times: Floats


def with_order(dataset: Dataset, table: Table, batch: TableBatch, selection: Selection, source: Source) -> Dataset:
    """With neither option given, an id that repeats is the group. `source` is told which columns were used."""
    gap_words = dataset.features.kinds[0].gap_words
    if selection.time:
        (at,) = table.positions([selection.time])
        source.time, column = table.names[at], batch.column(at)
        times = read_times(source.time, column, gap_words, selection.day_first)
        if np.isnan(times).any():
            line = batch.lines[np.isnan(times).argmax()]
            raise DataError(
                f"On {batch.unit} {line}, {shorten(source.time)} has no value, and --time needs one in every row."
            )
        dataset = replace(dataset, times=_varying(times, source.time, "--time"))
    if selection.group:
        (at,) = table.positions([selection.group])
        source.group = table.names[at]
        dataset = replace(dataset, groups=_varying(_groups(batch.column(at), gap_words), source.group, "--group"))
    elif not selection.time and (found := _repeating_id(table, batch, source.left_out, gap_words)):
        source.group, dataset = found[0], replace(dataset, groups=found[1])
        source.notes.append(
            f"{shorten(source.group)} repeats, so its rows stay on one side of every split. --group names another."
        )
    return dataset


def dated_sample(dataset: Dataset, table: Table, batch: TableBatch, source: Source) -> Dated | None:
    """Some of the rows, by the first column of dates that can be read."""
    if source.time:
        return None
    gap_words = dataset.features.kinds[0].gap_words
    for name, column in _left_out_as(table, batch, source.left_out, gap_words, (DATES,)):
        rows = some_rows(len(dataset), SAMPLE_ROWS)
        with suppress(DataError):
            times = read_times(name, column.take(rows), gap_words, None)
            return Dated(name, rows[~np.isnan(times)], times[~np.isnan(times)])
    return None


def _left_out_as(
    table: Table, batch: TableBatch, left_out: Mapping[str, str], gap_words: frozenset[str], reasons: Collection[str]
) -> Iterator[tuple[str, Column]]:
    """A column that the live version does not use has not been looked at yet."""
    for at, name in enumerate(table.names):
        if (reason := left_out.get(name)) == NOT_LIVE:
            with suppress(DataError):
                reason = infer_kind(name, at, batch.column(at), gap_words).objection
        if reason in reasons:
            yield name, batch.column(at)


def _groups(column: Column, gap_words: frozenset[str]) -> Ints:
    """A row with a gap is a group of its own."""
    codes, spellings = column.distinct
    firsts: dict[str, int] = {}
    same = [-1 if fold(text) in gap_words else firsts.setdefault(text, code) for code, text in enumerate(spellings)]
    groups = np.array(same)[codes]
    return np.where(groups < 0, len(spellings) + np.arange(len(groups)), groups)


def _repeating_id(
    table: Table, batch: TableBatch, left_out: Mapping[str, str], gap_words: frozenset[str]
) -> tuple[str, Ints] | None:
    """One that is called an id comes first. Any other must look like one, and not like a phrase."""
    found = _left_out_as(table, batch, left_out, gap_words, (THE_ID, ROW_ID, MANY_VALUES))
    for name, column in sorted(found, key=lambda each: not is_id_name(each[0])):
        # Some of the rows show whether it repeats, without spelling out a million ids.
        some = column.take(np.unique(np.random.default_rng(0).integers(len(column), size=5 * SAMPLE_ROWS)))
        counts = [(text, count) for text, count in some.distinct.counts().items() if fold(text) not in gap_words]
        most = max((count for _, count in counts), default=0)
        is_like_id = is_id_name(name) or 10 * sum(" " in text for text, _ in counts) < len(counts)
        if is_like_id and len(counts) >= 20 and 1 < most <= len(some) / 10:
            return name, _groups(column, gap_words)
    return None


def _varying(values: Any, name: str, flag: str) -> Any:
    if values.min() == values.max():
        raise DataError(f"{flag} cannot split the rows by {shorten(name)}, which is the same in all of them.")
    return values
