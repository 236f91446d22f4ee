import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from shoal_algorithms.batch.kernels.mixture import fit_mixture
from shoal_algorithms.errors import Refused

KINDS = ["full", "diagonal", "tied", "spherical"]


def identities(k, d):
    return np.tile(np.eye(d), (k, 1, 1))


def assert_sound(mixture):
    assert np.isfinite([*mixture.trace, mixture.bic, *mixture.means.flat]).all()
    assert np.isfinite(np.linalg.cholesky(mixture.matrices)).all()
    assert mixture.priors.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d"), [(101, 1), (333, 3), (700, 16), (2100, 37)])
def test_iterations_match_scikit_learn(kind, n, d):
    rng = np.random.default_rng(d)
    means = 2 * rng.normal(size=(3, d)) / d**0.5
    x = rng.normal(size=(n, d)) + means[rng.integers(3, size=n)]
    priors = np.array([0.2, 0.3, 0.5])
    start = {"priors": priors, "means": means, "covariances": identities(3, d)}
    ours = fit_mixture(x, 3, covariance=kind, max_iter=5, tol=0, ridge=0, **start)
    precisions = [identities(3, d), np.ones((3, d)), np.eye(d), np.ones(3)][KINDS.index(kind)]
    theirs = GaussianMixture(
        3,
        covariance_type=kind.replace("diagonal", "diag"),
        max_iter=5,
        tol=0,
        reg_covar=0,
        init_params="random_from_data",
        weights_init=priors,
        means_init=means,
        precisions_init=precisions,
    ).fit(x)
    covariances = theirs.covariances_
    if kind in ("diagonal", "spherical"):
        covariances = covariances.reshape(3, 1, -1) * np.eye(d)
    assert len(ours.trace) == 6
    np.testing.assert_allclose(ours.priors, theirs.weights_, atol=1e-8)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=1e-8)
    np.testing.assert_allclose(ours.matrices - covariances, 0, atol=1e-8)
    np.testing.assert_allclose(ours.memberships(x), theirs.predict_proba(x), atol=1e-7)
    np.testing.assert_array_equal(ours.labels(x), theirs.predict(x))
    assert ours.bic == pytest.approx(theirs.bic(x), rel=1e-9)


def test_textbook_three_groups(textbook):
    groups = textbook["three_groups"]
    expected = groups["em_full_from_equal_priors_and_identity_covariances"]
    mixture = fit_mixture(
        np.array(groups["samples"]),
        3,
        priors=np.full(3, 1 / 3),
        means=np.array(groups["initial_centers"]),
        covariances=identities(3, 2),
        max_iter=60,
        tol=0,
        ridge=0,
    )
    for iteration, value in expected["log_likelihood_at_iteration"].items():
        assert mixture.trace[int(iteration)] == pytest.approx(value, abs=5e-4)
    np.testing.assert_allclose(mixture.priors, expected["priors"], atol=5e-5)
    np.testing.assert_allclose(mixture.means, expected["means"], atol=5e-5)


@pytest.mark.parametrize("ridge", [1e-6, 0])
def test_textbook_collapse_is_guarded(textbook, ridge):
    groups = textbook["three_groups"]
    x = np.array([*groups["samples"], groups["em_collapse"]["add_sample"]])
    means = np.array([*groups["initial_centers"], groups["em_collapse"]["fourth_mean"]])
    start = {"priors": np.full(4, 0.25), "means": means, "covariances": identities(4, 2)}
    assert_sound(fit_mixture(x, 4, ridge=ridge, tol=0, **start))


def test_textbook_unknown_means_only(textbook):
    case = textbook["unknown_means_only"]
    for run in case["runs"]:
        mixture = fit_mixture(
            np.array(case["samples"])[:, None],
            2,
            priors=np.array(case["priors"]),
            means=np.array(run["start"])[:, None],
            covariances=np.array(case["variances"]).reshape(2, 1, 1),
            known=("priors", "covariances"),
            tol=1e-12,
        )
        assert mixture.means[:, 0] == pytest.approx(run["means"], abs=5e-4)
        assert mixture.log_likelihood == pytest.approx(run["log_likelihood"], abs=5e-4)


@pytest.mark.parametrize("name", ["priors", "means", "covariances"])
def test_what_is_known_stays_and_the_rest_improves(blobs, name):
    x = blobs(300, 2)
    start = {"priors": np.array([0.3, 0.7]), "means": x[:2], "covariances": 9 * identities(2, 2)}
    mixture = fit_mixture(x, 2, known=[name], **start)
    for other, value in start.items():
        assert np.array_equal(getattr(mixture, other), value) == (other == name)
    assert np.diff(mixture.trace).min() > -1e-6


def test_spread_is_about_a_known_mean():
    mixture = fit_mixture(np.array([[2.0], [4]]), 1, means=np.zeros((1, 1)), known=["means"])
    assert mixture.matrices.item() == pytest.approx(10)


def test_ten_copies_and_one_other():
    x = np.array([[5.0, 5]] * 10 + [[9, 5]])
    mixture = fit_mixture(x, 2)
    assert_sound(mixture)
    assert adjusted_rand_score(mixture.labels(x), [0] * 10 + [1]) == 1


@pytest.mark.parametrize("means", [None, np.zeros((1, 1)), np.full((1, 1), -1e30)])
def test_variance_at_a_huge_offset(means):
    x = 1e7 + np.array([[-1.0], [0], [1]])
    mixture = fit_mixture(x, 1, covariance="diagonal", means=means, max_iter=1)
    assert mixture.matrices.item() == pytest.approx(2 / 3, rel=1e-5)


def test_more_components_than_values():
    x = np.array([[0.0], [0], [1], [1], [2]])
    assert adjusted_rand_score(fit_mixture(x, 4).labels(x), x[:, 0]) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_inputs_give_a_sound_mixture(inputs, kind):
    for x in inputs:
        assert_sound(fit_mixture(x, 3, covariance=kind, max_iter=8))


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e20, 0), (1, 1e9)])
def test_units_change_nothing(blobs, scale, offset):
    x = blobs(500, 3)
    plain, moved = fit_mixture(x, 5), fit_mixture(x * scale + offset, 5)
    np.testing.assert_array_equal(moved.labels(x * scale + offset), plain.labels(x))
    np.testing.assert_allclose(moved.matrices / scale**2, plain.matrices, atol=1e-5)


def test_a_wild_reading_does_not_blur_the_other_components():
    x = np.random.default_rng(0).normal(0, 0.01, (601, 1))
    x[300:] += 0.2
    x[600] = 65535
    mixture = fit_mixture(x, 3)
    assert adjusted_rand_score(mixture.labels(x), np.arange(601) // 300) == 1
    assert mixture.matrices.max() < 0.012**2


def test_a_starved_component_starts_again():
    x = np.random.default_rng(0).normal(size=(200, 2))
    x[100:] += 12
    mixture = fit_mixture(x, 2, means=np.array([[0.0, 0], [1e4, -1e4]]), tol=1e-8, max_iter=500)
    assert np.bincount(mixture.labels(x), minlength=2).min() > 0


def test_restarts_keep_the_likeliest():
    x = np.random.default_rng(0).random((400, 2))
    gains = [
        fit_mixture(x, 7, restarts=4, seed=seed).log_likelihood
        - fit_mixture(x, 7, seed=seed).log_likelihood
        for seed in range(3)
    ]
    assert min(gains) >= 0
    assert max(gains) > 0


def test_bic_is_least_at_the_true_count():
    x = np.random.default_rng(0).normal(size=(1000, 5)) + 5 * np.eye(5).repeat(200, axis=0)
    assert min(range(1, 9), key=lambda k: fit_mixture(x, k).bic) == 5


@pytest.mark.parametrize("seed", [1, 3])
def test_collapsed_components_do_not_win_bic(seed):
    x = np.random.default_rng(seed).normal(size=(30, 2))
    assert min(range(1, 8), key=lambda k: fit_mixture(x, k, restarts=2, seed=seed).bic) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": ["means"]}, "means cannot be known unless given"),
        ({"means": np.zeros((2, 3))}, r"means must be finite and of shape \(2, 2\)"),
        ({"priors": np.array([0.5, 0.6])}, "add up to 1"),
        ({"covariances": np.ones((2, 2, 2))}, "covariance 0 must be positive definite"),
        ({"covariances": np.array([np.eye(2), [[1, 0.5], [0, 1]]])}, "1 must be symmetric"),
    ],
)
def test_bad_starts_are_refused(blobs, options, message):
    with pytest.raises(Refused, match=message):
        fit_mixture(blobs(20, 2), 2, **options)


def test_covariances_too_large_to_hold_are_refused():
    with pytest.raises(Refused, match="lower k to 32 or use diagonal"):
        fit_mixture(np.zeros((50, 1024)), 40)
