"""A recipe's data, read and split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from marginserve.core.raw.spelling import Spellings
from marginserve.data.dataset import Dataset
from marginserve.data.files import data_name, naming
from marginserve.data.kind_inference import FREE_TEXT
from marginserve.data.readers.batch import Batch
from marginserve.data.scoring_data import ScoringData
from marginserve.data.source import Source
from marginserve.data.training_data import TrainingData, joined, read_training_data, refuse_faults
from marginserve.errors import counted, shorten
from marginserve.release.inheritance import Live
from marginserve.release.recipe import Recipe
from marginserve.release.text_trial import NO_HELP, helpful_texts
from marginserve.training.repeats import find_copies
from marginserve.training.splits import hold_out, sample

MAX_GATE_ROWS = 4000


class Parts(NamedTuple):
    source: Source
    train: Dataset
    test: Dataset  # May be empty.
    whole: Dataset | None  # Both, if there is to be a refit.
    raw_test: Batch  # For the live model to read in its own way.
    sample: Dataset  # The training rows that the gate looks at.
    raw_sample: Batch
    dated: tuple[str, Dataset] | None  # A column of dates that was left out, and some rows with its times.


def read_and_split(recipe: Recipe, live: Live | None, helpful: Sequence[str] = ()) -> Parts:
    """If free text that was left out proves `helpful`, the data is read again with it."""
    selection = replace(recipe.selection, text=(*recipe.selection.text, *helpful))
    data = read_training_data(recipe.data, recipe.reading, selection, live and live.contract)
    positive, source = recipe.options.positive, data.source
    if positive is None and live and live.positive is not None and {*live.contract.classes} == {*data.dataset.classes}:
        positive = str(live.positive)
    dataset = data.dataset.ready_to_train(positive)
    copies = None if recipe.selection.group or recipe.selection.time else find_copies(dataset)
    to_split = replace(dataset, groups=copies.groups) if copies else dataset
    if copies and copies.are_made:
        dataset = to_split  # The search's folds keep such copies together too.
    dated = None
    if data.dated and (some := dataset.take(data.dated.rows)).class_counts.all():
        dated = data.dated.column, replace(some, times=data.dated.times)
    fraction = recipe.validation.test_fraction if recipe.test is None else 0
    train_rows, test_rows = hold_out(to_split, fraction, recipe.options.seed)
    if recipe.is_open and (untried := [name for name, why in source.left_out.items() if why == FREE_TEXT]):
        if not helpful and (found := helpful_texts(dataset, data.raw, train_rows, untried, recipe.options)):
            return read_and_split(recipe, live, found)
        source.left_out |= dict.fromkeys(untried, NO_HELP)
    source.notes += [f"{shorten(name)} is used as free text, since it clearly helps." for name in helpful]
    if recipe.test is not None:
        train_set, test_set, raw_test = _with_test_data(recipe, data._replace(dataset=dataset))
        spellings = Spellings(recipe.reading.missing, recipe.selection.literal)
        whole = joined([(train_set, data.raw), (test_set, raw_test)], spellings) if recipe.refits else None
        drawn, some = sample(train_set, MAX_GATE_ROWS, 0)
        return Parts(source, train_set, test_set, whole, raw_test, some, data.raw.take(drawn), dated)
    if copies and len(test_rows):
        source.notes.append(f"Kept {counted(copies.rows, 'repeated row')} on one side of the split with the original.")
    drawn, some = sample(dataset, MAX_GATE_ROWS, 0, among=train_rows)
    raw_test, raw_sample = data.raw.take(test_rows), data.raw.take(drawn)
    del data  # The other raw rows are freed before anything is copied.
    whole = dataset if recipe.refits and len(test_rows) else None
    return Parts(source, dataset.take(train_rows), dataset.take(test_rows), whole, raw_test, some, raw_sample, dated)


def _with_test_data(recipe: Recipe, data: TrainingData) -> tuple[Dataset, Dataset, Batch]:
    dataset, features = data.dataset, data.dataset.features
    with naming(recipe.test):
        test = ScoringData(recipe.test, recipe.reading, features, data.source)
        ((batch, labels),) = test.labelled_batches(dataset.classes, None, bool(recipe.selection.classes), whole=True)
        rows, faults = batch.read(features.with_nullable(features.names))
        refuse_faults(batch, faults)
    data.source.notes += [f"{data_name(recipe.test)}: {note}" for note in test.notes]
    # A gap in the test rows is filled from the training rows, like one in a held-out row.
    features = features.with_nullable([*features.nullable, *features.gapped(rows)])
    return replace(dataset, features=features), Dataset(features, rows, labels, dataset.classes), batch
