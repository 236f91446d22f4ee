"""The `auto` learner: fine prototypes that answer at once, rebuilt from time to time."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answers import Found
from shoal_algorithms.online.auto import arrival
from shoal_algorithms.online.auto.cells import measure
from shoal_algorithms.online.auto.memory import (
    SLOT,
    Memory,
    blank_memory,
    budget,
    is_sound,
    refilled,
    thin,
)
from shoal_algorithms.online.auto.regrouping import regroup
from shoal_algorithms.online.learner import SPARE_ROWS, Learner
from shoal_algorithms.online.table import Arrays, living


class Auto(Learner):
    """Keeps a sample of every cluster, and regroups it whenever it has grown by a quarter."""

    @property
    def memory(self) -> Memory:
        return Memory._make(map(self.arrays.__getitem__, Memory._fields))

    def learn(self, x: Floats, times: Floats, start: int, stop: int, found: Found) -> int:
        memory = self.memory
        end, due = arrival.learn(
            self.table, memory, self.learns_scale, x, times, start, stop, found
        )
        if due:
            self.arrays.update(regroup(self, memory)._asdict())
        return end

    def predict(self, x: Floats, found: Found) -> None:
        self.locate(x, found)
        arrival.reconsider(self.table, x, found)

    def blank_arrays(self) -> Arrays:
        return super().blank_arrays() | blank_memory(self.n_features)._asdict()

    def extra_columns(self) -> int:
        return arrival.COLUMNS

    def restored(self) -> None:
        super().restored()
        extra = self.table.extra[: len(living(self.table))]
        if not (is_sound(self.memory) and np.all((extra >= 0) & (extra < np.inf))):
            raise Refused("its remembered samples are inconsistent")

    def review(self) -> None:
        if not self.memory.state["regrouped"][0]:
            super().review()

    def thaw_scale(self) -> None:
        """Keep the scale: that of all the samples together would be a worse one."""

    def merge(self, survivor: int, others: list[int]) -> None:
        super().merge(survivor, others)
        clusters = self.memory.slots["cluster"]
        clusters[np.isin(clusters, others)] = survivor

    def adoption_budget(self) -> int:
        return SPARE_ROWS // 2

    def adopted(self, x: Floats, rows: Ints) -> None:
        """Remember the refit's samples in place of all but those of the clusters that it spared."""
        table, memory = self.table, self.memory
        entries, seen = living(table), int(table.head["seen"][0])
        m = np.count_nonzero(entries["adopted"])
        ids, owner = np.unique(entries["cluster"][:m], return_inverse=True)
        errors = np.nansum(((x - table.center[rows]) * table.inverse_scale) ** 2, axis=1)
        usual, deviation = measure(errors, rows, owner)
        entries["usual"][:m], entries["scatter"][:m] = np.maximum(usual, 1e-6), deviation**2

        group, sizes = owner[rows], np.bincount(owner, entries["count"][:m]).astype(float)
        weight = np.maximum(sizes / np.bincount(group), 1.0)[group]
        total = budget(len(ids), self.n_features)
        keep, strides = thin(weight, group, sizes, total, np.random.default_rng(seen))
        table.extra[:m, arrival.STRIDE], table.extra[:m, arrival.PROVEN] = strides[owner], 1
        table.extra[:m, arrival.INERTIA] = np.maximum(entries["count"][:m], 1)
        slots = np.zeros(np.count_nonzero(keep), SLOT)
        slots["cluster"], slots["weight"], slots["time"] = ids[group[keep]], weight[keep], np.nan
        slots["seq"] = slots["as_of"] = max(seen - 1, 0)
        filled = memory.state["filled"][0]
        spared = np.flatnonzero(np.isin(memory.slots["cluster"][:filled], entries["cluster"][m:]))
        slots = np.concatenate([memory.slots[spared], slots])
        memory = refilled(memory, slots, np.vstack([memory.samples[spared], x[keep]]))
        memory.state["regrouped"], memory.state["clock"] = seen, table.head["clock"]
        self.arrays.update(memory._asdict())

    def reinforce(self, x: Floats, row: int) -> None:
        super().reinforce(x, row)
        if self.settings.critic == "gated":
            arrival.remember(self.table, self.memory, x, row, 1.0)
