import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from shoal_algorithms.errors import Refused
from shoal_algorithms.projections import METHODS, project
from shoal_algorithms.projections.cloud import Cloud
from shoal_algorithms.projections.linear import principal_components


def groups(n=120, d=5, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % 3
    return 8 * rng.normal(size=(3, d))[truth] + rng.normal(size=(n, d)), truth


@pytest.mark.parametrize("method", METHODS)
def test_groups_stay_apart_despite_units_gaps_and_a_spike(method):
    x, truth = groups()
    x = x * [1e-6, 1, 1, 1e3, 1e6] + [0, 1e9, 0, 0, 0]
    x[::7, 2], x[5, 1] = np.nan, 1e25
    points = project(x, method).points
    assert (
        KNeighborsClassifier(3).fit(points[::2], truth[::2]).score(points[1::2], truth[1::2]) > 0.95
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "x", [[[1, 2, 3]], [[1, 2], [3, 5]], [[4, 4]] * 9, [[1], [2], [9]], [[np.nan, np.nan]] * 4]
)
def test_the_smallest_inputs_get_a_place(method, x):
    points = project(x, method).points
    assert points.shape == (len(x), 2)
    assert np.isfinite(points).all()


@pytest.mark.parametrize("shape", [(200, 6), (20, 50)])
def test_pca_is_scikit_learns_and_its_axes_take_raw_units(shape):
    x, _ = groups(*shape)
    scale = np.linspace(1, 3, shape[1])
    found, peer = project(x, scale=scale), PCA(2).fit(x / scale)
    assert np.allclose(np.abs(found.points), np.abs(peer.transform(x / scale)))
    assert found.explained == pytest.approx(peer.explained_variance_ratio_.sum())
    assert np.allclose((x - found.axes.origin) @ found.axes.weights.T, found.points)


def test_ica_unmixes_two_sources():
    sources = np.random.default_rng(0).uniform(size=(1000, 2))
    points = project(sources @ [[1, 2, 0.5], [1, -0.5, 2]], "ica").points
    assert np.abs(np.corrcoef(sources.T, points.T)[:2, 2:]).max(axis=1).min() > 0.99


def test_nonlinear_components_keep_more_of_a_curved_sheet():
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, 150))
    x = np.column_stack([u, v, 2 * u**2])
    assert project(x, "nlca").explained > project(x).explained + 0.15


def test_stress_mds_keeps_distances_better_than_classical():
    x, ones = np.random.default_rng(0).normal(size=(80, 4)), np.ones(4)
    found = project(x, "mds", scale=ones)
    error = np.linalg.norm(pdist(found.points) - pdist(x)) / np.linalg.norm(pdist(x))
    assert found.stress == pytest.approx(error)
    assert found.stress < 0.9 * project(x, "classical_mds", scale=ones).stress


def test_given_axes_are_kept_where_the_best_would_swap():
    x, ones = np.random.default_rng(0).normal(size=(300, 3)), np.ones(3)
    first = project(x * [5, 4, 0.1], scale=ones)
    later = principal_components(Cloud(x * [4, 5, 0.1], ones), first.axes)
    assert not later.turning
    assert np.allclose(later.axes.weights, first.axes.weights)


def test_poor_axes_turn_in_small_steps_until_they_are_good():
    x, ones = np.random.default_rng(0).normal(size=(300, 3)), np.ones(3)
    found, cloud = project(x * [5, 4, 0.1], scale=ones), Cloud(x * [5, 0.1, 9], ones)
    for _ in range(20):
        before, found = found, principal_components(cloud, found.axes)
        assert np.abs(found.axes.weights - before.axes.weights).max() < 0.2
    assert not found.turning
    assert found.explained > 0.94


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[1, 2]], {"method": "tsne"}, "must be one of"),
        (np.empty((0, 2)), {}, "at least one"),
        ([[1, np.inf]], {}, "1e30"),
        ([[1, 2]], {"scale": [1, 0]}, "positive"),
        (np.random.default_rng(0).normal(size=(5001, 2)), {"method": "mds"}, "at most 5,000"),
    ],
)
def test_refusals_name_the_cause(x, options, message):
    with pytest.raises(Refused, match=message):
        project(x, **options)
