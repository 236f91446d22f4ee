"""Every batch value of the textbook's worked examples, through `refit`."""

from itertools import product

import numpy as np
import pytest
from pytest import approx
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from shoal_algorithms.validity.criteria import scatter_criteria
from shoal_algorithms.validity.split import split_test, textbook_critical_ratio
from tests.algorithms.batch.helpers import run, same_partition


@pytest.fixture
def groups(textbook):
    return textbook["three_groups"]


def test_kmeans(groups):
    want = groups["kmeans"]
    report = run(groups["samples"], "kmeans", centers=groups["initial_centers"]).report
    assert report.criteria.squared_error == approx(want["sse"], abs=1e-4)
    centers = sorted(cluster.center for cluster in report.clusters)
    np.testing.assert_allclose(centers, sorted(want["centers"]), atol=1e-4)
    assert report.criteria.trace_st_inv_sw == approx(want["trace_StInv_Sw"], abs=1e-4)
    assert report.criteria.eigenvalues[::-1] == approx(want["eigenvalues_SwInv_Sb"], abs=1e-4)


def test_transfer(groups):
    want = groups["transfer_from_nearest_initial_center"]
    report = run(groups["samples"], "transfer", centers=groups["initial_centers"]).report
    assert report.details["squared_error_before"] == approx(want["sse_start"], abs=1e-3)
    assert report.criteria.squared_error == approx(want["sse_end"], abs=1e-3)


def test_em(groups):
    want = groups["em_full_from_equal_priors_and_identity_covariances"]
    start = {"means": groups["initial_centers"], "covariances": [np.eye(2).tolist()] * 3}
    found = run(groups["samples"], "em", priors=[1] * 3, max_iter=50, tol=0, ridge=0, **start)
    drawings = found.report.drawings
    for iteration, value in want["log_likelihood_at_iteration"].items():
        assert drawings.log_likelihoods[int(iteration)] == approx(value, abs=1e-3)
    assert [each.prior for each in drawings.components] == approx(want["priors"], abs=1e-4)
    np.testing.assert_allclose([c.mean for c in drawings.components], want["means"], atol=1e-4)


def test_em_does_not_collapse_on_a_lone_sample(groups):
    case = groups["em_collapse"]
    means = [*groups["initial_centers"], case["fourth_mean"]]
    report = run([*groups["samples"], case["add_sample"]], "em", means=means).report
    assert len(report.drawings.components) == 4
    for component in report.drawings.components:
        assert 0 < np.linalg.eigvalsh(component.covariance).min() < np.inf


def test_em_with_only_the_means_unknown(textbook):
    case = textbook["unknown_means_only"]
    known = {"priors": case["priors"], "covariances": [[[v]] for v in case["variances"]]}
    for want in case["runs"]:
        means = [[mean] for mean in want["start"]]
        report = run(
            case["samples"], "em", means=means, known=list(known), tol=1e-12, **known
        ).report
        assert [c.mean[0] for c in report.drawings.components] == approx(want["means"], abs=1e-3)
        assert report.details["log_likelihood"] == approx(want["log_likelihood"], abs=1e-3)


def test_fuzzy(groups):
    for b, want in groups["fuzzy_kmeans_mean_largest_membership"].items():
        found = run(groups["samples"], "fuzzy", k=3, b=float(b))
        assert found.memberships.max(axis=1).mean() == approx(want, abs=1e-3)


def test_threshold_graph(groups):
    for length, want in groups["threshold_graph_cluster_count"].items():
        assert run(groups["samples"], "mst", length=float(length)).report.k == want


def test_split_test(groups):
    want, x = groups["split_test"], np.array(groups["samples"])
    test = split_test(x, 2, np.random.default_rng(0))
    assert test.ratio == approx(want["sse2_over_sse1"], abs=1e-3)
    assert not test.one_cluster
    critical = want["critical_ratio_n100_d2_5_percent"]
    assert textbook_critical_ratio(100, 2) == approx(critical, abs=1e-3)


@pytest.mark.parametrize("method", ["single", "complete", "average", "centroid", "ward"])
def test_linkages_on_the_bridge(textbook, method):
    case = textbook["bridge"]
    for k, want in case["labels"][method].items():
        found = run(case["samples"], method, k=int(k))
        assert same_partition(found.labels, want)
    if heights := case["top_heights"].get(method):
        assert found.linkage[-4:, 2] == approx(heights, abs=0.005)
    if correlation := case["cophenetic_correlation"].get(method):
        assert found.report.cophenetic_correlation == approx(correlation, abs=1e-3)


def test_transfers_polish_ward(textbook):
    case = textbook["bridge"]
    report = run(case["samples"], "ward", k=2, polish=True).report
    assert report.details["squared_error_before"] == approx(case["ward_two_clusters_sse"], abs=1e-3)
    assert report.criteria.squared_error == approx(case["after_transfers_sse"], abs=1e-3)


def test_centroid_linkage_can_invert(textbook):
    case = textbook["centroid_inversion"]
    assert run(case["samples"], "centroid", k=1).linkage[:, 2] == approx(case["heights"])


def test_each_criterion_prefers_its_own_partition(textbook):
    x, best = np.array(textbook["criteria"]["samples"]), textbook["criteria"]
    partitions = {
        name: np.array(["ABC".index(letter) for letter in letters])
        for name, letters in best["best_three_way_partition"].items()
    }
    rivals = list(partitions.values())
    for labels, row, step in product(partitions.values(), range(len(x)), (1, 2)):
        rivals.append((labels + step * (np.arange(len(x)) == row)) % 3)
    judged = [scatter_criteria(x, labels) for labels in rivals]
    costs = {
        "sse": [each.squared_error for each in judged],
        "det_Sw": [each.log_det_sw for each in judged],
        "trace_SwInv_Sb": [-each.trace_sw_inv_sb for each in judged],
        "trace_StInv_Sw": [each.trace_st_inv_sw for each in judged],
    }
    for name, labels in partitions.items():
        assert same_partition(rivals[np.argmin(costs[name])], labels)


def test_wine(textbook):
    want, (raw, cultivars) = textbook["wine"], load_wine(return_X_y=True)
    found = run(scale(raw), "kmeans", k_max=8, restarts=20)
    assert found.report.k == want["best_k_by_silhouette"]
    ari = adjusted_rand_score(cultivars, found.labels)
    assert ari == approx(want["kmeans_ari_with_cultivars"], abs=0.005)
    by_pac = run(scale(raw), "consensus", k_max=5).report.k
    assert by_pac == want["best_k_by_consensus_pac_among_2_to_5"]
