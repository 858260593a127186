"""The label column: from its cells to classes."""

from collections.abc import Sequence

import numpy as np

from marginserve.core.matrix import Ints
from marginserve.core.prediction import Label
from marginserve.core.raw.columns import Column
from marginserve.core.raw.spelling import Spellings, fold, loose
from marginserve.data.classes import MAX_CLASSES, check_classes, find_class, match_class, parse_classes
from marginserve.errors import DataError, counted, listing, shorten


def read_labels(column: Column, spellings: Spellings, kept: Sequence[str]) -> tuple[Ints, list[Label | None]]:
    """Row i has the label meanings[codes[i]]: None if it has none, or if its class is not among those `kept`."""
    distinct, gap_words = column.distinct, spellings.gap_words - set(map(fold, kept))
    if len(distinct.spellings) > 50 * MAX_CLASSES:
        some = parse_classes([text for text in distinct.spellings[:1000] if fold(text) not in gap_words])
        check_classes([label for label in some if label is not None], len(column), len(distinct.spellings))
    counts = distinct.counts()
    if gaps := sorted(text for text in counts if fold(text) in gap_words):
        spellings.notes.append(_unlabelled_note(gaps, sum(counts.pop(text) for text in gaps)))
    slips = Spellings(literal=(*spellings.literal, *kept)).correct_slips(counts)
    meanings = dict(zip(counts, parse_classes([slips.get(text, text) for text in counts]), strict=True))
    spellings.note_merges("the label", counts, meanings)
    classes = [label for label in dict.fromkeys(meanings[text] for text in sorted(counts)) if label is not None]
    if kept:
        classes = list(dict.fromkeys(classes[find_class(classes, name, "--classes")] for name in kept))
    check_classes(classes, counts.total())
    if kept and (dropped := sum(rows for text, rows in counts.items() if meanings[text] not in classes)):
        spellings.notes.append(f"Left out {counted(dropped, 'row')} whose class --classes does not name.")
    return distinct.codes, [label if (label := meanings.get(text)) in classes else None for text in distinct.spellings]


def known_labels(column: Column, classes: Sequence[Label], gap_words: frozenset[str], has_others: bool) -> Ints:
    """Each row's position in `classes`, or -1 if it has no label. With `has_others`, training left classes out."""
    codes, spellings = column.distinct
    return np.array([_position(text, classes, gap_words, has_others) for text in spellings], dtype=np.int64)[codes]


def _unlabelled_note(gaps: list[str], rows: int) -> str:
    note = f"Skipped {counted(rows, 'row')} with no label"
    if words := list(filter(None, gaps)):
        return f"{note}, reading {listing(words)} as a gap. If that is a class, pass --literal {shorten(words[0])}."
    return f"{note}."


def _position(text: str, classes: Sequence[Label], gap_words: frozenset[str], has_others: bool) -> int:
    if (position := match_class(classes, text)) is not None:
        return position
    if fold(text) in gap_words:
        return -1
    if alike := [each for each in classes if loose(str(each)) == loose(text)]:
        raise DataError(
            f"It has the class {shorten(text)}, which the training file spells {shorten(alike[0])}. "
            "Spell the classes alike in both files."
        )
    if not has_others:
        raise DataError(
            f"It has the class {shorten(text)}, but the model knows only {listing(classes)}. Spell the "
            "classes alike in both files, or remove those rows."
        )
    return -1
