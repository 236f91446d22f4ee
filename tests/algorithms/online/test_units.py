"""The learners that have k units: k-means, competitive learning and the mixture."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from shoal_algorithms import Model
from tests.algorithms.online.made_up import TEXTBOOK, WITH_K, centers_of, column, model_for, regimes

with_k = pytest.mark.parametrize("algorithm", WITH_K)


@with_k
def test_duplicates_seed_one_unit(algorithm):
    model = model_for(algorithm, k=2, scaling="none")
    model.partial_fit(column(1, 1, 1, 9))
    assert centers_of(model) == [[1], [9]]


@with_k
def test_units_seeded_in_the_first_regime_move_to_later_ones(algorithm):
    x, truth = regimes()
    model = model_for(algorithm)
    model.partial_fit(x[np.argsort(truth, kind="stable")])
    assert adjusted_rand_score(truth, model.predict(x).cluster) == 1


@with_k
def test_a_spike_takes_no_unit(algorithm):
    model = model_for(algorithm)
    model.partial_fit(regimes()[0])
    ids = [cluster.id for cluster in model.clusters()]
    model.partial_fit([[65535, 101_000, 0.3]])
    assert [cluster.id for cluster in model.clusters()] == ids
    assert np.max(centers_of(model), axis=0)[0] < 61


@with_k
def test_a_dead_unit_is_reseeded(algorithm):
    rng = np.random.default_rng(0)
    model = model_for(algorithm, k=2)
    model.partial_fit(column(1e4, *(rng.normal(size=2000) + 20 * rng.integers(2, size=2000))))
    assert np.ravel(centers_of(model)) == pytest.approx([0, 20], abs=2.5)


@with_k
def test_forgetting_follows_drift_under_one_id(algorithm):
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=4000)
    x = rng.normal(size=(4000, 2)) + np.column_stack([30 * side, np.linspace(0, 20, 4000)])
    model = model_for(algorithm, k=2, half_life=50)
    answers = model.partial_fit(x)
    assert adjusted_rand_score(side[400:], answers.cluster[400:]) == 1
    assert np.array(centers_of(model))[:, 1] == pytest.approx([20, 20], abs=1.5)


def test_k_means_centres_are_running_means():
    x, truth = regimes()
    model = Model(algorithm="kmeans", k=3)
    model.partial_fit(x)
    means = sorted(x[truth == group].mean(axis=0).tolist() for group in range(3))
    assert np.allclose(centers_of(model), means, rtol=1e-3)


def test_competitive_learning_is_the_textbook_rule():
    rng = np.random.default_rng(0)
    x = np.array([[2, 0], [-1, 2], [-1, -2]])[np.arange(300) % 3] + rng.normal(0, 0.2, (300, 2))
    lifted = np.column_stack([np.ones(300), x])
    lifted /= np.linalg.norm(lifted, axis=1, keepdims=True)
    units, winners = lifted[:3].copy(), [0, 1, 2]
    for sample in lifted[3:]:
        winners.append((units @ sample).argmax())
        units[winners[-1]] += 0.1 * sample
        units /= np.linalg.norm(units, axis=1, keepdims=True)
    model = Model(algorithm="competitive", k=3, rate=0.1, scaling="none")
    assert model.partial_fit(x).cluster.tolist() == winners
    assert np.allclose(model.prototypes()[0], units[:, 1:] / units[:, :1])


def test_the_mixture_tracks_the_textbook_posterior():
    example = TEXTBOOK["recursive_bayes"]
    for n, (mean, deviation) in example["exact_posterior_mean_sd_after"].items():
        model = Model(
            algorithm="mixture", priors=[0.7, 0.3], means=[[-1], None], variances=[1, 0.49]
        )
        model.partial_fit(column(*example["samples"][: int(n)]))
        known, learned = model.clusters()
        assert (known.center[0], known.uncertainty[0]) == (-1, 0)
        assert abs(learned.center[0] - mean) < deviation
        assert 1 / 1.5 < learned.uncertainty[0] / deviation < 1.5


def test_memberships_are_the_posterior_of_known_components():
    model = Model(algorithm="mixture", priors=[0.7, 0.3], means=[[-1], [2]], variances=[1, 4])
    model.partial_fit(column(0))
    x = column(-3, 0, 0.5, 9)
    density = [0.7, 0.15] * np.exp(-((x - [-1, 2]) ** 2) / [2, 8])
    ids, memberships = model.memberships(x)
    assert np.allclose(memberships, density / density.sum(axis=1, keepdims=True))
    assert (ids[memberships.argmax(axis=1)] == model.predict(x).cluster).all()


@pytest.mark.parametrize("seed", range(4))
def test_known_priors_find_their_components_whichever_is_seeded_first(seed):
    rng = np.random.default_rng(seed)
    model = Model(algorithm="mixture", priors=[0.2, 0.8], variances=[1, 1])
    model.partial_fit(column(*(rng.normal(size=1000) + 6 * (rng.random(1000) < 0.8))))
    assert np.ravel(centers_of(model)) == pytest.approx([0, 6], abs=0.3)
    assert model.memberships(column(np.nan))[1].max() == pytest.approx(0.8)
    assert model.predict(column(3)).cluster == model.predict(column(6)).cluster


def test_the_uncertainty_of_a_lone_mean_is_its_standard_error():
    model = Model(algorithm="mixture", k=1)
    model.partial_fit(np.random.default_rng(0).normal(0, [1, 50], (400, 2)))
    assert model.clusters()[0].uncertainty == pytest.approx([0.05, 2.5], rel=0.1)
