"""Whether free text is worth using beside a table's other columns. It makes a model larger and slower, and linear."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from marginserve.core.features.features import Encoded, Features
from marginserve.core.features.text import Texts
from marginserve.core.matrix import Floats, Ints
from marginserve.core.raw.cells import ColumnCells
from marginserve.core.raw.columns import ArrayColumn
from marginserve.data.dataset import Dataset
from marginserve.data.readers.batch import Batch, TableBatch
from marginserve.options import Options
from marginserve.training.metrics import lead
from marginserve.training.search.cluster import parallel_jobs
from marginserve.training.search.race import Race, Rules
from marginserve.training.search.space import Space
from marginserve.training.splits import sample

NO_HELP = "free text that did not clearly help"

TRIAL_ROWS = 4000
TRIAL_CHARACTERS = 2000  # Of each text.
CLEARLY = 2.0  # Standard errors.
LEAST_GAIN = 0.02  # As a share of the log loss.


def helpful_texts(dataset: Dataset, raw: Batch, train_rows: Ints, names: list[str], options: Options) -> list[str]:
    """Of the columns of `raw` with these names. They are judged on a sample of the training rows.

    Each must first help a linear model. Together they must then beat a kernel model without text.
    """
    assert isinstance(raw, TableBatch)
    drawn, dataset = sample(dataset, TRIAL_ROWS, options.seed, among=train_rows)
    columns = raw.cells.take(drawn).columns([raw.names.index(name) for name in names])
    texts = {
        name: [text[:TRIAL_CHARACTERS] for text in own.spellings()] for name, own in zip(names, columns, strict=True)
    }
    if dataset.groups is None:
        dataset = replace(dataset, groups=_twins(list(zip(*texts.values(), strict=True))))
    with parallel_jobs(None) as parallel:
        rules = Rules("log_loss", parallel, None, is_bounded=True, keeps_models=False)

        def best(added: list[str], kernels: tuple[str, ...] = ("linear",)) -> Floats:
            """The credits of the best such model, or none if there is none."""
            rows = _with_texts(dataset, {name: texts[name] for name in added}) if added else dataset
            race = Race(rows, rules, options.seed, TRIAL_ROWS // 2, TRIAL_ROWS // 10)
            race.run(each for each in Space(rows, options, {}, is_open=True).first() if each.kernel in kernels)
            return race.standing(race.finished[0]).credits if race.finished else np.empty(0)

        plain = best([])
        found = {name: credits for name in texts if _is_clearly_better(credits := best([name]), plain)}
        if not found:
            return []
        together = best(list(found)) if len(found) > 1 else next(iter(found.values()))
        curved = best([], ("rbf",))
        return list(found) if not curved.size or _is_clearly_better(together, curved) else []


def _is_clearly_better(credits: Floats, others: Floats) -> bool:
    if not (credits.size and others.size):
        return False
    gain, error = lead(credits, others)
    return gain > max(CLEARLY * error, LEAST_GAIN * abs(float(others.mean())))


def _twins(rows: list[tuple[str, ...]]) -> Ints:
    """Rows with the same texts are one group, or a name that recurs would seem to help as an id would."""
    firsts: dict[tuple[str, ...], int] = {}
    twins = np.array([firsts.setdefault(row, at) for at, row in enumerate(rows)])
    is_common = np.bincount(twins)[twins] > len(rows) / 20  # Such as the empty text, which would fill a fold alone.
    return np.where(is_common, np.arange(len(rows)), twins)


def _with_texts(dataset: Dataset, texts: Mapping[str, list[str]]) -> Dataset:
    features = dataset.features
    kind = Texts(tuple(texts), (), features.kinds[0].gap_words)
    part, _ = kind.read(ColumnCells([ArrayColumn.of_list(own) for own in texts.values()]))
    wider = Features((*features.kinds, kind), (*features.names, *texts))
    return replace(dataset, features=wider, rows=Encoded([*dataset.rows.parts, part]))
