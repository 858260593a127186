"""The migration from model format 1, which release 0.1.0 wrote. That release's rules become the model's own data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marginserve.core.features.categories import GAP, NO_COLUMN
from marginserve.core.raw.spelling import fold, loose

ROW_HASHES_FILE = "training_rows.npy"

_GAP_WORDS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "\\n")
_ODD_BIN = 10


def migrate(data: dict[str, Any], missing: Sequence[str]) -> dict[str, Any]:
    """To format 2. `missing` are the model's own gap words, which format 1 kept in the manifest."""
    schema, profile, support = data["schema"], data["profile"], data["support"]
    features = schema.get("features", ())
    gap_words = sorted(
        {*_GAP_WORDS, *map(fold, missing), *(fold(word) for each in features for word in each.get("gap_words", ()))}
    )
    kinds, summaries, watched, count_rows = {}, [], [], []
    for key, convert in (("number", _numbers), ("category", _categories)):
        own = [at for at, each in enumerate(features) if (each["categories"] is None) == (key == "number")]
        if own:
            kind, summary = convert(data, own, gap_words)
            names, nullable = zip(*((features[at]["name"], features[at]["has_gaps"]) for at in own), strict=True)
            kinds[key] = kind | {"names": names, "nullable": nullable, "gap_words": gap_words}
            summaries.append(summary)
            watched.append(np.flatnonzero(np.isin(own, profile["watched"])))
            count_rows += np.flatnonzero(np.isin(profile["watched"], own)).tolist()
    if not features:
        is_scaled = data["preprocessing"]["offsets"] is not None
        numbering = {"count": schema["width"], "first_index": schema["index_base"]}
        kinds["sparse"] = numbering | {"gap_words": [], "form": _scaling(data, slice(None)) if is_scaled else None}
        summaries, watched = [{}], [np.empty(0, np.int64)]
    return data | {
        "format": 2,
        "relevance": None,
        "features": {
            "kinds": kinds,
            "names": tuple(each["name"] for each in features),
            "ignored": tuple(schema.get("ignored", ())),
        },
        "decision": {
            "classes": tuple(data["classes"]),
            "multiclass": "pairs",
            "calibration": None,
            "weight_norm": data["weight_norm"],
            "margin": data["margin"],
            "flat_pairs": np.empty(0, np.int64),  # Any pair could be the nearest, and the scores' bins reflect that.
        },
        "support": {
            "starts": np.cumsum([0, *support["counts"]]),
            "rows": support["rows"],
            "multipliers": support["multipliers"],
        },
        "profile": {
            "summaries": tuple(summaries),
            "watched": tuple(watched),
            "score_edges": profile["edges"][-1],
            "counts": profile["counts"][[*count_rows, -1]],
        },
    }


def _numbers(data: dict[str, Any], own: list[int], _gap_words: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    fills, profile = data["preprocessing"]["fills"], data["profile"]
    edges = np.full((len(data["schema"]["features"]), profile["edges"].shape[1]), np.inf)
    edges[profile["watched"]] = profile["edges"][:-1]
    kind = {"fills": None if fills is None else np.nan_to_num(fills[own]), "form": _scaling(data, own)}
    return kind, {"medians": profile["typical"][own], "ranges": profile["ranges"].T[own], "edges": edges[own]}


def _categories(data: dict[str, Any], own: list[int], gap_words: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    features, fills, profile = data["schema"]["features"], data["preprocessing"]["fills"], data["profile"]
    bins_of = dict(zip(profile["watched"].tolist(), profile["category_bins"].tolist(), strict=True))
    categories = tuple(tuple(features[at]["categories"]) for at in own)
    columns, bins, first = [], [], 0
    for at, texts in zip(own, categories, strict=True):
        # A gap counted as the commonest category.
        gap_column = first + int(fills[at]) if fills is not None and fills[at] >= 0 else NO_COLUMN
        columns += [NO_COLUMN, gap_column, *range(first, first + len(texts))]
        bins += [_ODD_BIN, _ODD_BIN, *bins_of.get(at, [0] * len(texts))[: len(texts)]]
        first += len(texts)
    # Of spellings that were nearly the same, the last took what matched neither exactly.
    aliases = tuple(
        {loose(text): at for at, text in enumerate(texts)} | dict.fromkeys(gap_words, GAP) for texts in categories
    )
    kind = {"categories": categories, "aliases": aliases, "columns": np.array(columns)}
    return kind, {"bins": np.array(bins), "commonest": profile["typical"][own].astype(np.int64)}


def _scaling(data: dict[str, Any], own: list[int] | slice) -> dict[str, Any]:
    saved = data["preprocessing"]
    return {"scaling": {name: None if saved[name] is None else saved[name][own] for name in ("offsets", "scales")}}
