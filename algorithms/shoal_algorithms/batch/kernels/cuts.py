"""Clusters from a linkage matrix or a spanning tree.

Labels count from 0 in order of appearance. Equal rows are never parted, so there may be fewer
clusters than asked for. A piece of a spanning tree that weighs less than `min_size` joins the piece
nearest along the tree or, with `noise`, is labelled -1. Rows weigh 1 unless `weights` says.
"""

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.batch.kernels.linkage import linkage_of, root_of
from shoal_algorithms.batch.kernels.spanning_tree import Tree
from shoal_algorithms.compiling import kernel


def single_linkage(tree: Tree) -> Floats:
    """SciPy's linkage matrix, in which merge i is edge i."""
    return linkage_of(tree.ends, tree.lengths)


def condensed_linkage(tree: Tree, min_size: int, weights: Floats | None = None) -> Floats:
    """Single linkage in which a piece under `min_size` joins its neighbour at height 0."""
    heights = np.where(_parts_clusters(tree, min_size, weights), tree.lengths, 0)
    rising = np.argsort(heights > 0, kind="stable")
    return linkage_of(tree.ends[rising], heights[rising])


def _parts_clusters(tree: Tree, min_size: int, weights: Floats | None) -> Bools:
    """Which edges join two different pieces of at least `min_size` each."""
    n = len(tree.lengths) + 1
    lighter = _join_pieces(tree.ends, np.arange(n), _sizes(n, weights), np.inf)
    return (lighter >= min_size) & (tree.lengths > 0)


def cut_linkage(linkage: Floats, k: int) -> Ints:
    """Undo the last k - 1 merges."""
    n = len(linkage) + 1
    kept = max(n - max(k, 1), int(np.count_nonzero(linkage[:, 2] == 0)))
    parent = np.arange(2 * n - 1)
    parent[linkage[:kept, :2].astype(np.int64)] = np.arange(n, n + kept)[:, None]
    return _labels(parent, n, np.ones(len(parent), np.bool_))


def cut_by_count(
    tree: Tree, k: int, min_size: int = 1, weights: Floats | None = None, *, noise: bool = False
) -> Ints:
    """Cut the k - 1 longest edges that part two pieces of at least `min_size`."""
    n = len(tree.lengths) + 1
    chosen = np.flatnonzero(_parts_clusters(tree, min_size, weights))[::-1][: max(k - 1, 0)]
    return cut_edges(
        tree, np.arange(n - 1) >= chosen.min(initial=n), min_size, weights, noise=noise
    )


def cut_by_length(
    tree: Tree,
    length: float,
    min_size: int = 1,
    weights: Floats | None = None,
    *,
    noise: bool = False,
) -> Ints:
    """Cut every longer edge, which leaves the components of the threshold graph."""
    return cut_edges(tree, tree.lengths > length, min_size, weights, noise=noise)


def cut_inconsistent(
    tree: Tree,
    factor: float = 2.0,
    depth: int = 2,
    min_size: int = 1,
    weights: Floats | None = None,
    *,
    noise: bool = False,
) -> Ints:
    """Cut each edge over `factor` times the mean of those within `depth` steps (Zahn, 1971).

    Edges between equal rows are left out of the mean.
    """
    total = _sum_nearby(tree.ends, tree.lengths, depth)
    count = _sum_nearby(tree.ends, np.sign(tree.lengths), depth)
    cut = (tree.lengths > 0) & (count > 0) & (tree.lengths * count > factor * total)
    return cut_edges(tree, cut, min_size, weights, noise=noise)


def _sum_nearby(ends: Ints, values: Floats, depth: int) -> Floats:
    """For each edge, the sum of `values` over the other edges within `depth` steps."""
    beyond: Floats = np.zeros(ends.shape)  # past each end of each edge
    for _ in range(depth):
        through = values[:, None] + beyond[:, ::-1]
        beyond = np.bincount(ends.ravel(), through.ravel())[ends] - through
    return beyond[:, 0] + beyond[:, 1]


def _sizes(n: int, weights: Floats | None) -> Floats:
    return np.ones(n) if weights is None else np.array(weights, np.float64)


def cut_edges(
    tree: Tree, cut: Bools, min_size: int = 1, weights: Floats | None = None, *, noise: bool = False
) -> Ints:
    """Cut the edges marked in `cut`."""
    n = len(cut) + 1
    parent, sizes = np.arange(n), _sizes(n, weights)
    _join_pieces(tree.ends[~cut], parent, sizes, np.inf)
    if noise:
        return _labels(parent, n, sizes >= min_size)
    _join_pieces(tree.ends[cut], parent, sizes, float(min_size))
    return _labels(parent, n, sizes > 0)


@kernel(allocates=True)
def _join_pieces(ends: Ints, parent: Ints, sizes: Floats, under: float) -> Floats:
    """Join along each edge in turn if its lighter side weighs `under` this; give those weights."""
    lighter = np.empty(len(ends))
    for edge in range(len(ends)):
        a, b = root_of(parent, ends[edge, 0]), root_of(parent, ends[edge, 1])
        if sizes[a] < sizes[b]:
            a, b = b, a
        lighter[edge] = sizes[b]
        if sizes[b] < under:
            parent[b] = a
            sizes[a] += sizes[b]
    return lighter


@kernel(allocates=True)
def _labels(parent: Ints, n: int, is_cluster: Bools) -> Ints:
    labels, label_of = np.empty(n, np.int64), np.empty(len(parent), np.int64)
    label_of[:] = -1
    count = 0
    for row in range(n):
        root = root_of(parent, row)
        if label_of[root] < 0 and is_cluster[root]:
            label_of[root] = count
            count += 1
        labels[row] = label_of[root]
    return labels
