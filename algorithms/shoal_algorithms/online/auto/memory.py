"""The samples that `auto` regroups: a bounded, weighted sample of every cluster, oldest first."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.table import Records

BUDGET = 800  # samples kept after a regrouping,
PER_CLUSTER = 24  # the least that a cluster is left with, half of which is added to the budget
SHARE = 0.8  # the power of its size by which a cluster claims memory
MOST = 3200
MOST_READINGS = 2**17  # samples times features, which bounds the time that a regrouping takes
LONGEST_STRIDE = 64.0  # the most samples that one in memory stands for; beyond it, old ones fade

SLOT = np.dtype(
    [
        ("cluster", "i8"),
        ("weight", "f8"),  # how many samples it stands for
        ("seq", "i8"),
        ("time", "f8"),
        ("as_of", "i8"),  # the seq up to which it has been moved along with its cluster's drift
    ]
)

STATE = np.dtype(
    [
        ("filled", "i8"),  # slots in use
        ("limit", "i8"),  # and how many make a regrouping due
        ("regrouped", "i8"),  # samples seen at the last regrouping
        ("clock", "f8"),  # the table's clock then
        ("deadline", "f8"),  # samples seen at which drift makes the next one due
        ("surprise", "f8"),  # a running excess of samples at the edge of what is known
        ("repeats", "i8"),  # of the previous sample
        ("previous", "i8"),  # its cluster
        ("calm", "i8"),  # times in a row that the memory has filled and no cluster has changed
        ("unvaried", "i8"),  # features that have had one value at most
    ]
)


class Memory(NamedTuple):
    state: Records  # (1,) of STATE
    slots: Records  # (capacity,) of SLOT
    samples: Floats  # (capacity, d), in raw units
    previous: Floats  # (d,), the latest sample
    constants: Floats  # (d,), a feature's only value so far; NaN before it, infinity once it varies


def blank_memory(d: int) -> Memory:
    state = np.array([(0, 2, 0, 0.0, np.inf, 0.0, 0, -1, 0, d)], STATE)
    return Memory(
        state, np.zeros(8, SLOT), np.zeros((8, d)), np.full(d, np.nan), np.full(d, np.nan)
    )


def refilled(memory: Memory, slots: Records, samples: Floats) -> Memory:
    """The memory with these contents, and room for the quarter more that makes a regrouping due."""
    n = len(slots)
    limit = n + 1 + n // (2 if n < 64 else 4)
    memory.state["filled"], memory.state["limit"] = n, limit
    if limit > len(memory.slots):
        capacity = min(2 * limit, -(-limit // 256) * 256)
        blank = np.zeros((capacity, samples.shape[1]))
        memory = memory._replace(slots=np.zeros(capacity, SLOT), samples=blank)
    memory.slots[:n], memory.samples[:n] = slots, samples
    return memory


def faded(
    memory: Memory, clock: float, living: Ints, rng: np.random.Generator
) -> tuple[Records, Floats]:
    """Copies of the slots and samples of living clusters, less what a half-life has taken."""
    state = memory.state[0]
    slots = memory.slots[: state["filled"]]
    lasts = np.isin(slots["cluster"], living)
    if clock > state["clock"]:
        slots["weight"] *= np.exp2(state["clock"] - clock)
        lasts[:-1] &= (rng.random(len(slots)) < slots["weight"])[:-1]
    return slots[lasts], memory.samples[: len(slots)][lasts]


def budget(clusters: int, d: int) -> int:
    return max(min(BUDGET + PER_CLUSTER * clusters // 2, MOST, MOST_READINGS // d), 64)


def thin(
    weight: Floats, group: Ints, sizes: Floats, total: int, rng: np.random.Generator
) -> tuple[Bools, Floats]:
    """Choose about `total` samples to keep, and say how often to take in each group's next ones.

    Small groups get more than their share, so that a rare or absent regime keeps its shape.
    This is priority sampling (Duffield, Lund and Thorup, 2007); `weight` is raised in place.
    """
    held = np.bincount(group)
    if len(group) <= total:
        return np.ones(len(group), np.bool_), np.bincount(group, weight) / held
    claim = np.clip(sizes, PER_CLUSTER, BUDGET * LONGEST_STRIDE) ** SHARE
    order = np.argsort(held / claim)
    left = total - np.cumsum(held[order]) + held[order]
    level = (left / np.cumsum(claim[order][::-1])[::-1]).max()
    quota = np.clip(
        level * claim, np.minimum(held, min(PER_CLUSTER, 1 + total // (2 * len(held)))), held
    ).astype(np.int64)
    priority = weight / (1 - rng.random(len(weight)))
    ranked = np.lexsort((-priority, group))
    first_out = np.minimum(np.cumsum(held) - held + quota, len(group) - 1)
    bar = np.where(quota < held, priority[ranked[first_out]], 0.0)[group]
    keep = priority > bar
    mass = np.bincount(group, weight)
    np.maximum(weight, bar, out=weight)
    weight *= (mass / np.bincount(group, weight * keep))[group]
    stride = mass / quota
    fade = min(LONGEST_STRIDE / stride.max(), 1.0)
    np.maximum(weight * fade, 1.0, out=weight)
    return keep, np.maximum(stride * fade, 1.0)


def is_sound(memory: Memory) -> bool:
    """Whether a loaded memory is one that the kernels can work on."""
    d = memory.samples.shape[1]
    if len(memory.state) != 1 or len(memory.previous) != d or len(memory.constants) != d:
        return False
    filled, limit, regrouped, clock = memory.state.item()[:4]
    if not (0 <= filled <= limit <= len(memory.slots) == len(memory.samples) and limit > 0):
        return False
    weight = memory.slots["weight"][:filled]
    return bool(
        regrouped >= 0
        and 0 <= clock < np.inf
        and np.all((weight >= 0) & (weight < np.inf))
        and not np.isinf(memory.samples[:filled]).any()
    )
