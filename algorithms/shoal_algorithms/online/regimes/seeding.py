"""Regimes for clusters that were found elsewhere: by another learner, or by a refit."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import locate_nearest
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.regimes import memory
from shoal_algorithms.online.regimes.constants import FAITHFUL
from shoal_algorithms.online.regimes.profiles import learn_memory
from shoal_algorithms.online.regimes.separation import find_telling
from shoal_algorithms.online.regimes.state import (
    FIRST_LOOK,
    MARK,
    NONE,
    State,
    capacity,
    with_slots,
)
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import living, own_rows
from shoal_algorithms.online.tiling import install
from shoal_algorithms.signal.readings import clean, measure, typical_row, without_spikes


def emptied(state: State) -> State:
    """With an empty memory and no present regime. The profiles stay, for rows that are kept."""
    state = state._replace(progress=state.progress.copy(), readings=state.readings.copy())
    state.progress[["slot", "age"]], state.scales["run"] = (NONE, 0), 0
    return memory.with_rows(state, state.samples[:0], state.marks[:0])


def take_over(learner: Learner, state: State) -> State:
    """A regime for each row that no refit tiled, known only by its centre and its variance."""
    table, readings, sample = learner.table, state.readings, learner.table.reservoir
    readings["span"], readings["origin"] = measure(sample)[1], typical_row(sample)
    state.progress["rows"] = table.head["inherited"] + table.head["seen"]
    state.progress["due"] = state.progress["rows"] + FIRST_LOOK
    own = _give_slots(learner, 0)
    state = with_slots(state, len(own), 0.0)
    single = state.profiles[:, 0]
    single["count"] = table.rows["count"][own, None] * table.coverage[own]
    single["mean"], single["variance"] = table.center[own] - readings["origin"], table.variance[own]
    find_telling(state)
    return state


def _give_slots(learner: Learner, first: int) -> Ints:
    """Number the rows that no refit tiled from this slot on, and return them."""
    own = ~living(learner.table)["adopted"]
    learner.table.extra[own_rows(learner.table), 0] = (first + np.cumsum(own)) * own
    return np.flatnonzero(own)


def adopt(learner: Learner, state: State, x: Floats, clusters: Ints) -> State:
    """Replace the learner's rows by one regime for each of the `clusters` (n,) of x (n, d)."""
    places = install(learner.registry, x, clusters, np.unique(clusters, return_inverse=True)[1])
    table, rows, first = learner.table, living(learner.table), len(state.profiles)
    rows["adopted"] = False
    rows["mean_distance"] = np.sqrt(table.variance[own_rows(table)] @ table.inverse_scale**2)
    reindex(table)
    state = with_slots(emptied(state), len(_give_slots(learner, first)), 0.0)
    marks, readings = np.zeros(len(x), MARK), state.readings
    marks["slot"], marks["follows"][1:] = first + places, True
    x = clean(x, readings["total"], np.full(len(readings), np.nan))
    memory.measure_spans(state, x)
    # All of the samples shape the profiles, and then as many stay as the memory holds.
    samples = (without_spikes(x, readings["span"]) - readings["origin"]).astype(np.float32)
    state = state._replace(samples=samples, marks=marks)
    state.progress["stored"] = len(x)
    learn_memory(state, 0)
    find_telling(state, first)
    return memory.with_rows(state, *memory.thinned(samples, marks, capacity(state)))


def is_faithful(learner: Learner, x: Floats, clusters: Ints) -> bool:
    """Whether the regimes give these clusters to x about as well as their centres alone would."""
    ids, out = living(learner.table)["cluster"], Assignments.empty(len(x))
    locate_nearest(learner.table, 0.0, x, out)
    by_centre = np.mean(ids[out.cluster] == clusters)
    learner.locate_run(x, out)
    return bool(np.mean(ids[out.cluster] == clusters) >= np.clip(by_centre, *FAITHFUL))
