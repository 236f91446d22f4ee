"""What holds for every refit method, and the inputs that trip other tools."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn import metrics
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_circles

from shoal_algorithms.batch.methods import METHODS, linkages, ward
from shoal_algorithms.errors import Refused
from shoal_algorithms.model import Model
from shoal_algorithms.validity.agreement import Verdict
from tests.algorithms.batch.helpers import blobs, run, same_partition

every_method = pytest.mark.parametrize("method", METHODS)


def learned(x, **settings):
    model = Model(**{"algorithm": "kmeans", "k": 3, "scaling": "none"} | settings)
    model.partial_fit(x)
    return model


@every_method
def test_plain_clusters_are_found_with_no_k(method):
    x, truth = blobs()
    found = run(x, method, k_max=5)
    clustered = found.labels >= 0
    assert clustered.mean() > 0.95
    assert same_partition(found.labels[clustered], truth[clustered])
    assert sum(cluster.size for cluster in found.report.clusters) + found.report.noise == len(x)


@every_method
def test_offset_and_scale_change_nothing_and_a_seed_repeats(method):
    x, _ = blobs(90)
    plain = run(x, method, k=3)
    assert run(x, method, k=3).report == plain.report
    for moved in (x + 1e9, x * 1e-12, x * 1e20):
        assert same_partition(run(moved, method, k=3).labels, plain.labels)


@every_method
def test_the_smallest_windows(method):
    for rows in (0, 1):
        with pytest.raises(Refused, match="at least 2 samples"):
            run(np.zeros((rows, 2)), method)
    for x, k in (([0, 1], None), ([0, 1], 1), ([0, 1], 2), ([3, 3], 2), ([7] * 30, None)):
        report = run(x, method, k=k).report
        assert report.k <= len(set(x))
        assert type(report).model_validate_json(report.model_dump_json()).rows == len(x)


@pytest.mark.parametrize("method", [name for name, each in METHODS.items() if not each.finds_k])
def test_equal_rows_are_never_parted_to_reach_k(method):
    found = run([0, 0, 1, 1, 2], method, k=4)
    assert found.labels.tolist() == [0, 0, 1, 1, 2]
    assert found.report.k == 3
    assert "Only 3 of the 4" in found.report.notes[0]


@pytest.mark.parametrize("method", ["em", "ward", "mst", "kmeans", "average", "consensus"])
@pytest.mark.parametrize("stretch", [1, 8])
def test_one_cloud_is_one_cluster(method, stretch):
    x = np.random.default_rng(stretch).normal(size=(300, 3)) * [stretch, 1, 1]
    assert run(x, method, k_max=4).report.k == 1


@pytest.mark.parametrize("method", ["mst", "dbscan", "hdbscan", "spectral"])
def test_rings_are_followed_with_no_k(method):
    x, truth = make_circles(600, noise=0.03, factor=0.4, random_state=0)
    assert metrics.adjusted_rand_score(truth, run(x, method).labels) > 0.95


@pytest.mark.parametrize("method", ["ward", "kmeans", "em"])
def test_choosing_k_shrugs_off_spikes_and_rounding(method):
    x, truth = blobs(1800)
    x[:7, 0] = 65535
    assert same_partition(run(x.round(), method, k_max=8).labels[7:], truth[7:])
    assert (
        run(np.random.default_rng(0).normal(size=(600, 2)).round(), method, k_max=8).report.k == 1
    )


def test_many_clusters_and_a_rare_one_are_found():
    assert run(blobs(1200, k=30)[0], "ward").report.k == 30
    x = np.random.default_rng(0).normal(size=(1200, 2))
    x[:6] += 40
    assert [cluster.size for cluster in run(x, "ward").report.clusters] == [6, 1194]


def test_em_counts_clusters_with_too_few_rows_to_pay_for_their_covariances():
    assert run(blobs(400, d=24, k=5)[0], "em").report.k == 5


@pytest.mark.parametrize("rows", [40, 200])
def test_a_few_rows_of_many_features_are_one_cluster(rows):
    assert run(np.random.default_rng(rows + 16).normal(size=(rows, 16)), "ward").report.k == 1


def test_em_keeps_copies_and_a_stray_apart():
    report = run([[5, 5]] * 10 + [[9, 5]], "em", k=2).report
    assert [cluster.size for cluster in report.clusters] == [10, 1]
    assert all(np.diag(each.covariance).min() > 0 for each in report.drawings.components)


def test_em_keeps_the_variance_of_large_readings():
    report = run([1e7 - 1, 1e7, 1e7 + 1], "em", k=1, covariance="diagonal").report
    assert report.drawings.components[0].covariance[0][0] == approx(0.667, abs=1e-3)


def test_mst_keeps_duplicates_together_and_outliers_from_using_up_k():
    assert run([0, 0, 5], "mst", k=2).labels.tolist() == [0, 0, 1]
    x, truth = blobs()
    labels = run([*x, [500, 0], [0, -900]], "mst", k=3).labels
    assert same_partition(labels[:-2], truth)


def test_dbscan_on_copies_of_one_point_takes_little_memory():
    tracemalloc.start()
    report = run(np.ones((50_000, 2)), "dbscan").report
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.k, report.noise) == (1, 0)
    assert peak < 100e6


def test_only_noise_is_reported():
    report = run(np.arange(20) * 10, "dbscan", eps=1, min_samples=3).report
    assert (report.k, report.noise, report.criteria) == (0, 20, None)


@pytest.mark.parametrize("seed", range(4))
def test_results_and_criteria_match_scipy_and_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(120, seed + 1)) + rng.integers(3, size=(120, 1)) * 3
    model = learned(x)
    for method in ("ward", "single", "complete", "average"):
        found, tree = run(x, method, model, k=4), hierarchy.linkage(x, method)
        report = found.report
        assert same_partition(found.labels, hierarchy.fcluster(tree, 4, "maxclust"))
        assert found.linkage[:, 2] == approx(tree[:, 2])
        assert report.cophenetic_correlation == approx(hierarchy.cophenet(tree, pdist(x))[0])
        assert report.silhouette == approx(metrics.silhouette_score(x, found.labels))
        live = model.predict(x).cluster
        assert report.live.adjusted_rand == approx(metrics.adjusted_rand_score(live, found.labels))
    tied = x.round(1)
    want = DBSCAN(0.75, min_samples=4).fit(tied)
    labels = run(tied, "dbscan", eps=0.75, min_samples=4).labels
    assert np.array_equal(labels < 0, want.labels_ < 0)
    cores = want.core_sample_indices_
    assert same_partition(labels[cores], want.labels_[cores])


@pytest.mark.parametrize(
    ("metric", "distance"),
    [
        ("manhattan", lambda a, b: np.abs(a - b).sum()),
        ("minkowski", lambda a, b: (np.abs(a - b) ** 3).sum() ** (1 / 3)),
        ("tanimoto", lambda a, b: 1 - a @ b / (a @ a + b @ b - a @ b)),
        ("cosine", "cosine"),
        ("correlation", "correlation"),
    ],
)
def test_the_streams_metric_is_used(metric, distance):
    x = np.random.default_rng(0).random((60, 4))
    found = run(x, "complete", learned(x, metric=metric), k=5)
    tree = hierarchy.linkage(pdist(x, distance), "complete")
    assert same_partition(found.labels, hierarchy.fcluster(tree, 5, "maxclust"))


def test_a_metric_that_a_method_cannot_use_is_refused():
    x, _ = blobs(30)
    with pytest.raises(Refused, match="ward cannot use the manhattan metric"):
        run(x, "ward", learned(x, metric="manhattan"))


@pytest.mark.parametrize("settings", [{"scaling": "auto"}, {"metric": "mahalanobis"}])
def test_the_streams_scaling_is_used_and_centres_are_raw(settings):
    x, truth = blobs(600)
    raw = x * [1e4, 1e-3] + [5, 20]
    found = run(raw, "em", learned(raw, **settings), k=3)
    assert same_partition(found.labels, truth)
    for component in found.report.drawings.components:
        own = raw[found.labels == component.cluster]
        assert component.mean == approx(found.report.clusters[component.cluster].center)
        assert np.diag(component.covariance) == approx(own.var(axis=0), rel=0.01)


def test_a_row_with_a_missing_reading_goes_by_the_rest():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=200)
    x = rng.normal(size=(200, 4)) + 20 * truth[:, None]
    x[np.arange(80), rng.integers(4, size=80)] = np.nan
    assert same_partition(run(x, "ward", k=3).labels, truth)


@pytest.mark.parametrize("method", ["ward", "average", "consensus"])
def test_past_the_row_limit_every_row_still_has_a_label(method, monkeypatch):
    monkeypatch.setattr(ward, "row_limit", lambda d: 200)
    monkeypatch.setattr(linkages, "ROW_LIMIT", 200)
    x, truth = blobs(1600)
    found = run(x, method, k=3)
    assert same_partition(found.labels, truth)
    assert "past this method's limit" in found.report.notes[0]


def test_the_dendrogram_is_cut_between_its_clusters():
    tree = run(blobs()[0], "ward", k=3).report.drawings.dendrogram
    assert sum(tree.sizes) == 300
    assert sum(height > tree.cut for _, _, height in tree.merges) == 2
    assert np.count_nonzero(np.diff(tree.cluster)) == 2


@pytest.mark.parametrize("noise", [False, True])
def test_a_spanning_tree_is_drawn_so_that_its_cut_gives_its_clusters(noise):
    rng = np.random.default_rng(0)
    x = np.vstack([blobs(800, k=4)[0], rng.uniform(-300, 300, (70, 2))])
    report = run(x, "mst", k=4, min_size=100, noise=noise).report
    tree = report.drawings.dendrogram
    assert sum(height > tree.cut for _, _, height in tree.merges) + 1 == report.k == 4
    assert sorted(set(tree.cluster)) == [0, 1, 2, 3]


def test_the_live_model_is_scored_on_the_rows_that_the_refit_clustered():
    x, _ = blobs()
    model = learned(x)
    report = run([*x, [500, 0], [0, -900]], "hdbscan", model).report
    assert report.live.rows == report.rows - report.noise < report.rows
    assert report.live.squared_error == approx(report.criteria.squared_error)
    assert report.live.silhouette == approx(report.silhouette)


@pytest.mark.parametrize("method", ["em", "kmeans", "fuzzy", "transfer"])
def test_the_report_gives_the_options_and_whether_it_converged(method):
    x = np.random.default_rng(0).normal(size=(3000, 3))
    assert run(blobs()[0], method, k=3).report.details["converged"] is True
    cut_short = run(x, method, k=9, max_iter=1).report
    assert cut_short.details["converged"] is False
    assert cut_short.options.items() >= {"k": 9, "max_iter": 1, "seed": 0}.items()


def test_critiques_tell_a_better_partition_from_the_live_one():
    x, truth = blobs()
    model = learned(x, k=1)
    (lumped,) = model.clusters()
    verdicts = [Verdict(row, lumped.id, False, f"kind {truth[row]}") for row in range(30)]
    held = run(x, "ward", model, verdicts, k=3).report.critiques
    assert (held.total, held.refit, held.live) == (30, 30, np.bincount(truth[:30]).max())
