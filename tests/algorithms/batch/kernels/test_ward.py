import numpy as np
import pytest
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial.distance import cdist

from shoal_algorithms.batch.kernels.cuts import cut_linkage
from shoal_algorithms.batch.kernels.ward import ward_linkage
from shoal_algorithms.errors import Refused


def assert_same_tree(ours, theirs):
    np.testing.assert_array_equal(ours[:, [0, 1, 3]], theirs[:, [0, 1, 3]])
    np.testing.assert_allclose(ours[:, 2], theirs[:, 2], rtol=1e-8)


def test_the_tree_is_scipys(untied_inputs):
    for x in untied_inputs:
        assert_same_tree(ward_linkage(x), linkage(x, "ward"))


@pytest.mark.parametrize("d", [3, 24])
def test_a_large_tree_is_scipys(blobs, d):
    x = blobs(2500, d)
    assert_same_tree(ward_linkage(x), linkage(x, "ward"))


def test_every_merge_is_a_cheapest_one_even_among_ties(inputs):
    for x in inputs[:6]:
        tree = ward_linkage(x)
        assert is_valid_linkage(tree)
        clusters = {row: [row] for row in range(len(x))}
        for made, (a, b, height, size) in enumerate(tree, len(x)):
            ids = list(clusters)
            centres = np.array([(x[rows] - x[0]).mean(axis=0) for rows in clusters.values()])
            lightness = np.array([1 / len(rows) for rows in clusters.values()])
            heights = cdist(centres, centres) * np.sqrt(2 / (lightness + lightness[:, None]))
            np.fill_diagonal(heights, np.inf)
            near = pytest.approx(height, rel=1e-8, abs=1e-13 * np.ptp(x))
            assert heights[ids.index(a), ids.index(b)] == near
            assert heights.min() == near
            clusters[made] = clusters.pop(a) + clusters.pop(b)
            assert len(clusters[made]) == size


def test_a_weight_counts_as_that_many_rows(blobs):
    x = blobs(200, 3)
    weights = np.random.default_rng(0).integers(1, 6, 200)
    ours, theirs = ward_linkage(x, weights), linkage(x.repeat(weights, axis=0), "ward")
    np.testing.assert_allclose(ours[:, 2], theirs[-199:, 2])
    np.testing.assert_array_equal(cut_linkage(ours, 9).repeat(weights), cut_linkage(theirs, 9))
    assert ours[-1, 3] == 200


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_scales_whose_squares_no_float_holds(blobs, scale):
    x = blobs(100, 3)
    assert_same_tree(ward_linkage(x * scale), ward_linkage(x) * [1, 1, scale, 1])


def test_textbook_bridge(textbook):
    bridge = textbook["bridge"]
    x = np.array(bridge["samples"])
    tree = ward_linkage(x)
    for k, labels in bridge["labels"]["ward"].items():
        assert "".join(map(str, cut_linkage(tree, int(k)))) == labels
    assert (tree[:-1, 2] ** 2).sum() / 2 == pytest.approx(bridge["ward_two_clusters_sse"], abs=5e-4)


def test_equal_rows_are_never_parted():
    tree = ward_linkage(np.array([[0.0], [0], [1], [1], [2]]))
    assert cut_linkage(tree, 4).tolist() == [0, 0, 1, 1, 2]


def test_one_row_has_no_merges():
    tree = ward_linkage(np.ones((1, 3)))
    assert tree.shape == (0, 4)
    assert cut_linkage(tree, 1).tolist() == [0]


@pytest.mark.parametrize("weights", [[1, 0, 1], [1, 1], [1, np.nan, 1], [1, np.inf, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(Refused, match="one positive number per row"):
        ward_linkage(np.eye(3), np.array(weights))
