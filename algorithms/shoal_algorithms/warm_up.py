"""Compile, or load from the cache, every kernel that serving can reach."""

from functools import cache

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.history.timeline import Timeline, last_stays, update_all
from shoal_algorithms.history.totals import Total
from shoal_algorithms.model import Critique, Model
from shoal_algorithms.monitor.monitor import Monitor
from shoal_algorithms.online.density.search import find_clusters
from shoal_algorithms.online.learners import LEARNERS
from shoal_algorithms.settings import Rule
from shoal_algorithms.signal.clock import Clock, in_hindsight


def warm_up() -> None:
    warm_default()
    for algorithm in LEARNERS:
        warm_learner(algorithm)


def warm_default() -> None:
    """All that a stream with the default learner can reach."""
    warm_learner("auto")
    _warm_history(_samples())
    _warm_monitor(_samples())


def help_warm_default() -> None:
    """For a second process: cache the kernels that `warm_default` comes to late, before it does."""
    _warm_history(_samples())
    _warm_monitor(_samples())
    warm_learner("density")


@cache
def warm_learner(algorithm: str) -> None:
    """Put it through all that can be asked of it, on a small made-up stream."""
    if algorithm == "auto":
        warm_learner("regimes")
        find_clusters(_samples()[2:])  # while a second process is at the online step
        warm_learner("density")
    x = _samples()
    model = _fitted(algorithm, x)
    model.critique([Critique(x[0], "right", "a"), Critique(x[2], "wrong", seq=2)])
    model.partial_fit(x[:100])
    model.predict(x[:100])
    model.review(x[:100])
    ids = [cluster.id for cluster in model.clusters()]
    model.name(ids[0], "warm")
    if len(ids) > 2:
        model.merge(ids[:2])
        model.retire(ids[2])
    saved = model.to_bytes()
    model.adopt(x, np.where(x[:, 0] > 30, 1, 0), x[-2:])
    model.roll_back(saved, x[-2:])


def _warm_history(x: Floats) -> None:
    timeline, clock, zeros = Timeline(), Clock(), np.zeros(len(x), np.int64)
    timeline.add_up([Total("", 0)])
    ticks = clock.read(np.zeros(len(x)))
    update_all([timeline], x, ticks, zeros, zeros, None, np.array([0, len(x)]))
    timeline.rows("usage"), clock.beat, clock.patience
    timeline.stay_at(0.0), last_stays([timeline])
    Timeline.from_bytes(timeline.to_bytes(whole=True), x.shape[1])
    in_hindsight(np.zeros(2))


def _warm_monitor(x: Floats) -> None:
    monitor, clock, with_total = Monitor(3, 500), Clock(), np.column_stack([x, np.arange(len(x))])
    monitor.configure(1.0, [Rule(feature="0", above=0)], clock)
    monitor.update(with_total, clock.read(np.zeros(len(x))))


def _samples() -> Floats:
    rng = np.random.default_rng(0)
    x: Floats = rng.normal(size=(600, 2)) + 20 * rng.integers(4, size=(600, 1))
    x[1] = np.nan
    return x


def _fitted(algorithm: str, x: Floats) -> Model:
    model = Model(algorithm=algorithm)
    model.partial_fit(x)
    model.predict(x)
    if algorithm == "regimes":  # a gauge's first step, a total, and a half-life
        gauge = np.column_stack([np.repeat([20, 21], 40), np.arange(80)])
        Model(algorithm=algorithm, half_life=100).partial_fit(gauge)
    if algorithm == "mixture":
        Model(algorithm=algorithm, means=[[0, 0]]).partial_fit(x[:1])
    return model
