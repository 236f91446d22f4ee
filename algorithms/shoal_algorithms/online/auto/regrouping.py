"""From time to time: fit the mixture to the memory, and choose between it and regimes."""

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Bools, Floats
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
from shoal_algorithms.online.auto.memory import (
    Memory,
    completed,
    one_row_each,
    recall,
    store,
    topped_up,
)
from shoal_algorithms.online.auto.order import (
    has_stayed,
    interleaves,
    is_smooth,
    is_smooth_now,
    leap_share,
)
from shoal_algorithms.online.auto.rebuilding import LONGEST_WAIT, install, start_regimes, wait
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
    if run["rows"] == FIRST_FIT and n and (wild := _spikes(memory.x)).any():
        # They came before anything could be a jump.
        memory = memory.take(np.flatnonzero(~wild))
        state = start_regimes(learner, state, memory)
        memory, n = one_row_each(learner, memory), len(memory.x)
    if learner.settings.context or n < FIRST_FIT:
        wait(state, LONGEST_WAIT if learner.settings.context else FIRST_FIT)
        return state, memory
    whole, n = topped_up(learner, memory, rng), min(n, int(run["age"]))
    x, smooth = completed(learner, state, whole, rng), is_smooth(state.readings)
    # Once a stream has shown time order, it takes a stretch with none to end its regimes.
    ordered = has_stayed(state) or (smooth and run["rows"] > MEMORY)
    if ordered and is_smooth_now(x[-n:]):
        wait(state, run["age"])
        return state, memory
    smooth |= ordered or n < min(len(memory.x), RECENT)  # a regime has just begun
    mixture = _search(learner, x, whole, None if smooth else learner.settings.k, rng)
    sure = mixture.lead > EVIDENCE or (learner.settings.k and not smooth and n > RECENT)
    if sure and interleaves(x[-n:], mixture.labels[-n:], smooth, young=run["rows"] <= RECENT):
        run["age"], run["switching"] = len(memory.x), np.mean(np.diff(mixture.labels[-n:]) != 0)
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
    checkable = n >= max(FIRST_FIT, run["rows"] / 2)
    x, labels = x[-n:], mixture.labels[-n:]
    smooth = is_smooth(state.readings)
    checkable &= not smooth or is_smooth_now(x[-SHORT_STAY * 4 :]) or n <= RECENT
    if not checkable or interleaves(x, labels, smooth, young=n <= RECENT):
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
    return state, one_row_each(learner, memory if whole else memory.take(slice(0)))


def _search(learner: Learner, x: Floats, memory: Memory, k: int | None, rng: Generator) -> Mixture:
    scale = None if learner.learns_scale else 1 / learner.table.inverse_scale
    # Regimes, which may differ in more than the mixture sees, are given up less readily.
    habit = HABIT if learner.arrays["run"]["mixed"][0] else HABIT**3
    most = learner.settings.max_clusters
    return search(x, memory.rows, memory.clusters, rng, k, most, scale, habit)


def _spikes(x: Floats) -> Bools:
    """Which samples have a reading that is far outside the range of the others."""
    mean, spread = robust_moments(x)
    return np.asarray((np.abs(x - mean) > 10 * spread).any(axis=1))
