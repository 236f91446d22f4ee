"""The `density` learner."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.density import arrival, noise, renewal, scoring
from shoal_algorithms.online.density.constants import FIRST_SEARCH, UNUSUAL
from shoal_algorithms.online.density.memory import Memory, recall, store
from shoal_algorithms.online.density.state import (
    ADOPTED,
    State,
    blank_mixture,
    blank_state,
    is_sound,
)
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import Arrays, Table, living, own_rows, pick
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.fragments import join_all


class Density(Learner):
    """Answers by a Gaussian mixture, which is fitted again to recent samples when it worsens."""

    arrive = staticmethod(arrival.arrive)
    state: State

    def catch_up(self) -> None:
        state, progress = self.state, self.state.progress[0]
        if progress["rows"] >= progress["due"]:
            self.state = renewal.renew(self, state)
        elif progress["slots"] == len(state.anchors):
            self.state = state._replace(anchors=np.vstack([state.anchors] * 2))

    def configure(self, settings: LearnerSettings) -> None:
        if settings.k != self.settings.k:
            self.state.progress["due"] = FIRST_SEARCH
        super().configure(settings)

    def locate(self, x: Floats, out: Assignments) -> None:
        state = self.state
        own = state._replace(point=state.point.copy(), components=state.components.copy())
        scoring.locate(self.table, own, x, out)

    def locate_run(self, x: Floats, out: Assignments) -> None:
        rows = np.empty_like(x)
        join_all(self.state.fields.copy(), x, rows)
        self.locate(rows, out)

    def remembered(self) -> tuple[Floats, Ints]:
        """The samples (n, d) in memory, oldest first and moved along with drift, and their ids."""
        memory = recall(self.table, self.state)
        memory = memory.take(memory.rows >= 0)
        return memory.x, memory.clusters(self.table)

    def take_over(self, x: Floats, clusters: Ints) -> None:
        """Start from the rows in the table, and recent samples x (n, d) with the ids they got."""
        table, state = self.table, blank_state(self.n_features)
        if len(living(table)):
            nearest = _nearest_rows(table, x, self.registry.resolve_all(clusters))
            state = store(table, state, Memory(x, nearest).take(nearest >= 0))
            state.progress["rows"] = table.head["inherited"] + table.head["seen"]
            state.progress["limit"] = UNUSUAL if state.progress["rows"] >= FIRST_SEARCH else np.inf
            moves, each = np.diff(x, axis=0), state.progress["rows"] // max(len(x), 1)
            state.changes[:] = each * np.count_nonzero(np.abs(moves) > 0, axis=0)
            state.falls[:] = each * np.count_nonzero(moves < 0, axis=0)
            noise.pool_variances(table, state)
            noise.measure_rounding(state, table.reservoir)
        self.state = state

    def blank_state(self) -> State:
        return blank_state(self.n_features)

    def restored(self, saved: Arrays) -> State:
        if not is_sound(state := State(**saved), self.table):
            raise Refused("its mixture is inconsistent")
        return state

    def carry_over(self, old: Learner, columns: Ints) -> None:
        assert isinstance(old, Density)
        memory = recall(old.table, old.state)
        was, state = old.state, self.state
        state.progress[:] = was.progress
        for name in ("changes", "falls", "pooled", "floor"):
            getattr(state, name)[:] = pick(getattr(was, name), columns, 0)
        # As a young stream again, it is searched now and once the new features fill the memory.
        state.progress["rows"] = np.minimum(state.progress["rows"], len(was.samples))
        state.progress["due"] = FIRST_SEARCH
        self.state = store(self.table, state, Memory(pick(memory.x, columns, np.nan), memory.rows))

    def adopt(self, x: Floats, clusters: Ints, budget: int) -> None:
        self.state = self.state._replace(**blank_mixture(self.n_features))
        self.state.progress[["stored", "limit"]] = 0, UNUSUAL
        super().adopt(x, clusters, budget)
        self._hold_borders()

    def _hold_borders(self) -> None:
        """Keep still, as tiles are, the prototypes that touch. The others follow drift."""
        rows, own = living(self.table), own_rows(self.table)
        center, variance = self.table.center[own], self.table.variance[own] + scoring.TINY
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
