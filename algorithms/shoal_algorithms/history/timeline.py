"""A model's history: its logs of episodes and usage, and what it knows of the rows that have left.

A service moves the closed rows to its own store with `take_closed`. Otherwise the newest stay here.
"""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import msgspec
import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused
from shoal_algorithms.history import logs, packing, stays
from shoal_algorithms.history.logs import OWN_NAME, Logs, Part, Records, cells, concatenated, reach
from shoal_algorithms.history.stays import NO_CHANGE, Change
from shoal_algorithms.history.totals import Total, Totals
from shoal_algorithms.native import Many
from shoal_algorithms.signal.clock import NO_TIME, Ticks

Resolve = Callable[[int], int]  # an old id to today's
Stay = tuple[int, float, int, int]  # see `stays.stay_up_to`; its cluster is -1 if there is none

# A row of usage is one regime in one quarter of an hour: a year of 64 regimes in every quarter.
MAX_ROWS: dict[Part, int] = {"episodes": 200_000, "usage": 2_250_000}
PAGE_ROWS = 128  # rows are taken in multiples of this

_SPARE_ROWS = 64
_MOST_UNCOUNTED = 1024  # samples that a large push appends at a time
_BRIEF_STAYS = 10  # samples, on average, under which a stream has no regimes in time
_BRIEF_KEPT = 16  # of its counted episodes that are saved
_MOST_LABELS = 2**16
_NO_STAY: Stay = -1, NO_TIME, -1, -1
_STAY = np.dtype([("cluster", "i8"), ("since", "f8"), ("before", "i8"), ("former", "i8")])
_NO_MARKS = np.zeros(0, stays.MARK)


class Notes(msgspec.Struct, array_like=True):
    """What a history keeps beside its rows."""

    labels: list[str | None] = msgspec.field(default_factory=lambda: [None])
    """By code: those that samples had in place of their cluster's name."""
    brief: list[int] = []
    """Named clusters that are only ever passed through, whose samples are therefore no blips."""
    taken: dict[Part, int] = msgspec.field(default_factory=lambda: dict.fromkeys(MAX_ROWS, 0))
    """How many rows have ever left each log."""
    sizes: dict[int, int] = {}
    """The samples of each cluster in the rows of usage that have left."""
    reached: float = NO_TIME
    """No row that has left reaches past this time."""
    dormant: bool = False
    """It was told by other rules, and is shown as it was until the model next changes."""
    rewrites: int = 0
    edits: int = 0
    """Changes to the model that are no samples."""
    told_seq: int = 0
    """With the next two, how the model stood at the last rewrite."""
    told_edits: int = 0
    told_redrawn: dict[int, int] = {}


class _Saved(msgspec.Struct, array_like=True):
    state: bytearray
    totals: tuple[Total, ...]
    latest: list[float]
    notes: Notes
    rows: dict[Part, bytes]


class Timeline:
    def __init__(self, seq: int = 0) -> None:
        self.totals, self.notes = Totals(), Notes()
        self._start(np.zeros(1, logs.STATE))
        self.state["seq"], self.state["announced"] = seq, -1

    def _start(self, states: Records) -> None:
        """Go on from this state, with room for its rows."""
        self.state, rooms = states[0], []
        for part in MAX_ROWS:
            rows = int(self.state[part]) + _SPARE_ROWS
            rooms.append(np.empty((rows, self.row_type(part).itemsize // 8)))
        self._logs = Logs(states, rooms[0], rooms[1], self.totals.hourly)

    @property
    def seq(self) -> int:
        """Of the next sample."""
        return int(self.state["seq"])

    # Samples

    def marks(self, clusters: Ints, own: Sequence[str | None]) -> Records:
        """Rows of `stays.MARK` for samples with these clusters and `own_labels`."""
        marks, known = np.zeros(len(clusters), stays.MARK), self.notes.labels
        if any(own):
            known += [label for label in dict.fromkeys(own) if label not in known]
            del known[_MOST_LABELS:]
            codes = {label: code for code, label in enumerate(known)}
            marks["label"] = [codes.get(label, OWN_NAME) for label in own]
            marks["firm"] = marks["label"] != OWN_NAME
        for cluster in self.notes.brief:
            marks["firm"] |= clusters == cluster
        return marks

    def add_up(self, totals: Sequence[Total]) -> None:
        """Keep these totals from now on. Until a rewrite, the past of a new one is not known."""
        if tuple(totals) == self.totals.totals:
            return
        self.count()
        held, names = {part: self.held(part) for part in MAX_ROWS}, self.totals.names
        self.totals = Totals(totals)
        self._logs = self._logs._replace(hourly=self.totals.hourly)
        for part, rows in held.items():
            self.hold(part, self.aligned(part, rows, names))
        self.outdate()

    # Whether it needs a rewrite

    def outdate(self) -> None:
        """Note that past samples may now have other answers."""
        self.notes.edits += 1
        self.notes.dormant = False

    def is_outdated(self, redrawn: Mapping[int, int]) -> bool:
        """Whether something has happened that changes the past. `redrawn` is the registry's."""
        notes = self.notes
        changed = notes.edits != notes.told_edits or redrawn != notes.told_redrawn
        return not notes.dormant and (changed or bool(self.state["unsettled"]))

    def mark_told(self, redrawn: Mapping[int, int]) -> None:
        notes, self.state["unsettled"] = self.notes, False
        notes.told_seq, notes.told_edits, notes.told_redrawn = self.seq, notes.edits, dict(redrawn)
        notes.rewrites += 1

    # Reading

    def stay_at(self, time: float) -> Stay:
        """The one that leads up to the sample of this time, if that sample's row is here."""
        at = stays.row_at(self._logs, time)
        return stays.stay_up_to(self._logs, at) if at >= 0 else _NO_STAY

    def resolved(self, stay: Stay, resolve: Resolve) -> tuple[int, float]:
        """Today's id for a stay, and when it began, now that clusters may have been merged."""
        cluster, since, before, former = stay
        cluster = resolve(cluster)
        while before >= 0 and resolve(former) == cluster:
            _, since, before, former = stays.stay_up_to(self._logs, before)
        return cluster, since

    def rows(self, part: Part) -> Records:
        """A log's rows after the taken ones, with even the latest sample counted."""
        final = copy.copy(self)
        final.notes = Notes()
        final._start(self._logs.states.copy())
        for each in MAX_ROWS:
            final._cells(each)[:] = self._cells(each)
        final.count(0, 0)
        return final.held(part)

    def sizes(self, resolve: Resolve) -> Counter[int]:
        """How many samples each cluster has had."""
        sizes: Counter[int] = Counter()
        uncounted = self.held("episodes")[self._counted() :]
        for found in self.notes.sizes, _sizes(self.held("usage")), _sizes(uncounted):
            for cluster, samples in found.items():
                sizes[resolve(cluster)] += samples
        return sizes

    # Rows

    def row_type(self, part: Part) -> np.dtype[np.void]:
        return logs.row_type(part, len(self.totals.names))

    def held(self, part: Part) -> Records:
        """The rows that are here, as they are. They change with the next sample."""
        return np.ndarray(self.state[part], self.row_type(part), getattr(self._logs, part))

    def hold(self, part: Part, rows: Records, spare: int = _SPARE_ROWS) -> None:
        """Put these in the place of those."""
        log = np.empty((len(rows) + spare, rows.itemsize // 8))
        self.state[part], log[: len(rows)] = len(rows), cells(rows)
        self._logs = self._logs._replace(**{part: log})

    def aligned(self, part: Part, rows: Records, names: Sequence[str]) -> Records:
        """Rows whose totals had these names, with today's."""
        if tuple(names) == self.totals.names:
            return rows
        own = cells(rows)[:, : logs.row_type(part, 0).itemsize // 8]
        table = np.hstack([own, self.totals.aligned(rows["totals"], names)])
        return np.ndarray(len(rows), self.row_type(part), np.ascontiguousarray(table))

    def count(self, singles: int = logs.SINGLES, pieces: int = logs.PIECES) -> None:
        """Count all but the newest samples into usage. When that is done changes no outcome."""
        while not logs.count(self._logs, singles, pieces):
            self._make_room("usage", 0)

    def take_closed(self, part: Part) -> Records:
        """Remove and return whole pages of the rows to which no later sample will add."""
        self.count()
        closed = max((self._counted() if part == "episodes" else int(self.state[part])) - 1, 0)
        if part == "usage" and closed >= PAGE_ROWS:  # the last quarter's rows are all open
            starts = self.held(part)["start"]
            closed = int(np.flatnonzero(starts != starts[-1]).max(initial=-1)) + 1
        return self._take(part, closed - closed % PAGE_ROWS)

    def reopen(self, part: Part, rows: Records) -> None:
        """Take back the newest of the rows that have left."""
        self.hold(part, concatenated([rows, self.held(part)]))
        if part == "usage":
            self.notes.sizes = Counter(self.notes.sizes) - _sizes(rows)

    def _cells(self, part: Part) -> Floats:
        log: Floats = getattr(self._logs, part)
        return log[: self.state[part]]

    def _counted(self) -> int:
        """The rows of episodes that usage has."""
        return int(self.state["episodes"] - self.state["pieces"] - self.state["singles"])

    def _take(self, part: Part, count: int) -> Records:
        rows, notes = self.held(part), self.notes
        if count:
            self.hold(part, rows[count:])
            notes.taken[part] += count
            notes.reached = max(notes.reached, float(reach(rows[:count]).max()))
            if part == "usage":
                notes.sizes = Counter(notes.sizes) + _sizes(rows[:count])
        return rows[:count]

    def _make_room(self, part: Part, rows: int) -> None:
        size = int(self.state[part])
        if size + rows + _SPARE_ROWS // 2 > len(getattr(self._logs, part)):
            closed = self._counted() if part == "episodes" else size
            self._take(part, max(closed - MAX_ROWS[part], 0))
            self.hold(part, self.held(part), rows + size // 2 + _SPARE_ROWS)

    # Saving

    def to_bytes(self, whole: bool) -> bytes:
        """Unless `whole`, a stream that switches all the time saves only its newest episodes."""
        self.count()
        notes, counted, totals = self.notes, self._counted(), self.totals
        is_restless = self.seq < _BRIEF_STAYS * (notes.taken["episodes"] + counted)
        most = _BRIEF_KEPT if is_restless and not whole else MAX_ROWS["episodes"]
        states, rows = self._logs.states, {part: self._cells(part) for part in MAX_ROWS}
        if (dropped := counted - most) > 0:
            states, rows["episodes"] = states.copy(), rows["episodes"][dropped:]
            states["episodes"] -= dropped
            taken = notes.taken | {"episodes": notes.taken["episodes"] + dropped}
            notes = msgspec.structs.replace(notes, taken=taken)
        state = bytearray(states.tobytes())
        packed = {part: packing.pack(table) for part, table in rows.items()}
        return _encode(_Saved(state, totals.totals, totals.latest.tolist(), notes, packed))

    @classmethod
    def from_bytes(cls, data: bytes | memoryview, n_features: int) -> Self:
        saved, timeline = _decode(data), cls.__new__(cls)
        states = np.frombuffer(saved.state, logs.STATE)
        size, usage, pieces, singles, *_ = states.item()
        # No two rows are alike, so every row has taken a byte or more.
        fits = 0 <= pieces <= pieces + singles <= size <= len(data) and 0 <= usage <= len(data)
        if not fits or any(total.column >= n_features for total in saved.totals):
            raise Refused("its history is damaged")
        timeline.totals, timeline.notes = Totals(saved.totals), saved.notes
        timeline.totals.latest[:] = saved.latest
        timeline._start(states)
        for part in MAX_ROWS:
            table = timeline._cells(part)
            packing.unpack(saved.rows[part], table, len(table))
        return timeline


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Saved).decode


def update_all(
    histories: Sequence[Timeline],
    x: Floats,
    ticks: Ticks,
    clusters: Ints,
    lags: Ints,
    marks: Records | None,
    bounds: Ints,
) -> dict[int, list[Change]]:
    """Give each history m its answered samples, from `bounds[m]` on. Returns the changes by m."""
    readings = x
    if adding := [(m, each.totals) for m, each in enumerate(histories) if each.totals.names]:
        readings = np.empty((len(x), max(len(totals.names) for _, totals in adding)))
        for m, totals in adding:
            own = slice(bounds[m], bounds[m + 1])
            totals.read(x[own], ticks["time"][own].copy(), readings[own])
    marks = _NO_MARKS if marks is None else marks
    return follow_all(histories, readings, ticks, clusters, lags, marks, bounds)


def follow_all(
    histories: Sequence[Timeline],
    readings: Floats,
    ticks: Ticks,
    clusters: Ints,
    lags: Ints,
    marks: Records,
    bounds: Ints,
) -> dict[int, list[Change]]:
    """The same, given only the readings that are added up."""
    changes: dict[int, list[Change]] = {}
    all_logs, done = Many([each._logs for each in histories]), 0
    while done < len(ticks):
        m, done, change = stays.follow(
            all_logs, bounds, ticks, clusters, lags, marks, readings, done
        )
        if change != NO_CHANGE:
            changes.setdefault(m, []).append(change)
        elif m >= 0:
            history = histories[m]
            history.count()
            history._make_room("episodes", min(int(bounds[m + 1]) - done, _MOST_UNCOUNTED))
            all_logs[m] = history._logs
    return changes


def last_stays(histories: Sequence[Timeline]) -> list[Stay]:
    """For each history, the one that leads up to the sample that came last."""
    found: Records = np.empty(len(histories), _STAY)
    _find_last_stays(Many([each._logs for each in histories]), found)
    return list(found.tolist())


@kernel
def _find_last_stays(histories: Many[Logs], found: Records) -> None:
    for m in range(len(found)):
        last, row = histories[m].states[0]["episodes"] - 1, found[m]
        stay = stays.stay_up_to(histories[m], last) if last >= 0 else _NO_STAY
        row["cluster"], row["since"], row["before"], row["former"] = stay


def own_labels(
    clusters: Ints, labels: list[str | None], names: Mapping[int, str]
) -> list[str | None]:
    """Each sample's label where that is not its cluster's name, and else None."""
    named = list(map(names.get, clusters.tolist()))
    if named == labels:  # the usual case, and quicker
        return [None] * len(labels)
    return [None if label == name else label for name, label in zip(named, labels, strict=True)]


def _sizes(rows: Records) -> Counter[int]:
    clusters, places = np.unique(rows["cluster"], return_inverse=True)
    samples = np.bincount(places, rows["samples"]).astype(np.int64)
    return Counter(dict(zip(clusters.tolist(), samples.tolist(), strict=True)))
