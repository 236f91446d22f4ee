"""The `auto` learner: fine prototypes that answer at once, rebuilt from time to time."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answers import Assignments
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
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import Arrays, living, pick
from shoal_algorithms.online.tiling import tile


class Auto(Learner):
    """Keeps a sample of every cluster, and regroups it whenever it has grown by a quarter."""

    @property
    def memory(self) -> Memory:
        return Memory._make(map(self.arrays.__getitem__, Memory._fields))

    def learn(self, x: Floats, times: Floats, start: int, stop: int, out: Assignments) -> int:
        memory = self.memory
        end, due = arrival.learn(self.table, memory, self.learns_scale, x, times, start, stop, out)
        if due:
            self.arrays.update(regroup(self, memory)._asdict())
        return end

    def locate_run(self, x: Floats, out: Assignments) -> None:
        self.locate(x, out)
        arrival.reconsider(self.table, x, out)

    def blank_arrays(self) -> Arrays:
        return super().blank_arrays() | blank_memory(self.n_features)._asdict()

    def extra_columns(self) -> int:
        return arrival.COLUMNS

    def check(self) -> None:
        super().check()
        extra = self.table.extra[: len(living(self.table))]
        if not (is_sound(self.memory) and np.all((extra >= 0) & (extra < np.inf))):
            raise Refused("its remembered samples are inconsistent")

    def rescale(self) -> None:
        if not self.memory.state["regrouped"][0]:
            super().rescale()

    def carry_over(self, old: Learner, columns: Ints) -> None:
        self.table.extra[:] = old.table.extra
        self.arrays |= {name: old.arrays[name] for name in ("state", "slots")}
        for name in ("samples", "previous", "constants"):
            self.arrays[name] = pick(old.arrays[name], columns, np.nan)
        self.arrays["state"]["unvaried"] = np.count_nonzero(~np.isinf(self.arrays["constants"]))

    def restart(self, seen: int) -> None:
        self.arrays["state"][["regrouped", "deadline"]] = 0, np.inf
        self.arrays["slots"]["seq"] = self.arrays["slots"]["as_of"] = 0

    def adopt(self, x: Floats, clusters: Ints, budget: int) -> None:
        rows = tile(self, x, clusters, max(budget // 2, len(np.unique(clusters))))
        self.adopted(x[rows >= 0], rows[rows >= 0])

    def adopted(self, x: Floats, rows: Ints) -> None:
        """Remember the refit's samples in place of all but those of the clusters that it spared."""
        table, memory = self.table, self.memory
        entries, seen = living(table), int(table.head["seen"][0])
        m = np.count_nonzero(entries["adopted"])
        ids, owner = np.unique(entries["cluster"][:m], return_inverse=True)
        errors = np.nansum(((x - table.center[rows]) * table.inverse_scale) ** 2, axis=1)
        usual, deviation = measure(errors, rows, owner)
        entries["mean_distance"][:m], entries["distance_variance"][:m] = (
            np.maximum(usual, 1e-6),
            deviation**2,
        )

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
        spared = np.flatnonzero(~np.isin(memory.slots["cluster"][:filled], ids))
        slots = np.concatenate([memory.slots[spared], slots])
        memory = refilled(memory, slots, np.vstack([memory.samples[spared], x[keep]]))
        memory.state["regrouped"], memory.state["clock"] = seen, table.head["clock"]
        self.arrays.update(memory._asdict())

    def shift(self, x: Floats, row: int, share: float) -> None:
        super().shift(x, row, share)
        if self.settings.critic == "gated" and share > 0:
            arrival.remember(self.table, self.memory, x, row, 1.0)
