"""Episodes and time in each regime, as two logs that only grow at their ends.

A service moves the closed rows to its own store with `take_closed`. Otherwise the newest stay here.
"""

import copy
from collections.abc import Callable
from typing import Literal, Self

import msgspec
import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.monitor import stays
from shoal_algorithms.monitor.stays import NO_TIME, PIECES, RING, Records

Log = Literal["episodes", "usage"]
Resolve = Callable[[int], int]  # an old id to today's

ROW_TYPES: dict[Log, np.dtype[np.void]] = {"episodes": stays.EPISODE, "usage": stays.USAGE}
# A row of usage is one regime in one quarter of an hour: a year of 64 regimes in every quarter.
MAX_ROWS: dict[Log, int] = {"episodes": 200_000, "usage": 2_250_000}

_WORTH_TAKING = 128
_SPARE_ROWS = 32
_BRIEF_STAYS = 10  # samples, on average, under which a stream has no regimes in time
_BRIEF_STAYS_SAVED = 128

JOINED = np.dtype(
    [("cluster", "<i8"), ("start_seq", "<i8"), ("end_seq", "<i8"), ("start", "<f8"), ("end", "<f8")]
)


class SavedTimeline(msgspec.Struct):
    state: bytes
    ring: bytes
    pieces: bytes
    rows: dict[Log, bytes]
    taken: dict[Log, int]


class Timeline:
    def __init__(self, seq: int = 0) -> None:
        self._states = np.zeros(1, stays.STATE)
        self.state = self._states[0]
        self.state["seq"] = seq
        for name in ("cluster", "former", "announced"):
            self.state[name] = -1
        self.state["clock"] = self.state["first_time"] = self.state["since"] = NO_TIME
        self._ring = np.zeros(RING, stays.RECENT)
        self._pieces = np.zeros(PIECES, stays.EPISODE)
        self._rows = {log: np.zeros(_SPARE_ROWS, dtype) for log, dtype in ROW_TYPES.items()}
        self._changes = np.zeros(4, stays.CHANGE)
        self.taken: dict[Log, int] = dict.fromkeys(ROW_TYPES, 0)
        """How many rows of each log came before those that are here."""

    def update(
        self, times: Floats, clusters: Ints, lags: Ints
    ) -> list[tuple[int, float, int, int, int]]:
        """Take answers, and return the changes of regime as rows of `stays.CHANGE`."""
        changes: list[tuple[int, float, int, int, int]] = []
        done = 0
        while True:
            episodes, usage = self._rows.values()
            done = stays.follow(
                self._states,
                self._ring,
                self._pieces,
                episodes,
                usage,
                self._changes,
                times,
                clusters,
                lags,
                done,
            )
            if count := self.state["changes"]:
                changes += self._changes[:count].tolist()
                self.state["changes"] = 0
            if done == len(times):
                return changes
            self._make_room()

    def present(self, resolve: Resolve) -> tuple[int, float] | tuple[None, None]:
        """The regime of the latest sample, and when that stay began."""
        state = self.state
        if (cluster := int(state["cluster"])) < 0:
            return None, None
        cluster = resolve(cluster)
        merged = resolve(int(state["former"])) == cluster
        return cluster, float(state["former_since" if merged else "since"])

    def rows(self, log: Log) -> Records:
        """The rows after the `taken` ones, up to the latest sample."""
        final = copy.copy(self)
        final._states = self._states.copy()
        final.state = final._states[0]
        final._rows = {name: self._copy(name, self.state[name], RING) for name in ROW_TYPES}
        final.taken = dict(self.taken)
        pieces = _with_room(self._pieces.data, stays.EPISODE, 0)
        while not stays.count_waiting(final._states, self._ring, pieces, *final._rows.values()):
            final._make_room(trim=False)
        return final._rows[log][: final.state[log]]

    def take_closed(self, log: Log) -> Records:
        """Remove and return the rows that will not change again, once there is a page of them."""
        rows = self._rows[log][: self.state[log]]
        closed = len(rows) - 1
        if log == "usage" and closed >= _WORTH_TAKING:
            closed = int(np.searchsorted(rows["start"], rows["start"][-1]))
        if closed < _WORTH_TAKING:
            return rows[:0]
        self._keep_newest(log, len(rows) - closed, _SPARE_ROWS)
        return rows[:closed]

    def _make_room(self, trim: bool = True) -> None:
        for log, rows in self._rows.items():
            size = int(self.state[log])
            if size + _SPARE_ROWS // 2 > len(rows):
                kept = min(size, MAX_ROWS[log]) if trim else size
                self._keep_newest(log, kept, kept + _SPARE_ROWS)

    def _keep_newest(self, log: Log, kept: int, spare: int) -> None:
        self._rows[log] = self._copy(log, kept, spare)
        self.taken[log] += int(self.state[log]) - kept
        self.state[log] = kept

    def _copy(self, log: Log, newest: int, spare: int) -> Records:
        size = self.state[log]
        return _with_room(self._rows[log][size - newest : size].data, ROW_TYPES[log], spare)

    def save(self, whole: bool) -> SavedTimeline:
        """Unless `whole`, a stream that switches all the time saves only its newest episodes."""
        states, taken, rows = self._states.copy(), dict(self.taken), {}
        for log in ROW_TYPES:
            size, most = int(self.state[log]), MAX_ROWS[log]
            ever = taken[log] + size
            if log == "episodes" and not whole and self.state["seq"] < _BRIEF_STAYS * ever:
                most = _BRIEF_STAYS_SAVED
            states[log] = kept = min(size, most)
            rows[log], taken[log] = self._rows[log][size - kept : size].tobytes(), ever - kept
        rings = self._ring.tobytes(), self._pieces.tobytes()
        return SavedTimeline(states.tobytes(), *rings, rows, taken)

    @classmethod
    def load(cls, saved: SavedTimeline) -> Self:
        timeline = cls()
        timeline._states[:] = np.frombuffer(saved.state, stays.STATE)
        timeline._ring = _with_room(saved.ring, stays.RECENT, 0).reshape(RING)
        timeline._pieces = _with_room(saved.pieces, stays.EPISODE, 0).reshape(PIECES)
        state = timeline.state
        for log, dtype in ROW_TYPES.items():
            timeline._rows[log] = _with_room(saved.rows[log], dtype, _SPARE_ROWS)
            timeline.taken[log] = saved.taken[log]
            state[log] = len(saved.rows[log]) // dtype.itemsize
        pieces = state["next_piece"] - state["oldest_piece"]
        counts_fit = 0 <= state["waiting"] <= RING and 0 <= pieces <= PIECES
        if not counts_fit or state["changes"] or state["steps"] < 0:
            raise Refused("its timeline is damaged")
        return timeline


def _with_room(data: bytes | memoryview, dtype: np.dtype[np.void], spare: int) -> Records:
    # Through bytes, since NumPy copies packed records field by field.
    return np.frombuffer(bytearray().join((data, bytes(spare * dtype.itemsize))), dtype)


def todays_ids(rows: Records, resolve: Resolve) -> Ints:
    clusters = rows["cluster"].astype(np.int64)
    distinct = np.unique(clusters)
    today = np.array([resolve(cluster) for cluster in distinct.tolist()], np.int64)
    return today[np.searchsorted(distinct, clusters)]


def join_episodes(rows: Records, resolve: Resolve) -> Records:
    """Rows of the log as episodes of type `JOINED`: neighbours that now share an id are one."""
    clusters = todays_ids(rows, resolve)
    first = np.flatnonzero(rows["resumed"] | (np.diff(clusters, prepend=-1) != 0))
    last = np.append(first[1:], len(rows))[: len(first)] - 1
    joined = np.empty(len(first), JOINED)
    joined["cluster"] = clusters[first]
    joined["start_seq"], joined["start"] = rows["start_seq"][first], rows["start"][first]
    joined["end_seq"] = rows["start_seq"][last] + rows["length"][last] - 1
    joined["end"] = rows["end"][last]
    return joined
