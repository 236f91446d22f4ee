import numpy as np
from sklearn.metrics import adjusted_rand_score

from shoal_algorithms.batch.kernels.cuts import cut_by_count, cut_linkage
from shoal_algorithms.batch.kernels.spanning_tree import spanning_tree
from shoal_algorithms.batch.kernels.summary import summarise
from shoal_algorithms.batch.kernels.ward import ward_linkage


def test_points_are_the_means_of_their_members(inputs):
    for x in inputs:
        for size in 1, 20:
            points, weights, members = summarise(x, size)
            assert len(points) == min(size, len(np.unique(x + 0.0, axis=0)))
            np.testing.assert_array_equal(weights, np.bincount(members))
            means = [x[members == point].mean(axis=0) for point in range(len(points))]
            np.testing.assert_allclose(points, means, atol=1e-12 * abs(x).max())


def test_a_few_far_rows_keep_to_themselves(blobs):
    x = blobs(30_000, 6)
    x[:3] += 500
    members = summarise(x, 200).members
    assert not np.isin(members[3:], members[:3]).any()


def test_ward_on_a_summary_agrees_with_ward_on_the_rows(blobs):
    x = blobs(10_000, 8)
    points, weights, members = summarise(x, 300)
    labels = cut_linkage(ward_linkage(points, weights), 5)[members]
    assert adjusted_rand_score(labels, cut_linkage(ward_linkage(x), 5)) > 0.99


def test_rings_survive_a_summary():
    rng = np.random.default_rng(0)
    ring, angle = rng.integers(2, size=20_000), rng.uniform(0, 2 * np.pi, 20_000)
    radius = 1 + ring + rng.normal(0, 0.05, 20_000)
    x = radius[:, None] * np.column_stack((np.cos(angle), np.sin(angle)))
    points, weights, members = summarise(x, 500)
    labels = cut_by_count(spanning_tree(points), 2, 100, weights)[members]
    assert adjusted_rand_score(labels, ring) == 1
