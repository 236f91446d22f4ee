"""Small streams with known groups, and the models that the tests of every learner start from."""

import json
from pathlib import Path

import numpy as np
import pytest

from shoal_algorithms import Model
from shoal_algorithms.online.learners import LEARNERS

TEXTBOOK = json.loads((Path(__file__).parents[2] / "data/textbook.json").read_text())
WITH_K = ("competitive", "kmeans", "mixture")

every_learner = pytest.mark.parametrize("algorithm", LEARNERS)


def model_for(algorithm, k=3, **settings):
    return Model(algorithm=algorithm, **({"k": k} if algorithm in WITH_K else {}), **settings)


def textbook_model(**settings):
    return Model(**{"algorithm": "leader_follower", "threshold": 1, "scaling": "none"} | settings)


def regimes(n=1500, seed=0):
    """Three states of a machine in raw units: degrees, pascals and a share."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=n)
    centers = np.array([[20, 101_000, 0.30], [60, 101_900, 0.31], [35, 103_000, 0.55]])
    return centers[truth] + rng.normal(size=(n, 3)) * [1, 40, 0.006], truth


def column(*values):
    return np.array(values, float)[:, None]


def centers_of(model):
    return sorted(cluster.center.tolist() for cluster in model.clusters())


def kinds_of(model):
    return [event.kind for event in model.take_events()]
