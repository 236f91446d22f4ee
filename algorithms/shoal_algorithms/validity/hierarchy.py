"""Reading a SciPy linkage matrix in time linear in its leaves."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints


class Layout(NamedTuple):
    """A dendrogram's leaves from left to right."""

    place: Ints
    """Where each leaf stands."""
    joins: Ints
    """For each pair of neighbouring places, the row of the linkage that joins them."""


def lay_out(linkage: Floats) -> Layout:
    n = len(linkage) + 1
    children = linkage[:, :2].astype(np.int64)
    sizes = np.concatenate([np.ones(n), linkage[:, 3]]).astype(np.int64)
    start = [0] * (2 * n - 1)
    downward = children[::-1]
    for node, left, right, width in zip(
        range(2 * n - 2, n - 1, -1),
        downward[:, 0].tolist(),
        downward[:, 1].tolist(),
        sizes[downward[:, 0]].tolist(),
        strict=True,
    ):
        start[left] = start[node]
        start[right] = start[node] + width
    starts = np.array(start)
    joins = np.empty(n - 1, np.int64)
    joins[starts[children[:, 1]] - 1] = np.arange(n - 1)
    return Layout(starts[:n], joins)


def cophenetic_correlation(
    linkage: Floats, layout: Layout, leaves: Ints, distances: Floats
) -> float | None:
    """How well merge heights follow the square `distances` between some distinct `leaves`.

    Sokal and Rohlf (1962). None where either is constant.
    """
    if len(leaves) < 3:
        return None
    order = np.argsort(layout.place[leaves])
    places = layout.place[leaves][order]
    # Two leaves meet at the latest merge among the joins between their places.
    between = np.maximum.reduceat(layout.joins[: places[-1]], places[:-1])
    meetings = [np.maximum.accumulate(between[i:]) for i in range(len(between))]
    heights = linkage[:, 2][np.concatenate(meetings)]
    apart = np.concatenate([distances[order[i], order[i + 1 :]] for i in range(len(between))])
    if np.ptp(heights) == 0 or np.ptp(apart) == 0:
        return None
    return float(np.corrcoef(heights, apart)[0, 1])
