import numpy as np
import pytest
from artlib import FuzzyART

from shoal_algorithms import Model


@pytest.mark.parametrize(("vigilance", "rate"), [(0.6, 1.0), (0.85, 1.0), (0.8, 0.4)])
def test_it_agrees_with_artlib(vigilance, rate):
    x = np.random.default_rng(0).random((250, 3))
    peer = FuzzyART(vigilance, 1e-3, rate).fit(np.hstack([x, 1 - x]))
    model = Model(algorithm="art", vigilance=vigilance, rate=rate, bounds=(-5, 15))
    assert model.partial_fit(20 * x - 5).cluster.tolist() == peer.labels_.tolist()


@pytest.mark.parametrize("settings", [{}, {"vigilance": 0.75}])
def test_widening_the_bounds_keeps_old_categories(settings):
    model = Model(algorithm="art", **settings)
    x = [[2, 7], [3, 7], [50, 7], [2, 90]]
    answers = model.partial_fit(x)
    assert np.isfinite(answers.distance).all()
    assert answers.novel[2:].all()
    assert (model.predict(x).cluster == answers.cluster).all()


def test_a_narrow_stream_within_declared_bounds_is_one_category():
    model = Model(algorithm="art", vigilance=0.75, bounds=(0, 1))
    model.partial_fit(np.random.default_rng(0).uniform(0.4, 0.6, (1000, 3)))
    assert model.n_clusters == 1


def test_binary_patterns_match_by_their_ones():
    patterns = np.kron(np.eye(20), np.ones(5))[:3]
    worn = patterns * (np.arange(100) % 5 > 0)
    answers = Model(algorithm="art").partial_fit([*patterns, *worn, np.zeros(100), *patterns])
    assert answers.cluster.tolist() == [0, 1, 2, 0, 1, 2, 3, 0, 1, 2]


def test_a_reading_outside_declared_bounds_is_novel_and_stretches_no_box():
    model = Model(algorithm="art", bounds=(0, 1))
    model.partial_fit(np.random.default_rng(0).uniform(0.45, 0.55, (100, 8)))
    wild = [[0.5] * 7 + [2790]] * 3
    assert model.predict(wild).novel.all()
    answers = model.partial_fit(wild)
    assert (answers.cluster.tolist(), answers.novel.all()) == ([1, 1, 1], True)
