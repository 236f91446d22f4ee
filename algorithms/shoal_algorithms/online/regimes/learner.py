"""The `regimes` learner."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.lifecycle import drop_faded
from shoal_algorithms.online.regimes import arrival, memory, regrouping, seeding, slots
from shoal_algorithms.online.regimes.constants import (
    FIRST_TREE,
    LONGEST_WAIT,
    SHORTEST_WAIT,
    TRIAL,
)
from shoal_algorithms.online.regimes.following import enter, still_far
from shoal_algorithms.online.regimes.profiles import learn_memory, note_telling
from shoal_algorithms.online.regimes.state import (
    FIRST_LOOK,
    MARK,
    NONE,
    SAVED,
    State,
    assemble,
    blank_arrays,
    capacity,
    is_sound,
    with_context,
    with_slots,
)
from shoal_algorithms.online.table import Arrays, living, own_rows, pick
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Ticks
from shoal_algorithms.signal.readings import unclean


class Regimes(Learner):
    """Answers by the profiles of its regimes, which it redraws from a memory in hindsight."""

    arrive = staticmethod(arrival.arrive)
    state: State
    unsaved = State.__struct_fields__[len(SAVED) :]
    uses_context = True

    @property
    def context(self) -> int | None:
        """The `context` setting in samples, if it is given."""
        return int(self.state.progress["context"][0]) or None

    # Learning

    def resume(self, ticks: Ticks, at: int, out: Assignments) -> int:
        if self.state.progress["birth"][0] != NONE:
            self._decide_birth(ticks, at, out)
            return at + 1
        if arrival.is_due(self.state):
            self.look_back()
        else:
            self.state = memory.make_room(self.state)
        return at

    def _decide_birth(self, ticks: Ticks, at: int, out: Assignments) -> None:
        state = self.state
        scale, lag = state.progress[["birth", "lag"]].item()
        state.progress["birth"] = NONE
        # The run may be a gauge's first step, which only now shows how it is rounded.
        memory.measure_spans(state, memory.remembered(state)[0])
        novel = state.progress["slot"][0] == NONE or still_far(state, scale)
        if arrival.answer_waiting(self.table, state, ticks, bool(novel), out, at):
            self._add_regime(scale, lag)
        else:
            state.scales["run"] = 0

    def _add_regime(self, scale: int, lag: int) -> None:
        """Give the next slot to the latest row and the `lag` before it."""
        state = self.state
        progress, slot = state.progress[0], len(state.profiles)
        trial = progress["rows"] + TRIAL * max(state.scales["length"][scale], FIRST_LOOK)
        if progress["slot"] != NONE:
            note_telling(state, progress["slot"], scale)
            progress["due"] = min(progress["due"], max(trial, progress["earliest"]))
        self.state = state = with_slots(state, 1, trial)
        enter(state, slot, lag)
        learn_memory(state, progress["stored"] - 1 - lag)

    def look_back(self) -> None:
        """The offline step."""
        if self.settings.half_life:
            drop_faded(self.table)
        self.registry.drain()
        self._time_context()
        if self.state.progress["stored"][0]:
            memory.review_readings(self.state)
            self.state = regrouping.regroup(self, self.state)
        self._schedule()

    def _schedule(self) -> None:
        """The next offline step comes when the stream has doubled, or a regime's trial is over."""
        state = self.state
        progress, rows = state.progress[0], int(state.progress["rows"][0])
        trial = state.trials[state.trials > rows].min(initial=np.inf)
        doubled = rows + min(max(rows, FIRST_LOOK), LONGEST_WAIT * capacity(state))
        saved = max(progress["earliest"], rows - progress["stored"])  # by a quiet spell
        progress["earliest"] = saved + SHORTEST_WAIT * progress["stored"]
        progress["due"] = min(doubled, max(trial, progress["earliest"]))
        progress["deadline"] = np.inf

    def _time_context(self) -> None:
        """Turn a `context` in seconds into rows, once the stream has shown its rate."""
        progress, seconds = self.state.progress[0], self.settings.context_seconds
        if not seconds or progress["context"]:
            return
        now = self.table.head["time"][0]
        if now > progress["first_time"]:
            rate = (progress["rows"] - progress["first_row"]) / (now - progress["first_time"])
            self.state = with_context(self.state, max(round(seconds * rate), 1))
        elif now != progress["first_time"]:
            progress["first_time"], progress["first_row"] = now, progress["rows"]

    def configure(self, settings: LearnerSettings) -> None:
        if settings.k != self.settings.k:
            self.state.progress["due"], self.state.trials[:] = 0, 0
        super().configure(settings)

    def catch_up(self) -> None:
        if self.state.progress["rows"][0] >= self.state.progress["due"][0]:
            self.look_back()

    # Answering

    def locate(self, x: Floats, out: Assignments) -> None:
        arrival.locate(self.table, self._fresh(0), x, out)

    def locate_run(self, x: Floats, out: Assignments) -> None:
        arrival.locate_run(self.table, self._fresh(len(x)), x, out)

    def _fresh(self, rows: int) -> State:
        """A state that shares only the profiles, and has an empty memory with so much room."""
        own = {
            name: getattr(self.state, name).copy() for name in ("progress", "readings", "fields")
        }
        own["samples"] = np.empty((rows, self.n_features), np.float32)
        own["marks"], own["scales"] = np.zeros(rows, MARK), self.state.scales.copy()
        state = assemble(self.state._asdict() | own | {"before": np.empty_like(self.state.before)})
        state.progress[["rows", "stored", "slot", "age"]] = FIRST_TREE, 0, NONE, 0
        state.scales["run"], state.readings["last"] = 0, np.nan
        return state

    # Starting from other clusters

    def remembered(self) -> tuple[Floats, Ints]:
        """The samples (n, d) in memory, oldest first, and their ids."""
        state = self.state
        x, marks = memory.remembered(state)
        rows = slots.rows_of(self.table, state)[marks["slot"]]
        x = unclean(x, state.readings["total"], np.nan_to_num(state.readings["last"]))
        return x[rows >= 0], living(self.table)["cluster"][rows[rows >= 0]]

    def take_over(self) -> None:
        """Start from the rows in the table, with an empty memory."""
        self.state = seeding.take_over(self, self.state)

    def adopt(self, x: Floats, clusters: Ints, budget: int) -> None:
        """Clusters become regimes if those reproduce them. Otherwise they are tiled."""
        was = self.state
        self.state = seeding.adopt(self, was, x, clusters)
        if not seeding.is_faithful(self, x, clusters):
            self.state = seeding.emptied(was)
            super().adopt(x, clusters, budget)

    def carry_over(self, old: Learner, columns: Ints) -> None:
        assert isinstance(old, Regimes)
        was, kept = old.state, columns >= 0
        self.table.extra[:] = old.table.extra
        state = self.state._replace(progress=was.progress.copy(), trials=was.trials)
        state.readings[kept] = was.readings[columns[kept]]
        profiles = np.zeros_like(was.profiles, shape=(*was.profiles.shape[:2], len(columns)))
        profiles[..., kept] = was.profiles[..., columns[kept]]
        state = with_context(state._replace(profiles=profiles), self.context or old.context or 0)
        if np.array_equal(state.scales["end"], was.scales["end"]):
            state.profiles[:] = profiles
        n = was.progress["stored"][0]
        rows = pick(was.samples[:n], columns, np.nan), was.marks[:n]
        self.state = memory.with_rows(state, *memory.thinned(*rows, capacity(state)))
        state.progress["due"] = min(state.progress["due"], state.progress["rows"] + FIRST_TREE)

    def restart(self) -> None:
        state = self.state
        state.progress[["slot", "age", "first_time"]] = NONE, 0, np.nan
        state.scales["run"], state.fields[:], state.readings["last"] = 0, 0, np.nan

    # Saving

    def blank_state(self) -> State:
        context = self.settings.context
        blank = assemble(blank_arrays(self.n_features))
        return with_context(blank, context if isinstance(context, int) else 0)

    def restored(self, saved: Arrays) -> State:
        if not is_sound(saved, self.table.extra[own_rows(self.table), 0], self.n_features):
            raise Refused("its regimes are inconsistent")
        return assemble(saved)
