"""The bins in which training rows and live rows are counted, to measure drift."""

import numpy as np

from marginserve.core.matrix import Floats, Ints

BINS = 11  # Up to ten for values.
ODD_BIN = BINS - 1  # For gaps, and for what training never saw.
EDGES = BINS - 2  # A number's bin is the count of the edges under it.


def decile_edges(values: Floats) -> Floats:
    """Fewer for few values, so that each bin has about twenty. Unused edges are infinite."""
    if not values.size:
        return np.full(EDGES, np.inf)
    ordered, bins = np.sort(values), int(np.clip(len(values) // 20, 2, BINS - 1))
    cuts = np.unique(ordered[np.arange(1, bins) * len(ordered) // bins])
    if cuts[-1] == ordered[-1]:  # No value lies above the last cut, so give the largest its own bin.
        below = ordered[ordered < cuts[-1]]
        under_largest = below[-1] if below.size else cuts[-1] - 1e-6 * (abs(cuts[-1]) or 1)
        cuts = np.unique(np.append(cuts, under_largest))[-EDGES:]
    edges = np.full(EDGES, np.inf)
    # A little above the value, so that one that comes back a rounding error larger keeps its bin.
    edges[: len(cuts)] = cuts + 1e-9 * (ordered[-1] - ordered[0])
    return edges


def value_bins(values: Floats, edges: Floats) -> Ints:
    """`values` has a column, and `edges` a row, for each feature. NaN is a gap."""
    return np.where(np.isnan(values), ODD_BIN, (values[:, :, None] > edges).sum(axis=2))
