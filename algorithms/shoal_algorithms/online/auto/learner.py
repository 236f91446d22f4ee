"""The `auto` learner."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.auto import arrival, regrouping
from shoal_algorithms.online.auto.constants import JUMP, SHORT_STAY
from shoal_algorithms.online.auto.memory import Memory, store
from shoal_algorithms.online.auto.readings import TINY
from shoal_algorithms.online.auto.state import (
    BLOCKS,
    MIXTURE_ARRAYS,
    RUN_ARRAYS,
    State,
    blank_state,
    is_sound,
)
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import ROW, Arrays, living, own_rows, pick

NO_TIMES: Floats = np.empty(0)
NO_ROWS: Ints = np.empty(0, np.int64)
FAITHFUL = (
    0.85  # the share of a refit's labels that regimes must give, changes noticed late and all
)


class Auto(Learner):
    """Follows regimes while the stream stays in each, and a mixture while clusters interleave.

    `regimes` and `components` say how each answers, and `regrouping` how one hands over.
    """

    @property
    def state(self) -> State:
        return State._make(map(self.arrays.__getitem__, State._fields))

    @state.setter
    def state(self, state: State) -> None:
        self.arrays.update(zip(State._fields, state, strict=True))

    @property
    def context(self) -> int | None:
        samples = min(BLOCKS * int(self.arrays["run"]["block"][0]), 2**20)
        return samples if self.settings.context else None

    @property
    def uses_context(self) -> bool:
        return not self.arrays["run"]["mixed"][0]

    def learn(self, x: Floats, times: Floats, start: int, stop: int, out: Assignments) -> int:
        state = self.state
        run = state.run[0]
        # A fit comes before the next sample, so that the ids just answered still exist.
        if run["rows"] >= run["due"] or run["slots"] == len(state.anchors):
            self.registry.drain()
            self.state = regrouping.regroup(self, state)
            self.reserve(len(living(self.table)) + 1)
            return start
        return arrival.arrive(self.table, state, x, times, start, stop, out, arrival.LEARN, NO_ROWS)

    def locate(self, x: Floats, out: Assignments) -> None:
        self._answer(x, out, arrival.ALONE)

    def locate_run(self, x: Floats, out: Assignments) -> None:
        self._answer(x, out, arrival.RUN)

    def _answer(self, x: Floats, out: Assignments, task: int, taught: Ints = NO_ROWS) -> None:
        state = self.state
        if state.run["mixed"][0] and not len(state.components):  # prototypes that await a fit
            super().locate(x, out)
            return
        state = state._replace(**{name: getattr(state, name).copy() for name in RUN_ARRAYS})
        # A run starts in the regime that its first sample is most like, unless that is a fragment.
        if task == arrival.ALONE or 2 * np.isnan(x[:1]).sum() < self.n_features:
            state.run[["current", "home"]] = 0
            state.readings["pending"] = 0
        arrival.arrive(self.table, state, x, NO_TIMES, 0, len(x), out, task, taught)

    def blank_arrays(self) -> Arrays:
        return super().blank_arrays() | blank_state(self.settings, self.n_features)._asdict()

    def extra_columns(self) -> int:
        return 1

    def check(self) -> None:
        super().check()
        slots = self.table.extra[own_rows(self.table), 0]
        if not is_sound(self.state, blank_state(self.settings, self.n_features), slots):
            raise Refused("its regimes or its mixture are inconsistent")

    def carry_over(self, old: Learner, columns: Ints) -> None:
        assert isinstance(old, Auto)
        self.table.extra[:] = old.table.extra
        was, state = old.state, self.state
        state.readings[columns >= 0] = was.readings[columns[columns >= 0]]
        state = state._replace(
            run=was.run,
            members=was.members,
            clusters=was.clusters,
            anchors=pick(was.anchors, columns, 0.0),
            samples=pick(was.samples, columns, np.nan),
            profiles=np.zeros((len(was.profiles), *state.profiles.shape[1:])),
        )
        if was.window.shape[1] == state.window.shape[1]:
            names = "sums", "pooled", "profiles"
            state = state._replace(
                **{each: pick(getattr(was, each), columns, 0.0) for each in names}
            )
        else:  # windows hold other features now, so each regime is found anew by its levels
            state.run[["current", "home"]] = 0
        if was.run["mixed"][0]:
            state.run[["due", "calm"]] = 0
        self.state = state

    def restart(self, seen: int) -> None:
        state = self.state
        state.run[["current", "home"]] = 0
        state.readings[["seen", "pending"]] = 0

    def upgrade(self, arrays: Arrays, extra: Floats) -> None:
        """The prototypes answer as they did until the next sample, when the mixture is fitted."""
        self.arrays["reservoir"] = arrays["reservoir"]
        table, state = self.table, self.state
        rows, filled = living(table), int(arrays["state"]["filled"][0])
        if not len(rows):
            return
        table.extra[own_rows(table), 0] = (1 + np.arange(len(rows))) * ~rows["adopted"]
        seen = table.head["seen"][0]
        state.run[["mixed", "rows", "due", "age", "switching"]] = True, seen, 0, seen, 0.5
        x, clusters = arrays["samples"][:filled], arrays["slots"]["cluster"][:filled]
        state.readings[["ups", "downs", "count"]] = seen
        ordered = np.diff(np.sort(x, axis=0), axis=0)
        step = np.where(ordered > 0, ordered, np.inf).min(axis=0, initial=np.inf)
        state.readings["least"] = np.where(step < np.inf, step, 0)
        state.readings["tied"] = (ordered == 0).sum(axis=0) > len(x) / 2
        state.readings["step"] = state.readings["least"] * state.readings["tied"]
        # The fit starts from the clusters, since there are too many prototypes for components.
        ids, first = np.unique(rows["cluster"], return_index=True)
        own = np.isin(clusters, np.setdiff1d(ids, rows["cluster"][rows["adopted"]]))
        memory = Memory(x[own], clusters[own], first[np.searchsorted(ids, clusters[own])])
        anchors = np.vstack([state.anchors[:1], table.center[own_rows(table)]])
        state = state._replace(anchors=anchors, profiles=state.profiles[:0])
        state.run["due"] = seen
        self.state = store(self, state, memory)

    def adopt(self, x: Floats, clusters: Ints, budget: int) -> None:
        """Clusters that stay become regimes, if those reproduce them. Any others are tiled."""
        state = self.state
        state.run[["stored", "current", "home"]] = 0
        stays = np.count_nonzero(np.diff(clusters)) < len(x) / SHORT_STAY
        if not (stays and self._adopt_regimes(x, clusters)):
            self.state = state
            super().adopt(x, clusters, budget)
            self._hold_borders()

    def _hold_borders(self) -> None:
        """Keep still, as tiles are, the prototypes that touch. The others follow drift."""
        rows, own = living(self.table), own_rows(self.table)
        center, variance = self.table.center[own], self.table.variance[own] + TINY
        for row in np.flatnonzero(~rows["tile"]).tolist():
            squares = ((center - center[row]) ** 2 / variance[row]).sum(axis=1)
            rows["tile"][row] = np.count_nonzero(squares < JUMP**2 / 2) > 1

    def _adopt_regimes(self, x: Floats, clusters: Ints) -> bool:
        ids, taught = np.unique(clusters, return_inverse=True)
        members = [x[taught == row] for row in range(len(ids))]
        present = np.array([(~np.isnan(each)).sum(axis=0) for each in members])
        center = np.array([np.nansum(each, axis=0) for each in members]) / np.maximum(present, 1)
        squares = [
            np.nansum((each - at) ** 2, axis=0) for each, at in zip(members, center, strict=True)
        ]
        rows, was = np.zeros(len(ids), ROW), self.state
        rows["cluster"], rows["pinned"], rows["gappy"] = ids, True, np.isnan(x).any()
        rows["count"] = rows["weight"] = np.bincount(taught)
        rows["stamp"], rows["last_time"] = self.table.head["clock"], np.nan
        new = {
            "rows": rows,
            "center": center,
            "variance": squares / np.maximum(present, 1),
            "coverage": present / rows["count"][:, None],
            # After the old slots, which the rows that the refit spares still name.
            "extra": was.run["slots"] + np.arange(len(ids), dtype=np.float64)[:, None],
        }
        rows["mean_distance"] = np.sqrt(new["variance"] @ self.table.inverse_scale**2)
        self.registry.set_rows(own=new, spare=1)
        self.table.rules["adopted"] = False
        blank, used = blank_state(self.settings, self.n_features), was.run["slots"][0]
        state = was._replace(
            run=was.run.copy(),
            readings=was.readings.copy(),
            pooled=blank.pooled,
            anchors=np.vstack([was.anchors[:used], center]),
            clusters=np.append(was.clusters[:used], ids),
            profiles=np.zeros((used + len(ids), *blank.profiles.shape[1:])),
            **{name: getattr(blank, name) for name in MIXTURE_ARRAYS},
        )
        state.profiles[: len(was.profiles[:used])] = was.profiles[:used]
        state.run[["mixed", "stride", "switching", "slots"]] = False, 1, 0, used + len(ids)
        state.readings[["count", "seen", "jitter"]] = 0
        out, rows_seen = Assignments.empty(len(x)), state.run["rows"].copy()
        arrival.arrive(self.table, state, x, NO_TIMES, 0, len(x), out, arrival.RUN, taught)
        state.run["rows"], state.readings["changed"] = rows_seen, rows_seen
        state.readings["seen"] = np.minimum(state.readings["seen"], self.table.head["seen"])
        self.state = state
        self.locate_run(x, out)
        return bool(
            np.mean(out.cluster == taught) >= FAITHFUL and out.novel.mean() < 1 / SHORT_STAY
        )

    def shift(self, x: Floats, row: int, share: float) -> None:
        super().shift(x, row, share)
        if self.settings.critic == "gated" and share > 0 and self.table.extra[row, 0]:
            arrival.remember(self.table, self.state, x, row)
