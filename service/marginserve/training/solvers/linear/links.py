"""Store a column as its difference from the next one, where that is mostly zero.

The ramps of one number read 1, 1, 1, 0.4, 0, 0, and their differences 0, 0, 0.6, 0.4, 0, 0: two values,
however many ramps there are. `links[j]` is 1 where column j is stored so, and else 0.

If the stored row is D·x, the solvers work with the v for which w = Dᵀ·v. Scores are then v·(D·x), and
‖w‖² is v·R·v with the tridiagonal R = D·Dᵀ. With no links, v is w and R is the identity.
"""

import numpy as np

from marginserve.core.matrix import Floats
from marginserve.training.solvers.jit import inner


def find_links(sample: Floats, origin: Floats) -> Floats:
    """Links for the rows of `sample`, if they leave clearly fewer values than moving to `origin` would."""
    links = np.zeros(sample.shape[1])
    apart, filled = (sample[:, :-1] != sample[:, 1:]).sum(axis=0), (sample != 0).sum(axis=0)
    # Neighbours that are merely often equal, as pixels are, gain too little to give up coordinate descent for.
    links[:-1] = (apart < filled[:-1]) & (sample[:, :-1] >= sample[:, 1:]).all(axis=0)
    left = np.where(links[:-1], apart, filled[:-1]).sum() + filled[-1]
    otherwise = min(np.count_nonzero(sample != origin), filled.sum(), 0.4 * sample.size)
    return links if left < 0.75 * otherwise else 0 * links


@inner
def make_plain(links: Floats, plane: Floats) -> None:
    """Turn v into w."""
    for at in range(len(links) - 1, 0, -1):
        plane[at] -= links[at - 1] * plane[at - 1]


@inner
def plain_norm_squared(links: Floats, stored: Floats) -> float:
    """‖x‖², given D·x."""
    total = value = 0.0
    for at in range(len(links) - 1, -1, -1):
        value = stored[at] + value if links[at] else stored[at]
        total += value * value
    return total


@inner
def penalise(links: Floats, vector: Floats, out: Floats) -> float:
    """out = R·vector. Returns vector·R·vector."""
    width = len(links)
    out[0] = (1 + links[0]) * vector[0]
    for at in range(1, width):
        out[at] = (1 + links[at]) * vector[at] - links[at - 1] * vector[at - 1]
    for at in range(width - 1):
        out[at] -= links[at] * vector[at + 1]
    total = 0.0
    for at in range(width):
        total += out[at] * vector[at]
    return total


@inner
def unpenalise(links: Floats, vector: Floats, out: Floats) -> float:
    """out = R⁻¹·vector. Returns vector·R⁻¹·vector."""
    width = len(links)
    total = linked = running = 0.0
    for at in range(width):
        out[at] = vector[at]
        linked += links[at]
    if linked:  # These sums run one after another, which is slow on wide rows.
        for at in range(width - 1, -1, -1):
            out[at] = running = out[at] + links[at] * running
        for at in range(1, width):
            out[at] += links[at - 1] * out[at - 1]
    for at in range(width):
        total += out[at] * vector[at]
    return total
