import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.datasets import make_circles, make_moons

from shoal_algorithms import Model
from shoal_algorithms.errors import Refused
from tests.algorithms.online.made_up import (
    centers_of,
    column,
    every_learner,
    kinds_of,
    model_for,
    regimes,
    textbook_model,
)

SHAPES = {
    "rings": make_circles(6000, factor=0.5, noise=0.05, random_state=0),
    "moons": make_moons(6000, noise=0.06, random_state=0),
}


@every_learner
@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_is_adopted_and_outlasts_later_samples(algorithm, shape):
    x, truth = SHAPES[shape]
    x = x * [1, 300] + [0, 1e5]
    model = model_for(algorithm)
    model.partial_fit(x[:1010])
    adoption = model.adopt(x[:1000], truth[:1000], x[1000:1010])
    assert adoption.agreement > 0.97
    assert model.samples_seen == sum(cluster.count for cluster in model.clusters()) == 1010
    model = Model.from_bytes(model.to_bytes())
    assert np.mean(model.partial_fit(x[1010:]).cluster == adoption.ids[truth[1010:]]) > 0.97
    assert np.mean(model.predict(x).cluster == adoption.ids[truth]) > 0.97


@every_learner
def test_a_ragged_boundary_with_gaps_is_adopted(algorithm):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 5))
    labels = fcluster(ward(x), 5, "maxclust")
    x[rng.random(x.shape) < 0.01] = np.nan
    model = model_for(algorithm)
    model.partial_fit(x)
    adoption = model.adopt(x, labels)
    assert adoption.ids[0] == -1
    assert np.mean(model.predict(x).cluster == adoption.ids[labels]) == adoption.agreement > 0.95


@every_learner
def test_ids_and_labels_carry_over_and_come_back(algorithm):
    x, truth = regimes()
    model = model_for(algorithm)
    model.partial_fit(x[:1000])
    means = [x[truth == group].mean(axis=0) for group in range(3)]
    a, b, c = model.predict(means).cluster.tolist()
    model.name(b, "hot")
    saved, before = model.to_bytes(), model.next_id
    labels = np.where(truth < 2, 0, np.where(x[:, 0] < 35.5, 1, 2))[:1000]
    adoption = model.adopt(x[:1000], labels)
    assert adoption.ids.tolist() == [b, c, before]
    assert (adoption.splits, adoption.births) == ([(c, [before])], [before])
    assert model.resolve(a) == b
    assert model.predict(means).label == ["hot", "hot", None]

    model.partial_fit(x[1000:])
    model.roll_back(saved, x[1000:])
    assert model.predict(means).cluster.tolist() == [a, b, c]
    assert model.predict(means).label == [None, "hot", None]
    assert (model.samples_seen, model.resolve(a), model.resolve(before)) == (1500, a, None)
    assert model.next_id > before


@every_learner
def test_a_new_regime_gets_an_id_after_an_adoption(algorithm):
    x, truth = regimes()
    model = model_for(algorithm, k=4)
    model.partial_fit(x)
    ids = model.adopt(x, truth).ids
    newcomer = model.partial_fit(x[truth == 0] + [200, 0, 0]).cluster[-1]
    assert newcomer not in ids
    assert np.mean(model.predict(x).cluster == ids[truth]) > 0.99


def test_a_group_that_the_model_had_not_met_is_a_birth():
    model = textbook_model()
    model.partial_fit(column(0, 10, 0, 10))
    model.take_events()
    x, labels = column(0, 10, 0, 10, -10, -10), [2, 1, 2, 1, 0, 0]
    assert model.lineage(x, labels).births == [2]
    adoption = model.adopt(x, labels)
    assert (adoption.ids.tolist(), adoption.survivals) == ([2, 1, 0], [0, 1])
    assert kinds_of(model) == ["birth"]


def test_unseen_clusters_retire_unless_named_or_born_meanwhile():
    model = textbook_model()
    model.partial_fit(column(50, 60, 0, 0, 70, 70, 0))
    model.name(0, "rare")
    adoption = model.adopt(column(0, 0), [0, 0], column(70, 70, 0))
    assert (adoption.survivals, adoption.retirements) == ([0, 2, 3], [1])
    assert [cluster.count for cluster in model.clusters()] == [1, 3, 2]
    assert model.samples_seen == 7


def test_a_cluster_born_meanwhile_inside_an_adopted_one_joins_it():
    model = textbook_model()
    model.partial_fit(column(0, 4, 2))
    assert model.adopt(column(0, 4), [0, 0], column(2)).merges == [(0, [1, 2])]
    assert [(cluster.id, cluster.count) for cluster in model.clusters()] == [(0, 3)]


def test_noise_is_left_out_and_sizes_give_the_counts():
    model = textbook_model()
    x = column(0, 0.5, 10, 99)
    model.partial_fit(x)
    assert model.adopt(x, [0, 0, 1, -1], sizes=[200, 100]).retirements == [2]
    assert centers_of(model) == [[0.25], [10]]
    assert [cluster.count for cluster in model.clusters()] == [200, 100]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([-1, -1, -1], "only noise"), ([0, 1, 2], "max_clusters"), ([0, 1], "one per sample")],
)
def test_a_refused_adoption_changes_nothing(labels, cause):
    model, x = textbook_model(max_clusters=2), column(0, 5, 9)
    model.partial_fit(x)
    before = model.to_bytes()
    with pytest.raises(Refused, match=cause):
        model.adopt(x, labels)
    assert model.to_bytes() == before


def test_of_two_equal_halves_the_older_keeps_the_id():
    model, x = textbook_model(), column(0.2, 0.2, 0, 0)
    model.partial_fit(x)
    lineage = model.lineage(x, [1, 1, 0, 0])
    assert (lineage.ids.tolist(), lineage.splits) == ([1, 0], [(0, [1])])
