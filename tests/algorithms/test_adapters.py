"""The adapters pass their libraries' own checks, and answer as `Model` does."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from river import checks
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from shoal_algorithms import Model
from shoal_algorithms.errors import Refused
from shoal_algorithms.river import Clusterer
from shoal_algorithms.sklearn import OnlineClusterer
from tests.algorithms.batch.helpers import blobs, same_partition

SETTINGS = pytest.mark.parametrize("settings", [{}, {"algorithm": "kmeans", "k": 3}], ids=str)


@SETTINGS
def test_scikit_learns_checks(settings):
    check_estimator(OnlineClusterer(**settings), on_skip=None)


def test_labels_keep_their_meaning_through_partial_fit():
    x, truth = blobs(600)
    estimator = OnlineClusterer(algorithm="leader_follower", threshold=8, scaling="none")
    estimator.partial_fit(x[truth > 0], truth[truth > 0])
    before = estimator.labels_
    estimator.partial_fit(x, truth)
    assert np.array_equal(estimator.labels_[truth > 0], before)
    assert same_partition(estimator.labels_, truth)
    assert np.abs(estimator.cluster_centers_[estimator.labels_] - x).max() < 5
    assert np.array_equal(
        estimator.cluster_ids_[estimator.predict(x)], estimator.model_.predict(x).cluster
    )
    assert same_partition(make_pipeline(StandardScaler(), OnlineClusterer()).fit_predict(x), truth)


@SETTINGS
def test_rivers_checks(settings):
    checks.check_estimator(Clusterer(**settings))


def test_river_answers_as_the_model_does_whatever_the_order_of_keys():
    x, _ = blobs()
    adapter, model = Clusterer(), Model()
    assert adapter.predict_one({"a": 1}) == -1
    for row, (a, b) in enumerate(x):
        adapter.learn_one({"b": b, "a": a} if row % 2 else {"a": a, "b": b})
    model.partial_fit(x)
    adapter = pickle.loads(pickle.dumps(adapter))
    ids = [adapter.predict_one({"b": b, "a": a}) for a, b in x]
    assert ids == model.predict(x).cluster.tolist()

    with pytest.raises(Refused):
        adapter.learn_one({"a": 1, "site": "north"})
    adapter.learn_one({"a": x[0, 0], "b": x[0, 1], "c": 5})
    assert list(adapter.centers[ids[0]]) == ["a", "b", "c"]
    assert adapter.predict_one({"a": x[0, 0], "b": x[0, 1]}) == ids[0]


def test_the_library_needs_neither_river_nor_pandas():
    code = "import sys, shoal_algorithms.model; print({'river', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
