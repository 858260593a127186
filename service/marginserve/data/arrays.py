"""A dataset from what `marginserve.fit` is given. Every column is used, or refused by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginserve.core.features.features import Encoded, Features
from marginserve.core.features.numbers import Numbers
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.features.text import Texts
from marginserve.core.matrix import Floats, Ints, all_finite, stored_values
from marginserve.core.prediction import Label
from marginserve.core.raw.cells import MatrixCells
from marginserve.core.raw.columns import ArrayColumn, Column
from marginserve.core.raw.python_values import (
    column_values,
    frame_column,
    frame_names,
    is_frame,
    is_sparse,
    real_numbers,
)
from marginserve.core.raw.sparse_input import checked_rows
from marginserve.core.raw.spelling import GAP_WORDS, Spellings, find_columns
from marginserve.data.classes import unify_numbers
from marginserve.data.dataset import Dataset
from marginserve.data.kind_inference import MANY_VALUES, Finding, infer_kind, with_lone_text
from marginserve.data.roles import means_all, read_columns
from marginserve.errors import DataError, Fault, RowError, listing, shorten

SMALL_LABEL = 1000


def from_arrays(X: Any, y: Any, weights: Any = None, nullable: Sequence[str] = (), text: Sequence[str] = ()) -> Dataset:
    if is_frame(X):
        features, rows, faults = _from_frame(X, text)
    elif (texts := _as_texts(X)) is not None:
        features, rows, faults = read_columns({"text": (Texts, texts)}, Spellings())
    elif text:
        raise DataError("text names columns, so X must be a dataframe.")
    else:
        features, rows, faults = _from_matrix(X)
    if faults:
        raise RowError(faults)
    if nullable and features.names:
        features = _allowing_gaps(features, nullable)
    labels, count = column_values(y), len(rows)
    if labels.shape not in ((count,), (count, 1)):
        raise DataError(f"X has {count} rows, so y needs as many labels, not the shape {labels.shape}.")
    codes, meanings = _encode_labels(labels.ravel())
    if None in meanings:
        raise DataError("y has gaps (None or NaN). Leave those rows out.")
    dataset = Dataset.labelled(features, rows, codes, meanings)
    return dataset if weights is None else replace(dataset, weights=_checked_weights(weights, dataset))


def _allowing_gaps(features: Features, nullable: Sequence[str]) -> Features:
    names = features.names
    if means_all(nullable, names):
        return features.with_nullable(names)
    return features.with_nullable([*features.nullable, *(names[at] for at in find_columns(nullable, names))])


def _as_texts(X: Any) -> Column | None:
    """A list, a series or a flat array of strings, among which there may be gaps."""
    if not isinstance(X, list | tuple) and len(getattr(X, "shape", ())) != 1:
        return None
    first = next((cell for cell in X if cell is not None and not isinstance(cell, float)), None)
    if not isinstance(first, str):
        return None
    return ArrayColumn.of_list(list(X)) if isinstance(X, list | tuple) else ArrayColumn(column_values(X))


def _from_matrix(X: Any) -> tuple[Features, Encoded, list[Fault]]:
    rows = checked_rows(X) if is_sparse(X) else real_numbers(X, "X")
    _check_shape(rows.shape)
    is_plain = all_finite(stored_values(rows))
    if isinstance(rows, np.ndarray):
        gapped = () if is_plain else tuple(np.flatnonzero(np.isnan(rows).any(axis=0)).tolist())
        features = _numbered_features(rows.shape[1], gapped)
    else:
        features = Features((SparseNumbers(count=rows.shape[1]),))
    if is_plain:  # There is nothing to read.
        return features, Encoded([rows]), []
    return features, *features.read([MatrixCells(rows)])


@lru_cache(maxsize=4)  # Naming thousands of columns can take longer than fitting them.
def _numbered_features(width: int, gapped: tuple[int, ...]) -> Features:
    names, has_gaps = tuple(f"x{at}" for at in range(width)), set(gapped)
    return Features((Numbers(names, tuple(at in has_gaps for at in range(width)), GAP_WORDS),), names)


def _from_frame(frame: Any, text: Sequence[str]) -> tuple[Features, Encoded, list[Fault]]:
    _check_shape(frame.shape)
    names, columns = frame_names(frame), {}
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"More than one column of X is called {listing(repeated)}. Rename one of them.")
    texts = find_columns(text, names)
    raw = [frame_column(frame, at) for at in range(len(names))]
    findings = {
        at: Finding(Texts) if at in texts else infer_kind(names[at], at, raw[at], GAP_WORDS) for at in range(len(names))
    }
    for name, column, (kind, objection, *_) in zip(names, raw, with_lone_text(findings).values(), strict=True):
        if kind is None or objection == MANY_VALUES:
            raise DataError(
                f"Column {shorten(name)} of X looks like {objection}. Drop it, give it the category type, or name "
                "it in `text`."
            )
        columns[name] = kind, column
    features, rows, faults = read_columns(columns, Spellings())
    return features.with_nullable(features.gapped(rows)), rows, faults


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise DataError(f"X must have rows and columns, but its shape is {shape}.")


def _checked_weights(source: Any, dataset: Dataset) -> Floats:
    weights = real_numbers(source, "sample_weight")
    if weights.shape != (len(dataset),):
        raise DataError(f"X has {len(dataset)} rows, so sample_weight needs as many, not the shape {weights.shape}.")
    if not ((weights >= 0) & (weights <= 1e15)).all():
        raise DataError("Each sample_weight must be a number from 0 to 1e15.")
    if not (totals := np.bincount(dataset.labels, weights)).all():
        raise DataError(f"Every sample_weight of the class {shorten(dataset.classes[totals.argmin()])} is zero.")
    return weights


def _encode_labels(labels: NDArray[Any]) -> tuple[Ints, list[Label | None]]:
    if labels.dtype == object:
        positions: dict[Any, int] = {}
        codes = np.array([positions.setdefault(label, len(positions)) for label in labels.tolist()])
        distinct = [label.item() if isinstance(label, np.generic) else label for label in positions]
    else:
        codes, unique = _rank_labels(labels)
        distinct = unique.tolist()
        if labels.dtype.kind in "biU":  # They are classes as they stand.
            return codes, distinct
    present = [label for label in distinct if label is not None]
    if all(isinstance(label, str) for label in present) or all(isinstance(label, bool) for label in present):
        return codes, distinct
    if all(isinstance(label, Real) for label in present):
        return codes, unify_numbers(distinct)
    raise DataError("y must hold only text, only numbers or only booleans.")


def _rank_labels(labels: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Each label's place among the distinct ones, and those. Two numbers, or small whole ones, need no sorting."""
    if labels.dtype.kind in "biuf":
        ends = labels.take([labels.argmin(), labels.argmax()])
        is_larger = labels == ends[1]
        if np.count_nonzero(is_larger ^ (labels == ends[0])) == len(labels):
            return is_larger.astype(np.int64), ends
        least, most = ends.tolist()
        if labels.dtype != bool and least > -SMALL_LABEL and most < SMALL_LABEL:
            whole = labels.astype(np.int64)
            if labels.dtype.kind != "f" or (whole == labels).all():
                whole -= int(least)
                is_used = np.bincount(whole) > 0
                return (is_used.cumsum() - 1).take(whole), is_used.nonzero()[0] + int(least)
    unique = np.unique(labels)
    return unique.searchsorted(labels), unique
