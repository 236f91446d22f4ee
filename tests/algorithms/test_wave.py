"""Many models learn in one call, each as it would alone."""

import numpy as np
import pytest

from shoal_algorithms import Model
from shoal_algorithms.errors import BadSample, Refused
from shoal_algorithms.wave import learn_wave

SETTINGS = [
    {},
    {"half_life": "1m", "totals": ["0"]},
    {"algorithm": "density", "rules": [{"feature": "0", "above": 0}]},
    {"algorithm": "kmeans", "k": 3},
    {"algorithm": "leader_follower", "metric": "cosine"},
]


def same(a, b):
    np.testing.assert_equal([*a, a.score, a.alarm], [*b, b.score, b.alarm])


def test_each_model_answers_and_ends_as_it_would_alone():
    rng = np.random.default_rng(0)
    together, alone = ([Model(**each) for each in SETTINGS] for _ in range(2))
    for turn in range(40):
        bounds = [0, *np.cumsum(rng.integers(20, size=len(SETTINGS))).tolist()]
        x = rng.normal(size=(bounds[-1], 2)) + 30 * (turn // 5 % 3)
        x[rng.random(x.shape) < 0.1] = np.nan
        times = 100.0 * turn + np.arange(len(x))
        wave = learn_wave(together, x, times, bounds)
        for m, model in enumerate(alone):
            rows = slice(*bounds[m : m + 2])
            same(wave.of(m), model.partial_fit(x[rows], times=times[rows]))
        if turn == 20:
            for model in together[0], alone[0], together[3], alone[3]:
                model.name(model.clusters()[0].id, "first")
    for one, other in zip(together, alone, strict=True):
        assert one.to_bytes() == other.to_bytes()
        assert one.take_events() == other.take_events()


def test_a_model_that_refuses_its_samples_is_unchanged_and_the_others_learn():
    models = [Model(algorithm="kmeans", n_features=d) for d in (2, 2, 3, 2)]
    before = [model.to_bytes() for model in models]
    x = np.arange(16.0).reshape(8, 2)
    x[3, 1] = np.inf
    wave = learn_wave(models, x, np.arange(8.0), [0, 2, 4, 6, 8])
    assert [(m, error.row) for m, error in wave.failed.items()] == [(1, 1), (2, 0)]
    with pytest.raises(BadSample, match="row 1, column 1"):
        wave.of(1)
    assert [each.to_bytes() for each in models[1:3]] == before[1:3]
    same(wave.of(3), Model(algorithm="kmeans").partial_fit(x[6:], times=[6, 7]))
    assert wave.answers.cluster.tolist() == [0, 1, -1, -1, -1, -1, 0, 1]


def test_a_first_sample_that_lacks_a_total_leaves_the_features_open():
    model = Model(totals=["2"])
    before = model.to_bytes()
    with pytest.raises(Refused, match="totals"):
        model.partial_fit([[1, 2]])
    assert model.to_bytes() == before
    assert model.partial_fit([[1, 2, 3]]).cluster.tolist() == [0]


def test_a_fault_in_one_model_spares_the_others():
    models = [Model(algorithm="kmeans", n_features=2) for _ in range(2)]
    models[0].learner.rescale = lambda: 1 / 0
    wave = learn_wave(models, np.eye(2), np.zeros(2), [0, 1, 2])
    assert isinstance(wave.failed[0], ZeroDivisionError)
    assert wave.of(1).cluster.tolist() == [0]


def test_after_a_fault_within_a_block_the_others_end_as_they_would_alone():
    x = np.random.default_rng(0).normal(size=(300, 2)) + 30 * (np.arange(300) // 25 % 2)[:, None]
    together, alone = ([Model(**each) for each in SETTINGS[:3]] for _ in range(2))
    for model in together + alone:
        model.partial_fit(x[:20], times=np.arange(20))
    together[1].learner.rescale = lambda: 1 / 0
    times = 20.0 + np.arange(300)
    wave = learn_wave(together, x, times, [0, 100, 200, 300])
    assert list(wave.failed) == [1]
    for m in 0, 2:
        rows = slice(100 * m, 100 * m + 100)
        same(wave.of(m), alone[m].partial_fit(x[rows], times=times[rows]))
        assert together[m].to_bytes() == alone[m].to_bytes()


def test_a_name_that_passes_on_within_a_block_leaves_the_history_of_single_samples():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1)) + np.repeat([[0], [30], [0], [30], [1e4], [2e4]], 50, axis=0)
    whole, single = (Model(algorithm="leader_follower", threshold=1) for _ in range(2))
    for model in whole, single:
        model.partial_fit(x[:110], times=np.arange(110))
        named = model.predict(x[[60]]).cluster[0]
        for cluster in model.clusters():
            model.name(cluster.id, "low")
    whole.partial_fit(x[110:], times=np.arange(110, 300))
    for seq in range(110, 300):
        single.partial_fit(x[[seq]], times=[seq])
    assert whole.resolve(named) not in (named, None)
    assert whole.to_bytes() == single.to_bytes()
