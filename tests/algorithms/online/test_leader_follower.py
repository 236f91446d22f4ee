import numpy as np
import pytest
from pydantic import ValidationError

from shoal_algorithms import Model
from shoal_algorithms.errors import Refused
from tests.algorithms.online.made_up import TEXTBOOK, centers_of, column, regimes, textbook_model


def test_the_textbook_cluster_counts():
    x = np.array(TEXTBOOK["three_groups"]["samples"])
    example = TEXTBOOK["three_groups"]["leader_follower"]
    for threshold, orders in example["orders"].items():
        for order, count in zip(orders, example["cluster_counts"][threshold], strict=True):
            model = textbook_model(threshold=float(threshold), rate=example["rate"])
            model.partial_fit(x[order * example["passes"]])
            assert model.n_clusters == count


def test_retiring_a_cluster_leaves_the_others():
    model = textbook_model()
    assert model.partial_fit(column(0, 10, 20)).cluster.tolist() == [0, 1, 2]
    model.retire(0)
    assert model.partial_fit(column(30)).cluster.tolist() == [3]
    assert centers_of(model) == [[10], [20], [30]]


def test_weight_halves_with_time_or_with_samples():
    by_time, by_count = textbook_model(half_life="10s"), textbook_model(half_life=1)
    by_time.partial_fit(column(0, 0, 0, 0), [0, 0, 0, 10])
    by_count.partial_fit(column(0, 0, 0))
    assert by_time.clusters()[0].weight == pytest.approx(2.5)
    assert by_count.clusters()[0].weight == pytest.approx(1.75)


@pytest.mark.parametrize("offset", [(0, 0), (-20_000, 7000), (1e12, 0)])
def test_spread_does_not_depend_on_the_offset(offset):
    model = textbook_model(threshold=5)
    model.partial_fit(np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) + offset)
    assert model.clusters()[0].spread == pytest.approx([1, 1], rel=1e-3)


def test_at_the_cap_the_lightest_unnamed_cluster_retires():
    model = textbook_model(max_clusters=3)
    model.partial_fit(column(0, 10, 10, 10, 20, 20))
    model.name(0, "rare")
    model.partial_fit(column(30))
    assert centers_of(model) == [[0], [10], [30]]


def test_when_every_cluster_is_named_a_novel_sample_moves_none():
    model = textbook_model(max_clusters=1)
    model.partial_fit(column(0))
    model.name(0, "only")
    answers = model.partial_fit(column(50))
    assert (answers.label, answers.novel[0], centers_of(model)) == ([None], True, [[0]])


def test_each_feature_is_averaged_over_the_samples_that_had_it():
    model = textbook_model(threshold=9)
    answers = model.partial_fit([[1, np.nan], [3, 10], [np.nan, 12], [np.nan, np.nan]])
    assert answers.cluster.tolist() == [0, 0, 0, -1]
    assert model.clusters()[0].center == pytest.approx([2, 11])


def test_by_default_one_steady_regime_is_one_cluster():
    model = Model(algorithm="leader_follower")
    answers = model.partial_fit(np.random.default_rng(0).normal(50, 1, (3000, 4)))
    assert np.bincount(answers.cluster[-1000:]).max() > 990


def test_by_default_regimes_in_time_order_end_as_one_cluster_each():
    x, truth = regimes()
    model = Model(algorithm="leader_follower")
    model.partial_fit(x[np.argsort(truth, kind="stable")])
    assert model.n_clusters == 3


def test_live_settings_change_and_others_do_not():
    model = textbook_model()
    model.partial_fit(column(0))
    model.change(threshold=5)
    assert not model.partial_fit(column(3)).novel[0]
    with pytest.raises(Refused, match="metric cannot change"):
        model.change(metric="cosine")


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "art", "vigilance": -0.1},
        {"algorithm": "art", "vigilance": 1.5},
        {"algorithm": "art", "metric": "cosine"},
        {"algorithm": "kmeans", "threshold": 1},
        {"treshold": 1},
    ],
)
def test_settings_that_make_no_sense_are_refused(settings):
    with pytest.raises(ValidationError):
        Model(**settings)
