"""Fit a perceptron for each pair of classes, an epoch at a time."""

from functools import partial

import numpy as np

from marginserve.core.matrix import MAX_DENSE_CELLS, all_finite
from marginserve.core.scorers import LinearScorer
from marginserve.core.support import Evidence, Supports
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.fitting.learning_curve import LearningCurve
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.fitting.threads import Threads
from marginserve.training.solvers.perceptron import Perceptron
from marginserve.training.solvers.rows import as_rows


def fit_perceptron(task: Task, options: Options, threads: Threads, curve: LearningCurve | None) -> Fit:
    rows, width = as_rows(task.vectors), task.vectors.shape[1]
    if width * len(task.pairs) > MAX_DENSE_CELLS:
        raise FitError(
            f"A perceptron for {len(task.classes)} classes and {width:,} columns would need over "
            f"{MAX_DENSE_CELLS:,} weights. Use --algorithm svm, whose weights stay sparse."
        )
    random = np.random.default_rng(options.seed)
    members = [Perceptron(rows, width, *task.pair_rows(*pair), options.averaged, random) for pair in task.pairs]
    rates = (options.learning_rate * task.class_weights).tolist()

    def run_share(first: int) -> None:
        for at in range(first, len(members), threads.count):
            positive, negative = task.pairs[at]
            members[at].run_epoch(rates[negative], rates[positive])

    # An epoch is one pass, so threads pay only on more data than they do for an SVM.
    run = threads.runner(task.size * (len(task.classes) - 1) // 100)
    shares = [partial(run_share, first) for first in range(min(threads.count, len(members)))]
    for epoch in range(1, options.epochs + 1):
        run(shares)
        threads.report(partial("epoch {} of {}".format, epoch, options.epochs))
        if curve:
            curve.record(task, _assemble(task, members, epoch))
        if not any(member.mistakes for member in members):
            break
    return _assemble(task, members, epoch)


def _assemble(task: Task, members: list[Perceptron], epochs: int) -> Fit:
    planes = np.array([member.plane for member in members])
    with np.errstate(over="ignore"):
        norms = np.sqrt(np.vecdot(planes[:, :-1], planes[:, :-1]))
    if not all_finite(norms):
        raise FitError("The perceptron's weights overflowed. Use --scale standard or a smaller --learning-rate.")
    mistakes = sum(member.mistakes or 0 for member in members)
    reason = f"epoch {epochs} made no mistake on the training rows"
    if mistakes:
        reason = (
            f"epoch {epochs}, the last allowed, still made {mistakes:,} mistake{'s' * (mistakes > 1)}. "
            "Either no line separates the classes, or it needs more --epochs"
        )
    return Fit(
        scorer=LinearScorer(np.ascontiguousarray(planes[:, :-1].T)),
        bias=planes[:, -1].copy(),
        weight_norm=norms,
        margin=np.array([member.margin() for member in members]),
        support=Supports.of(()),
        evidence=Evidence("perceptron", not mistakes, epochs, reason),
    )
