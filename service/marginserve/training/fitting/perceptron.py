"""Fit perceptrons, for pairs of classes or for each class against the rest."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from marginserve.core.matrix import Floats, Ints, Matrix, all_finite, sparse, stored_values
from marginserve.core.scorers import LinearScorer
from marginserve.core.support import NO_SUPPORTS, Evidence
from marginserve.errors import FitError
from marginserve.options import Options
from marginserve.training.fitting.learning_curve import LearningCurve
from marginserve.training.fitting.task import Fit, Task
from marginserve.training.fitting.threads import Threads
from marginserve.training.solvers.compacting import without_empty_columns
from marginserve.training.solvers.perceptron import Lesson, Perceptrons, find_filled
from marginserve.training.solvers.perceptron_pairs import PairPerceptrons
from marginserve.training.solvers.perceptron_rest import RestPerceptrons
from marginserve.training.solvers.rows import as_matrix, as_rows, stores_only_ones

# Compiled code comes back to report progress, and to hear Ctrl-C, after about this many multiplications.
WORK_BETWEEN_REPORTS = 200_000_000


def fit_perceptron(task: Task, options: Options, threads: Threads, curve: LearningCurve | None) -> Fit:
    width, class_count = task.vectors.shape[1], len(task.classes)
    multiclass = options.multiclass if class_count > 2 else "pairs"
    task, columns = _narrowed(task.without_weightless_rows()[0])
    kind = RestPerceptrons if multiclass == "rest" else PairPerceptrons
    perceptrons = kind(_lesson(task, options), np.random.default_rng(_seed_sequence(options.seed)), threads.count)
    if curve:
        curve.start(task, columns, multiclass)
    # After each of the curve's products, BLAS's idle threads would spin on the cores that training needs.
    one_blas_thread = _blas().limit(limits=1) if curve and class_count > 2 else nullcontext()
    with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):  # Overflow is looked for below.
        _run_epochs(perceptrons, task, options.epochs, threads, curve)
        norms, margins = perceptrons.norms_and_margins()
    if not all_finite(norms):
        raise FitError("The perceptron's weights overflowed. Use --scale standard or a smaller --learning-rate.")
    weights, bias = perceptrons.planes()
    scorer = LinearScorer(_with_all_columns(weights, columns, width))
    fit = Fit(scorer, bias, norms, margins, NO_SUPPORTS, _evidence(perceptrons), multiclass)
    if curve:
        curve.finish(fit)
    return fit


@lru_cache(maxsize=16)  # Mixing a seed takes as long as the epochs of a small fit.
def _seed_sequence(seed: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed)


@cache  # Finding the libraries takes longer than a small fit.
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _run_epochs(
    perceptrons: Perceptrons, task: Task, limit: int, threads: Threads, curve: LearningCurve | None
) -> None:
    work = (task.size + len(task.labels)) * (len(task.classes) - 1)
    at_once = min(limit, WORK_BETWEEN_REPORTS // work + 1, curve.epochs_at_once if curve else limit)
    # An epoch is one pass, so threads pay only on more data than they do for an SVM. One boundary needs none.
    run = threads.runner(work * at_once // 100 if len(task.classes) > 2 else 0)
    for done in range(0, limit, at_once):
        epochs = min(at_once, limit - done)
        run(curve.jobs(perceptrons, epochs) if curve else perceptrons.jobs(epochs))
        threads.report(partial("epoch {} of {}".format, done + epochs, limit))
        if curve:
            curve.record(perceptrons, run)
        if not np.count_nonzero(perceptrons.mistakes):
            break


def _lesson(task: Task, options: Options) -> Lesson:
    rows, weights = as_rows(task.vectors), np.empty(0) if task.row_weights is None else task.row_weights.copy()
    filled = find_filled(rows, task.labels, len(task.classes), task.vectors.shape[1])
    rates = options.learning_rate * task.class_weights
    return Lesson(rows, task.labels, rates, weights, filled, bool(options.averaged), stores_only_ones(rows))


def _narrowed(task: Task) -> tuple[Task, Ints | None]:
    """Without empty columns, and those that are left. None means all, where the tables by column are small anyway."""
    vectors = task.vectors
    if isinstance(vectors, np.ndarray) or len(task.classes) * vectors.shape[1] <= vectors.nnz:
        return task, None
    narrow, columns = without_empty_columns(vectors)
    return replace(task, vectors=as_matrix(narrow, len(columns))), columns


def _with_all_columns(weights: Matrix, columns: Ints | None, width: int) -> Matrix:
    """Weights for the full width: dense, unless that would take much more room."""
    shape = (width, weights.shape[1])
    if shape[0] * shape[1] <= 2 * stored_values(weights).size + 2**17:
        narrow = weights if isinstance(weights, np.ndarray) else weights.toarray()
        if len(narrow) == width:
            return np.ascontiguousarray(narrow)
        wide: Floats = np.zeros(shape)
        wide[columns] = narrow
        return wide
    kept = sparse(weights)
    if columns is None:
        return kept
    starts = kept.indptr.repeat(np.diff(columns, prepend=-1, append=width))
    return sparse((kept.data, kept.indices, starts), shape)


def _evidence(perceptrons: Perceptrons) -> Evidence:
    mistakes, epochs = sum(perceptrons.mistakes.tolist()), max(perceptrons.epochs.tolist())
    reason = f"epoch {epochs} made no mistake on the training rows"
    if mistakes:
        reason = (
            f"epoch {epochs}, the last allowed, still made {mistakes:,} mistake{'s' * (mistakes > 1)}. "
            "Either no line separates the classes, or it needs more --epochs"
        )
    return Evidence("perceptron", not mistakes, epochs, reason)
