"""The floors that `--require` states."""

from marginserve.option_types import Floors
from marginserve.release.gate.candidate import Candidate
from marginserve.release.gate.incumbent import Incumbent
from marginserve.release.gate.scorecard import Scorecard, figure, named, shown
from marginserve.training.metrics import credits

ROUNDING = 1e-9


def missed_floors(new: Candidate, live: Incumbent | None) -> list[str]:
    record = live.record if live else None
    return [reason for bound in new.trained.recipe.validation.require if (reason := _missed(bound, new, record))]


def _missed(bound: str, new: Candidate, record: Scorecard | None) -> str | None:
    measure, sign, limit = Floors.split(bound)
    trained, model = new.trained, new.trained.model
    if new.scorecard is None or measure not in new.scorecard.figures:
        return f"--require {bound} cannot be checked, since too few rows could be held out. Train on more rows."
    if answers := trained.test_answers:
        value, rows = figure(credits(measure, answers, len(model.classes))).value, f"{len(trained.test):,} test rows"
    else:
        value, rows = new.scorecard.figures[measure].value, f"{new.scorecard.rows:,} rows out of fold"
    if (value - limit if sign == ">=" else limit - value) >= -ROUNDING:
        return None
    before = record.figures.get(measure) if record else None
    beside = f", where the live version had {shown(measure, before.value)} on all its held-out rows" if before else ""
    can_trade = measure in ("recall", "precision") and len(model.classes) == 2
    remedy = f"--threshold {measure}=... trades for it" if can_trade else "Check the data and the model's options"
    return f"It misses --require {bound}: {named(measure, value)} on {rows}{beside}. {remedy}."
