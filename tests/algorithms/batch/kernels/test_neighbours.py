import numpy as np
import pytest
from scipy.spatial.distance import cdist

from shoal_algorithms.batch.kernels.cores import unwatched
from shoal_algorithms.batch.kernels.kd_tree import build
from shoal_algorithms.batch.kernels.neighbours import Index, Queries, nearest_centres


def assert_nearest(x, centres):
    squared = cdist(x, centres, "sqeuclidean")
    nearest, gaps = nearest_centres(x, centres)
    np.testing.assert_allclose(gaps, squared.min(axis=1), rtol=1e-13)
    np.testing.assert_allclose(gaps, squared[np.arange(len(x)), nearest], rtol=1e-13)


def test_nearest_centres_are_exact(inputs):
    for x in inputs:
        assert_nearest(x, x[::3].copy())


@pytest.mark.parametrize("d", [8, 300])
def test_gaps_that_single_precision_cannot_see(d):
    rng = np.random.default_rng(d)
    directions = rng.normal(size=(400, d))
    shell = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    assert_nearest(1e-10 * rng.normal(size=(40, d)), shell * (1 + 1e-9 * rng.random((400, 1))))


@pytest.mark.parametrize("scale", [1e-30, 1e3, 1e30])
def test_rows_and_centres_of_very_different_sizes(blobs, scale):
    x, centres = blobs(100, 12), blobs(200, 12, seed=1)
    assert_nearest(x * scale, centres)
    centres[::2] *= scale
    assert_nearest(np.vstack((x, x * scale)), centres)


@pytest.mark.parametrize("d", [2, 20])
def test_weights_of_very_different_sizes(blobs, d):
    x, slots = blobs(500, d), np.arange(500)
    weights = np.random.default_rng(0).lognormal(0, 12, 500)
    tree, order = build(x, slots)
    index = Index.of(tree, slots, weights)
    queries = Queries(tree.points, index.tags, np.empty(500, np.int64), np.empty(500))
    index.search(queries, slots, unwatched)
    costs = cdist(x[order], x[order], "sqeuclidean") / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(costs, np.inf)
    np.testing.assert_allclose(queries.cost, costs.min(axis=1), rtol=1e-13)
