"""How much each feature should count in a kernel's distances.

A kernel treats all columns alike, so features that say nothing drown those that do. A linear SVM on ramps gives
each feature a curve, and the feature is stretched by the square root of how far that curve moves the score.
"""

from typing import Any

import numpy as np

from marginserve.core.attribution import column_owners
from marginserve.core.matrix import Floats, dense, sparse
from marginserve.core.scorers import LinearScorer
from marginserve.data.dataset import Dataset
from marginserve.options import Options
from marginserve.training.fitting.svm import SvmFitter
from marginserve.training.fitting.task import Task
from marginserve.training.fitting.threads import Threads
from marginserve.training.shapes import can_ramp
from marginserve.training.splits import sample

SAMPLE_ROWS = 5000
TOTAL_COST = 25.0  # C times the rows. So strong a penalty shares the credit between features that say the same.


def feature_relevance(dataset: Dataset) -> Floats:
    """For each feature, from 0 to 1."""
    dataset = sample(dataset, SAMPLE_ROWS, 0).dataset
    options = Options(loss="squared", multiclass="rest", scale="ramps" if can_ramp(dataset) else None)
    features = dataset.features.learn(dataset.rows, options)
    vectors, owners = features.vectorise(dataset.rows), column_owners(features)
    task = Task(vectors, dataset.labels, dataset.classes, np.ones(len(dataset.classes)), dataset.fit_weights)
    with Threads(inline=True) as threads:
        scorer = SvmFitter(task, options, threads).fit(TOTAL_COST / len(dataset)).scorer
    assert isinstance(scorer, LinearScorer)
    some, variances = vectors[:: len(dataset) // 1000 + 1], np.zeros(features.count)
    for weights in dense(scorer.weights).T:
        terms: Any = some @ sparse((weights, owners, np.arange(len(owners) + 1)), (len(owners), features.count))
        variances += np.asarray((terms * terms).mean(axis=0) - terms.mean(axis=0) ** 2)
    return np.maximum(variances / variances.max(), 0) ** 0.25 if variances.max() > 0 else np.ones(features.count)
