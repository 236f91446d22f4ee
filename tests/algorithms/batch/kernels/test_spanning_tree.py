import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, is_valid_linkage, linkage

from shoal_algorithms.batch.kernels.cuts import single_linkage
from shoal_algorithms.batch.kernels.spanning_tree import spanning_tree


def assert_minimal(x):
    tree, theirs = spanning_tree(x), linkage(x, "single")
    a, b = tree.ends.T
    np.testing.assert_allclose(tree.lengths, np.linalg.norm(x[a] - x[b], axis=1), rtol=1e-12)
    ours = single_linkage(tree)
    assert is_valid_linkage(ours)
    np.testing.assert_allclose(ours[:, 2], theirs[:, 2], rtol=1e-12)
    np.testing.assert_allclose(cophenet(ours), cophenet(theirs), rtol=1e-12)


def test_the_tree_is_minimal(inputs):
    for x in inputs:
        assert_minimal(x)


@pytest.mark.parametrize("d", [2, 5, 24])
@pytest.mark.parametrize("decimals", [0, 9])
def test_a_large_tree_is_minimal(blobs, d, decimals):
    assert_minimal(blobs(2500, d).round(decimals))


def test_single_linkage_is_scipys(untied_inputs):
    for x in untied_inputs:
        np.testing.assert_allclose(single_linkage(spanning_tree(x)), linkage(x, "single"))


def test_textbook_heights(textbook):
    bridge = textbook["bridge"]
    lengths = spanning_tree(np.array(bridge["samples"])).lengths
    assert lengths[-4:] == pytest.approx(bridge["top_heights"]["single"], abs=5e-3)


def test_one_row_has_no_edges():
    tree = spanning_tree(np.ones((1, 3)))
    assert (tree.ends.shape, tree.lengths.shape) == ((0, 2), (0,))


def test_many_copies_of_one_row():
    tree = spanning_tree(np.ones((50_000, 2)))
    assert not tree.lengths.any()
    assert len(np.unique(tree.ends)) == 50_000
