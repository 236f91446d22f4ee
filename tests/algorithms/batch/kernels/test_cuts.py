import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import cdist

from shoal_algorithms.batch.kernels.cuts import (
    cut_by_count,
    cut_by_length,
    cut_inconsistent,
    cut_linkage,
)
from shoal_algorithms.batch.kernels.spanning_tree import spanning_tree


def tree_on_a_line(*values):
    return spanning_tree(np.array(values, float)[:, None])


@pytest.mark.parametrize("k", [1, 2, 7, 60])
def test_a_linkage_is_cut_as_scipy_cuts_it(blobs, k):
    tree = linkage(blobs(60, 3), "average")
    np.testing.assert_array_equal(cut_linkage(tree, k), cut_tree(tree, k)[:, 0])


def test_textbook_single_linkage(textbook):
    bridge = textbook["bridge"]
    tree = spanning_tree(np.array(bridge["samples"]))
    for k, labels in bridge["labels"]["single"].items():
        assert "".join(map(str, cut_by_count(tree, int(k)))) == labels


def test_textbook_threshold_graph(textbook):
    groups = textbook["three_groups"]
    tree = spanning_tree(np.array(groups["samples"]))
    for length, count in groups["threshold_graph_cluster_count"].items():
        assert cut_by_length(tree, float(length)).max() + 1 == count


def test_a_cut_by_length_gives_the_threshold_graphs_components(inputs):
    for x in inputs:
        tree = spanning_tree(x)
        length = np.median(tree.lengths) * 1.000001
        components = connected_components(cdist(x, x) <= length)[1]
        np.testing.assert_array_equal(cut_by_length(tree, length), components)


def test_equal_rows_are_never_parted():
    assert cut_by_count(tree_on_a_line(0, 0, 5), 2).tolist() == [0, 0, 1]
    assert cut_by_count(tree_on_a_line(0, 0, 1, 1, 2), 4).tolist() == [0, 0, 1, 1, 2]


def test_outliers_do_not_use_up_k():
    tree = tree_on_a_line(-100, 0, 1, 2, 10, 11, 12, 300)
    assert cut_by_count(tree, 2).tolist() == [0, 0, 0, 0, 0, 0, 0, 1]
    assert cut_by_count(tree, 2, 3).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    assert cut_by_count(tree, 2, 3, noise=True).tolist() == [-1, 0, 0, 0, 1, 1, 1, -1]
    assert cut_by_length(tree, 5, 3).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    assert cut_by_length(tree, 0.5, 3, noise=True).tolist() == [-1] * 8


def test_a_heavy_point_is_no_outlier():
    weights = np.array([1.0, 1, 1, 1, 50])
    assert cut_by_count(tree_on_a_line(0, 1, 5, 6, 99), 2, 2, weights).tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("min_size", [2, 10, 40])
def test_no_cluster_is_under_the_minimum_size(blobs, min_size):
    tree = spanning_tree(blobs(400, 4))
    assert cut_by_count(tree, 4, min_size).max() == 3
    for labels in (
        cut_by_count(tree, 30, min_size),
        cut_by_length(tree, 0.8, min_size),
        cut_inconsistent(tree, 1.2, 2, min_size),
    ):
        assert np.bincount(labels).min() >= min_size


@pytest.mark.parametrize("copies", [1, 4])
def test_inconsistent_edges_part_a_dense_group_from_a_sparse_one(copies):
    values = np.repeat([0, 0.1, 0.2, 0.3, 1.3, 1.4, 1.5, 20, 23, 26, 29], copies)
    labels = cut_inconsistent(tree_on_a_line(*values), 3, 1)
    assert labels[::copies].tolist() == [0] * 4 + [1] * 3 + [2] * 4


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_inconsistent_edges_follow_the_definition(blobs, depth):
    tree = spanning_tree(blobs(120, 2))
    a, b = tree.ends.T
    joined = np.zeros((120, 120))
    joined[a, b] = 1
    hops = shortest_path(joined, directed=False)
    for edge, length in enumerate(tree.lengths):
        near = hops[tree.ends[edge]].min(axis=0)[tree.ends].min(axis=1) < depth
        near[edge] = False
        joined[a[edge], b[edge]] = length <= 1.5 * tree.lengths[near].mean()
    components = connected_components(joined, directed=False)[1]
    np.testing.assert_array_equal(cut_inconsistent(tree, 1.5, depth), components)


def test_one_and_two_rows():
    for tree, labels in (tree_on_a_line(1), [0]), (tree_on_a_line(1, 2), [0, 0]):
        assert cut_by_count(tree, 1).tolist() == labels
        assert cut_by_length(tree, 5).tolist() == labels
        assert cut_inconsistent(tree).tolist() == labels
