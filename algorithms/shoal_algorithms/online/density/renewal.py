"""Run the offline step on the memory, and make what it finds the learner's rows."""

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.density.cells import one_hot
from shoal_algorithms.online.density.constants import CLEAR, DOUBT, FIRST_SEARCH, SUPPORT, UNUSUAL
from shoal_algorithms.online.density.memory import (
    Memory,
    completed,
    forgotten,
    recall,
    store,
)
from shoal_algorithms.online.density.noise import (
    counters,
    measure_rounding,
    novelty_limit,
    pool_variances,
)
from shoal_algorithms.online.density.schedule import schedule
from shoal_algorithms.online.density.search import Found, Known, Wanted, search
from shoal_algorithms.online.density.state import State, blank_mixture
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.lineage import Lineage
from shoal_algorithms.online.table import ROW, Arrays, Table, living, slots_of, weights


def renew(learner: Learner, state: State) -> State:
    """The state after a search. Clusters that a refit made or the memory has lost are spared."""
    learner.registry.drain()
    table, rows = learner.table, living(learner.table)
    memory, steps = recall(table, state), measure_rounding(state, table.reservoir)
    clusters, before = memory.clusters(table), set(rows["cluster"].tolist())
    lost = forgotten(table, clusters, int(state.progress["rows"][0]))
    spared = np.union1d(lost, rows["cluster"][rows["adopted"]])
    searched = ~np.isin(clusters, spared)
    if np.count_nonzero(searched) < FIRST_SEARCH / 2:
        state, overlapping, plain = state._replace(**blank_mixture(learner.n_features)), False, True
        state.progress["limit"] = min(state.progress["limit"][0], UNUSUAL)
    else:
        found = _search(learner, state, memory.take(searched), steps, spared)
        state, memory = _install(learner, state, memory, searched, found, spared)
        overlapping, plain = found.shares.max(axis=0).mean() < CLEAR, found.plain
    state = store(learner.table, state, memory, overlapping)
    changed = set(living(learner.table)["cluster"].tolist()) != before
    schedule(learner, state, memory, plain=plain, changed=changed)
    return state


def _search(learner: Learner, state: State, memory: Memory, steps: Floats, spared: Ints) -> Found:
    table, settings, rows = learner.table, learner.settings, living(learner.table)
    rng = np.random.default_rng(int(state.progress["rows"][0]))
    standing = np.count_nonzero((spared[:, None] == rows["cluster"]) @ rows["count"] >= ESTABLISHED)
    k = settings.k and max(settings.k - int(standing), 1)
    most = max(settings.max_clusters - len(spared), 1)
    scale = None if settings.learns_scale else 1 / table.inverse_scale
    # Each name keeps a component, by which the registry holds them apart.
    names = np.unique(rows["name"][memory.rows[memory.rows >= 0]])
    fewest = max(k or 1, int(np.count_nonzero(names)))
    x, clusters = completed(table, memory, steps, rng), memory.clusters(table)
    known = Known(_owners(learner, memory), np.unique(clusters, return_inverse=True)[1])
    x[:, counters(state)] = 0
    return search(x, known, Wanted(k, fewest, most), scale, rng)


def _owners(learner: Learner, memory: Memory) -> Ints:
    """Each sample's row, from 0. A row's novel samples, if enough, are tried as another."""
    out, rows = Assignments.empty(len(memory.x)), memory.rows + 1
    learner.locate(memory.x, out)
    apart = out.novel & (np.bincount(rows, out.novel)[rows] >= SUPPORT)
    return np.asarray(2 * rows + apart)


def _install(
    learner: Learner, state: State, memory: Memory, searched: Bools, found: Found, spared: Ints
) -> tuple[State, Memory]:
    """Make the components the first rows. The memory comes back with its samples' new rows."""
    before, old = memory.take(searched), living(learner.table)["cluster"].copy()
    velocities = _velocities(learner.table, state, before, found.shares)
    lineage = _replace_rows(learner, before, found, spared)
    placed, stays = lineage.ids >= 0, np.isin(old, lineage.kept)
    k, parts = int(placed.sum()), found.parts

    mixture = blank_mixture(learner.n_features, k, len(found.space.basis)) | found.space._asdict()
    mixture["components"]["height"] = parts.height[placed]
    mixture["components"]["interval"] = len(before.x) / parts.count[placed]
    mixture["components"]["latest"] = state.progress["rows"]
    mixture["components"]["count"] = parts.count[placed]
    widest = np.linalg.eigvalsh(parts.covariance[placed])[:, -1]
    mixture["components"]["widest"], ids = widest, lineage.ids[placed]
    mixture["components"]["joined"] = (ids[:, None] == ids).sum(axis=1) > 1
    mixture["means"][:], mixture["velocities"][:] = parts.mean[placed], velocities[placed]
    mixture["whiteners"][:] = np.linalg.inv(np.linalg.cholesky(parts.covariance[placed]))
    state = state._replace(**mixture)

    rows = np.append(np.where(stays, k + np.cumsum(stays) - 1, -1), -1)[memory.rows]
    rows[searched] = np.where(placed, np.cumsum(placed) - 1, -1)[found.shares.argmax(axis=0)]
    memory = Memory(memory.x, rows).take(rows >= 0)
    if k:
        pool_variances(learner.table, state)
        state.progress["limit"] = novelty_limit(learner.table, state, memory.take(memory.rows < k))
    return state, memory


def _velocities(table: Table, state: State, memory: Memory, shares: Floats) -> Floats:
    """Each new component's velocity (k, d), which is the mean of its samples' old ones."""
    by_slot = np.zeros(state.anchors.shape)
    by_slot[1 : 1 + len(state.velocities)] = state.velocities
    slots = np.append(slots_of(table), 0)[memory.rows]
    overlap = shares @ one_hot(slots).T / shares.sum(axis=1)[:, None]
    trust = DOUBT if state.progress["hastened"][0] else 1.0
    return np.asarray(trust * overlap @ by_slot[np.unique(slots)])


def _replace_rows(learner: Learner, memory: Memory, found: Found, spared: Ints) -> Lineage:
    """Ids and counts pass to the components by the samples that they share with each cluster."""
    table, old = learner.table, living(learner.table)
    ids, place, held = np.unique(memory.clusters(table), return_inverse=True, return_counts=True)
    of_cluster = old["cluster"] == ids[:, None]
    overlap = one_hot(place) @ found.shares.T / held[:, None]
    counts = overlap * np.where(ids < 0, held, of_cluster @ old["count"])[:, None]
    new = _rows(table, memory, found.shares)
    new["rows"]["count"] = np.diff(np.rint(np.cumsum(counts.sum(axis=0))), prepend=0)
    weight = np.where(ids < 0, held, of_cluster @ weights(table)) @ overlap
    new["rows"]["weight"] = np.minimum(weight, new["rows"]["count"])
    # When a cluster splits, its id stays with the part that had it first.
    earlier = (one_hot(place) * np.linspace(1, 0, len(place) + 1)[:-1]) @ found.shares.T
    claims = earlier * (counts.sum(axis=1) / earlier.sum(axis=1))[:, None]
    lineage = learner.registry.match(ids, claims, found.groups, spared=spared.tolist())
    learner.registry.replace_rows(new, lineage)
    return lineage


def _rows(table: Table, memory: Memory, shares: Floats) -> Arrays:
    """A row for each line of `shares` (k, n), with no counts yet."""
    present, owners = ~np.isnan(memory.x), shares.argmax(axis=0)
    filled = np.where(present, memory.x, table.center[memory.rows])
    # About a typical sample, since sums would lose the spread beside a large offset.
    typical, mass = filled[shares[shares.sum(axis=1).argmax()].argmax()], shares @ present + 1e-300
    center = typical + shares @ ((filled - typical) * present) / mass
    members, gaps = owners == np.arange(len(shares))[:, None], (filled - center[owners]) * present
    variance = members @ (gaps * gaps) / np.maximum(members @ present.astype(np.float64), 1)

    rows, old = np.zeros(len(shares), ROW), living(table)
    rows["stamp"], rows["gappy"] = table.head["clock"], not present.all()
    latest = memory.rows[np.where(members, old["last_seq"][memory.rows], -2).argmax(axis=1)]
    rows["last_seq"], rows["last_time"] = old["last_seq"][latest], old["last_time"][latest]
    squares = variance @ table.inverse_scale**2
    rows["mean_distance"], rows["distance_variance"] = np.sqrt(squares), squares / len(typical) / 2
    return {
        "rows": rows,
        "center": center,
        "variance": variance,
        "coverage": np.minimum((mass - 1e-300) / shares.sum(axis=1)[:, None], 1),
        "extra": np.zeros((len(shares), 1)),
    }
