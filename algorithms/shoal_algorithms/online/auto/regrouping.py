"""From time to time: fit the mixture to the memory, and choose between it and regimes."""

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.auto.constants import (
    DRIFT_HALF_LIFE,
    EVIDENCE,
    GROWTH,
    HABIT,
    LEAPING,
    MEMORY,
    RECENT,
    SHORT_STAY,
)
from shoal_algorithms.online.auto.memory import Memory, completed, pooled, recall, store, topped_up
from shoal_algorithms.online.auto.order import has_stayed, interleaves, is_smooth, leap_share
from shoal_algorithms.online.auto.rebuilding import install, start_regimes, wait
from shoal_algorithms.online.auto.search import Mixture, search
from shoal_algorithms.online.auto.state import FIRST_FIT, State
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.scaling import robust_moments


def regroup(learner: Learner, state: State) -> State:
    """Fit the mixture if that is due, and make room for the next samples and slots."""
    run, memory = state.run[0], recall(learner, state)
    if run["rows"] >= run["due"]:
        rng = np.random.default_rng(int(run["rows"]))
        if run["mixed"]:
            state, memory = _go_on_mixing(learner, state, memory, rng)
        else:
            state, memory = _try_mixing(learner, state, memory, rng)
    return store(learner, state, memory)


def _try_mixing(
    learner: Learner, state: State, memory: Memory, rng: Generator
) -> tuple[State, Memory]:
    """While regimes answer: hand over to the mixture if its clusters interleave."""
    run, n = state.run[0], len(memory.x)
    if run["rows"] == FIRST_FIT and n and _has_spike(state, memory.x):
        state = start_regimes(learner, state, memory)  # it came before anything could be a jump
        memory = pooled(learner, memory)
    smooth = is_smooth(state.readings)
    # Once a stream has shown time order, no noisy stretch takes its regimes away.
    ordered = learner.settings.context or has_stayed(state) or (smooth and run["age"] > MEMORY)
    if ordered or n < FIRST_FIT:
        wait(state, run["age"] if ordered else FIRST_FIT)
        return state, memory
    whole = topped_up(learner, memory, rng)
    x = completed(learner, state, whole, rng)
    mixture = _search(learner, x, whole, None if smooth else learner.settings.k, rng)
    sure = mixture.lead > EVIDENCE or (learner.settings.k and not smooth and n > RECENT)
    if sure and interleaves(x[-n:], mixture.labels[-n:], smooth):
        run["age"], run["switching"] = n, np.mean(np.diff(mixture.labels[-n:]) != 0)
        return install(learner, state, whole, mixture, rng)
    calm = smooth and run["switching"] < 1 / SHORT_STAY
    wait(state, run["age"] * (3 if calm else GROWTH))
    return state, memory


def _go_on_mixing(
    learner: Learner, state: State, memory: Memory, rng: Generator
) -> tuple[State, Memory]:
    """While the mixture answers: fit it again, or hand over to regimes if the stream stays put."""
    run, clock, n = state.run[0], learner.table.head["clock"][0], len(memory.x)
    if run["rows"] > RECENT:  # spikes stay as they are, out of the fit
        table = learner.table
        strays = (table.rows["count"] < 3) & (table.extra[:, 0] > len(state.components))
        memory = memory.take(np.flatnonzero(~strays[memory.rows]))
    n, memory = min(n, len(memory.x)), topped_up(learner, memory, rng)
    if run["switching"] < 1 / (4 * SHORT_STAY) or len(memory.x) < FIRST_FIT:
        return _stop_mixing(learner, state, memory)
    # The memory stands for a shorter time the more the components have moved.
    run["age"] *= np.exp2(run["clock"] - clock - run["drift"] / DRIFT_HALF_LIFE)
    x = completed(learner, state, memory, rng)
    mixture = _search(learner, x, memory, learner.settings.k, rng)
    # While the memory still has most samples, a choice made on the first few can be checked.
    checkable = FIRST_FIT <= n > run["rows"] / 2
    x, labels, smooth = x[-n:], mixture.labels[-n:], is_smooth(state.readings)
    if not checkable or interleaves(x, labels, smooth):
        return install(learner, state, memory, mixture, rng)
    share = leap_share(x, labels)
    if share > LEAPING * 0.7:
        state, memory = install(learner, state, memory, mixture, rng)
        # Short stays in time order have by now been found, and can go on as regimes.
        done = smooth and n > RECENT and share < 1.25 * LEAPING
        return _stop_mixing(learner, state, memory) if done else (state, memory)
    if smooth:  # its clusters were only the noise of one regime
        mixture = mixture._replace(groups=np.zeros_like(mixture.groups))
    return _stop_mixing(learner, *install(learner, state, memory, mixture, rng))


def _stop_mixing(learner: Learner, state: State, memory: Memory) -> tuple[State, Memory]:
    state.run["age"] = min(state.run["rows"][0], RECENT)
    wait(state, state.run["age"][0] * GROWTH)
    whole = len(memory.x) >= state.run["rows"][0] - ESTABLISHED
    state = start_regimes(learner, state, memory)
    return state, pooled(learner, memory if whole else memory.take(slice(0)))


def _search(learner: Learner, x: Floats, memory: Memory, k: int | None, rng: Generator) -> Mixture:
    scale = None if learner.learns_scale else 1 / learner.table.inverse_scale
    # Regimes, which may differ in more than the mixture sees, are given up less readily.
    habit = HABIT if learner.arrays["run"]["mixed"][0] else HABIT**3
    most = learner.settings.max_clusters
    return search(x, memory.rows, memory.clusters, rng, k, most, scale, habit)


def _has_spike(state: State, x: Floats) -> bool:
    return bool((state.readings["variance"] > (10 * robust_moments(x)[1]) ** 2).any())
