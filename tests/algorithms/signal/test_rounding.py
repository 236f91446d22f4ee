"""No refit that chooses k takes rounding for clusters. ROUNDING_SEEDS=20 tries more seeds."""

import os

import numpy as np
import pytest

from shoal_algorithms.batch.methods import METHODS
from shoal_algorithms.signal.rounding import rounding_steps
from tests.algorithms.batch.helpers import run, same_partition

SEEDS = range(int(os.environ.get("ROUNDING_SEEDS", "1")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", METHODS)
def test_regimes_are_found_and_steps_are_not(method, seed):
    rng = np.random.default_rng(seed)
    steady = rng.normal([21.4, 55], [0.4, 0.8], (300, 2)).round()
    assert run(steady, method, k_max=5, seed=seed).report.k == 1
    truth = np.repeat([0, 1], 150)
    two = rng.normal(np.array([[38, 40], [54, 70]])[truth], 0.9).round() * [0.5, 1]
    labels = run(two, method, k_max=5, seed=seed).labels
    assert same_partition(labels[labels >= 0], truth[labels >= 0])
    assert np.mean(labels >= 0) > 0.9


def test_rounding_is_told_from_exact_states():
    rng = np.random.default_rng(0)
    noise, stays = rng.normal(size=600), np.repeat([0, 1, 2], 200)
    steps = [
        (1, (21.5 + 0.2 * noise).round()),
        (10, (145 + noise).round() * 10),
        (0.327, noise.round() * 0.327),
        (0.1, np.linspace(20, 21, 600).round(1)),
        (0, noise),
        (0, noise > 0),
        (0, stays + 1),
        (0, 1000 + 50 * stays),
        (0, rng.permutation(10 * stays)),
    ]
    expected, columns = zip(*steps, strict=True)
    assert rounding_steps(np.column_stack(columns)) == pytest.approx(expected)


def test_with_k_given_the_readings_are_taken_as_they_are():
    x = np.random.default_rng(0).normal(21.5, 0.2, 200).round()
    assert same_partition(run(x, "ward", k=2).labels, x)
