"""Run the offline step on the memory, and make what it finds the learner's rows."""

import math
from typing import NamedTuple, cast

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.density.constants import (
    CLEAR,
    DOUBT,
    FIRST_SEARCH,
    OUTLYING,
    SUPPORT,
    UNUSUAL,
)
from shoal_algorithms.online.density.gaussians import some_forms
from shoal_algorithms.online.density.memory import (
    Census,
    Memory,
    completed,
    recall,
    store,
    take_census,
)
from shoal_algorithms.online.density.noise import measure_floor, novelty_limit, pool_variances
from shoal_algorithms.online.density.partition import Partition
from shoal_algorithms.online.density.prototypes import replace_rows
from shoal_algorithms.online.density.schedule import schedule
from shoal_algorithms.online.density.search import Found, Known, Wanted, search
from shoal_algorithms.online.density.space import Space, find_space
from shoal_algorithms.online.density.state import IGNORED, State, blank_mixture, without_mixture
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.lineage import Lineage
from shoal_algorithms.online.table import Table, living, slots_of


class Outcome(NamedTuple):
    searched: Bools  # which remembered samples, those of clusters that were not spared
    samples: Memory  # and those samples
    misfits: Bools  # which of those are now novel, or would get another cluster
    space: Space
    found: Found


def renew(learner: Learner, state: State) -> State:
    """The state after a search. Clusters that a refit made or the memory has lost are spared."""
    learner.registry.drain()
    table, progress = learner.table, state.progress[0]
    memory = recall(table, state)
    steps, census = measure_floor(table, state, memory), take_census(table, memory)
    spared = census.forgotten(progress["rows"]) | (census.total(living(table)["adopted"]) > 0)
    outcome = _search(learner, memory, steps, census, spared)
    if outcome and (outvoted := _outvoted(table, census, outcome)).any():
        spared |= outvoted
        outcome = _search(learner, memory, steps, census, spared)
    if outcome:
        state, memory = _install(learner, state, memory, outcome, census, spared)
    else:
        state = without_mixture(state)
        progress["limit"] = min(progress["limit"], UNUSUAL)
    overlapping = outcome is not None and outcome.found.partition.shares[0].mean() < CLEAR
    state = store(learner.table, state, memory, bool(overlapping))
    schedule(state, census, take_census(learner.table, memory), learner.settings.k)
    return state


def _search(
    learner: Learner, memory: Memory, steps: Floats, census: Census, spared: Bools
) -> Outcome | None:
    """None if the clusters that are not `spared` have too few samples."""
    table, settings, state = learner.table, learner.settings, cast(State, learner.state)
    searched = ~spared[census.places[memory.rows]]
    samples, standing = memory.take(searched), census.counts[spared].tolist()
    if len(samples.x) < FIRST_SEARCH / 2:
        return None
    k = settings.k and max(settings.k - sum(count >= ESTABLISHED for count in standing), 1)
    # Cutting few samples into k would only spend ids on clusters too small to last.
    fewest = max(min(k or 1, len(samples.x) // ESTABLISHED), 1)
    wanted = Wanted(k, fewest, max(settings.max_clusters - len(standing), 1))
    rng = np.random.default_rng(int(state.progress["rows"][0]))
    x = completed(table, samples, steps, rng)
    x[:, state.floor == IGNORED] = 0
    space = find_space(x, None if settings.learns_scale else 1 / table.inverse_scale, rng)
    now, places = Assignments.empty(len(x)), census.places[samples.rows]
    learner.locate(samples.x, now)
    misfits = now.novel | (census.places[now.cluster] != places)
    found = search(space.project(x), Known(_owners(samples, now.novel), places), wanted, rng)
    return Outcome(searched, samples, misfits, space, found)


def _outvoted(table: Table, census: Census, outcome: Outcome) -> Bools:
    """The named clusters that would mostly go to a cluster of another name."""
    names = np.zeros(len(census.ids), np.int64)
    names[census.places[:-1]] = living(table)["name"]
    if not names.any():
        return names > 0
    _, partition, groups = outcome.found
    by_component = partition.shared_with(census.places[outcome.samples.rows], len(names))
    shared = by_component @ (groups[:, None] == np.unique(groups))  # (old clusters, new ones)
    winners = names[(shared * (names > 0)[:, None]).argmax(axis=0)]
    taken = (shared * (winners != names[:, None])).sum(axis=1)
    return np.asarray((names > 0) & (2 * taken > census.held))


def _install(
    learner: Learner, state: State, memory: Memory, outcome: Outcome, census: Census, spared: Bools
) -> tuple[State, Memory]:
    """Make the components the first rows. The memory comes back with its samples' new rows."""
    searched, samples, misfits, space, found = outcome
    old = living(learner.table)["cluster"].copy()
    velocities = _velocities(learner.table, state, samples, found.partition)
    lineage = replace_rows(learner.registry, samples, misfits, found, census, spared)
    state = _with_mixture(state, space, found, lineage.ids, velocities)
    memory = _reassigned(memory, searched, found.partition, old, lineage)
    if k := len(state.components):
        pool_variances(learner.table, state)
        state.progress["limit"] = novelty_limit(learner.table, state, memory.take(memory.rows < k))
    return state, memory


def _owners(memory: Memory, novel: Bools) -> Ints:
    """Each sample's row, from 0. A row's novel samples, if enough, are tried as another."""
    rows = memory.rows + 1
    apart = novel & (np.bincount(rows, novel)[rows] >= SUPPORT)
    return np.asarray(2 * rows + apart)  # so each row has two numbers


def _velocities(table: Table, state: State, memory: Memory, partition: Partition) -> Floats:
    """Each new component's velocity (k, d), which is the mean of its samples' old ones."""
    by_slot = np.zeros(state.anchors.shape)
    by_slot[1 : 1 + len(state.velocities)] = state.velocities
    shared = partition.shared_with(np.append(slots_of(table), 0)[memory.rows], len(by_slot))
    trust = DOUBT if state.progress["hastened"][0] else 1.0
    return np.asarray((shared * (trust / shared.sum(axis=0))).T @ by_slot)


def _with_mixture(state: State, space: Space, found: Found, ids: Ints, velocities: Floats) -> State:
    """The state that answers by the components that have `ids` (k,) other than -1."""
    placed, n = ids >= 0, found.partition.owners.shape[1]
    ids, counts = ids[placed], found.parts.count[placed]
    p, d = space.basis.shape
    mixture = blank_mixture(d, len(ids), p)
    mixture["origin"], mixture["basis"][:, :p] = space.origin, space.basis.T
    components = mixture["components"]
    components["count"], components["interval"] = counts, n / counts
    components["latest"] = state.progress["rows"]
    components["joined"] = (ids[:, None] == ids).sum(axis=1) > 1
    mixture["forms"], mixture["velocities"][:] = some_forms(found.parts, placed), velocities[placed]
    ceiling = mixture["forms"][0].max(initial=0) + (math.sqrt(p) + OUTLYING) ** 2
    state.progress[["dimensions", "ceiling"]] = p, ceiling
    return state._replace(**mixture)


def _reassigned(
    memory: Memory, searched: Bools, partition: Partition, old: Ints, lineage: Lineage
) -> Memory:
    """The memory with its samples' new rows: the components, then those of `old` ids kept."""
    placed, stays = lineage.ids >= 0, (old[:, None] == lineage.kept).any(axis=1)
    has_row = np.concatenate([placed, stays, [False]])  # the last is for samples of no row
    numbers = np.where(has_row, has_row.cumsum() - 1, -1)
    rows = numbers[len(placed) :][memory.rows]
    rows[searched] = numbers[partition.owners[0]]
    return Memory(memory.x, rows).take(rows >= 0)
