"""The `density` learner."""

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.density import arrival, noise, renewal, scoring
from shoal_algorithms.online.density.constants import FIRST_SEARCH, UNUSUAL
from shoal_algorithms.online.density.memory import Memory, recall, store
from shoal_algorithms.online.density.state import (
    ADOPTED,
    IGNORED,
    State,
    blank_scratch,
    blank_state,
    is_sound,
    without_mixture,
)
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import Arrays, Table, living, own_rows, pick
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.fragments import join_all

IDLE_SLOTS = 256  # of clusters that have ended


class Density(Learner):
    """Answers by a Gaussian mixture, which is fitted again to recent samples when it worsens."""

    arrive = staticmethod(arrival.arrive)
    state: State
    unsaved = ("row", "gap", "point", "costs")

    def catch_up(self) -> None:
        state, progress = self.state, self.state.progress[0]
        full = progress["slots"] == len(state.anchors)
        # Only a search frees slots, and under a gated critic none may ever be due.
        wasteful = full and progress["slots"] > len(living(self.table)) + IDLE_SLOTS
        if wasteful or progress["rows"] >= progress["due"]:
            self.state = renewal.renew(self, state)
        elif full:
            self.state = state._replace(anchors=np.vstack([state.anchors] * 2))

    def configure(self, settings: LearnerSettings) -> None:
        if settings.k != self.settings.k:
            self.state.progress[["due", "routine"]] = FIRST_SEARCH, False
        super().configure(settings)

    def locate(self, x: Floats, out: Assignments) -> None:
        state = self.state
        scratch = blank_scratch(self.n_features, len(state.components))
        scoring.locate(self.table, state._replace(**scratch), x, out)  # beside any other reader

    def locate_run(self, x: Floats, out: Assignments) -> None:
        rows = np.empty_like(x)
        join_all(self.state.fields.copy(), x, rows)
        self.locate(rows, out)

    def remembered(self) -> tuple[Floats, Ints]:
        """The samples (n, d) in memory, oldest first and moved along with drift, and their ids.

        Counters are given as 0.
        """
        memory = recall(self.table, self.state)
        memory.x[:, self.state.floor == IGNORED] = 0
        memory = memory.take(memory.rows >= 0)
        return memory.x, living(self.table)["cluster"][memory.rows]

    def take_over(self, x: Floats, clusters: Ints) -> None:
        """Start from the rows in the table, and recent samples x (n, d) with the ids they got."""
        table, state = self.table, blank_state(self.n_features)
        if len(living(table)):
            nearest = _nearest_rows(table, x, self.registry.resolve_all(clusters))
            memory = Memory(x, nearest).take(nearest >= 0)
            state = store(table, state, memory, overlapping=True)
            state.progress["rows"] = table.head["inherited"] + table.head["seen"]
            state.progress["limit"] = UNUSUAL if state.progress["rows"] >= FIRST_SEARCH else np.inf
            noise.pool_variances(table, state)
            noise.measure_floor(table, state, memory)
        self.state = state

    def blank_state(self) -> State:
        return blank_state(self.n_features)

    def restored(self, saved: Arrays) -> State:
        scratch = blank_scratch(self.n_features, len(saved["components"]))
        if not is_sound(state := State(**saved, **scratch), self.table):
            raise Refused("its mixture is inconsistent")
        return state

    def carry_over(self, old: Learner, columns: Ints) -> None:
        assert isinstance(old, Density)
        memory = recall(old.table, old.state)
        was, state = old.state, self.state
        state.progress[:] = was.progress
        state.progress["dimensions"] = 0  # there is no mixture until the next search
        state.pooled[:], state.floor[:] = pick(was.pooled, columns, 0), pick(was.floor, columns, 0)
        # As a young stream again, it is searched now and once the new features fill the memory.
        state.progress["rows"] = np.minimum(state.progress["rows"], len(was.samples))
        state.progress[["due", "routine"]] = FIRST_SEARCH, False
        memory = Memory(pick(memory.x, columns, np.nan), memory.rows)
        self.state = store(self.table, state, memory, overlapping=True)

    def adopt(self, x: Floats, clusters: Ints, budget: int) -> None:
        self.state = without_mixture(self.state)
        self.state.progress[["stored", "limit"]] = 0, UNUSUAL
        super().adopt(x, clusters, budget)
        self._hold_borders()

    def _hold_borders(self) -> None:
        """Keep still, as tiles are, the prototypes that touch. The others follow drift."""
        rows, own = living(self.table), own_rows(self.table)
        center, variance = self.table.center[own], self.table.variance[own] + TINY
        for row in np.flatnonzero(~rows["tile"]).tolist():
            squares = ((center - center[row]) ** 2 / variance[row]).sum(axis=1)
            rows["tile"][row] = np.count_nonzero(squares < 2 * UNUSUAL**2) > 1

    def shift(self, x: Floats, row: int, share: float) -> None:
        super().shift(x, row, share)
        slot = int(self.table.extra[row, 0])
        if self.settings.critic == "gated" and share > 0 and slot != ADOPTED:
            self.state.progress["rows"] += 1
            arrival.remember(self.state, x, slot)


def _nearest_rows(table: Table, x: Floats, clusters: Ints) -> Ints:
    """Each sample's nearest row in its own cluster. It is -1 for a blank one, or a refit's."""
    rows, nearest = living(table), np.full(len(x), -1)
    least = np.where(np.isnan(x).all(axis=1), -np.inf, np.inf)
    for row in np.flatnonzero(~rows["adopted"]).tolist():
        own = np.flatnonzero(clusters == rows["cluster"][row])
        gaps = np.nansum(((x[own] - table.center[row]) * table.inverse_scale) ** 2, axis=1)
        nearest[own[gaps < least[own]]] = row
        least[own] = np.minimum(gaps, least[own])
    return nearest
