"""A model's history: its recent samples, and its logs of episodes and usage.

A service moves the closed rows to its own store with `take_closed`. Otherwise the newest stay here.
"""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, Self

import msgspec
import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.history import stays
from shoal_algorithms.history.logs import (
    EPISODE,
    OWN_NAME,
    QUARTER,
    ROWS_A_PIECE,
    USAGE,
    Log,
    Records,
)
from shoal_algorithms.history.totals import Total, Totals
from shoal_algorithms.signal.clock import NO_TIME, Ticks

Part = Literal["recent", "episodes", "usage"]
Resolve = Callable[[int], int]  # an old id to today's
Change = tuple[int, float, int, int, int]  # a row of `stays.CHANGE`

ROW_TYPES: dict[Part, np.dtype[np.void]] = {"recent": EPISODE, "episodes": EPISODE, "usage": USAGE}
# A row of usage is one regime in one quarter of an hour: a year of 64 regimes in every quarter.
MAX_ROWS: dict[Part, int] = {"episodes": 200_000, "usage": 2_250_000}
PAGE_ROWS = 128  # rows are taken in multiples of this

_SPARE_ROWS = 32
_BRIEF_STAYS = 10  # samples, on average, under which a stream has no regimes in time
_BRIEF_KEPT = 16  # of its episodes that are saved, beside the recent samples
_MOST_LABELS = 2**16
_NO_MARKS = np.zeros(0, stays.MARK)


class Notes(msgspec.Struct):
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


class Saved(msgspec.Struct):
    state: bytes
    rows: dict[Part, bytes]
    totals: tuple[Total, ...]
    latest: list[float]
    notes: Notes


class Timeline:
    def __init__(self, seq: int = 0) -> None:
        self._states = np.zeros(1, stays.STATE)
        self.state = self._states[0]
        self.state["seq"], self.state["announced"] = seq, -1
        self.totals, self.notes = Totals(), Notes()
        self._changes = np.zeros(_SPARE_ROWS, stays.CHANGE)
        self._logs: dict[Part, Log] = {}
        for part in ROW_TYPES:
            self.hold(part, np.zeros(0, self.row_type(part)))

    @property
    def seq(self) -> int:
        """Of the next sample."""
        return int(self.state["seq"])

    def row_type(self, part: Part) -> np.dtype[np.void]:
        """That of the log, with a last field `totals`."""
        return with_totals(part, len(self.totals.names))

    # Samples

    def update(
        self, x: Floats, ticks: Ticks, clusters: Ints, lags: Ints, marks: Records | None = None
    ) -> list[Change]:
        """Take answered samples, and return the changes of regime."""
        readings = self.totals.read(x, ticks["time"].copy()) if self.totals.names else x
        return self.follow(readings, ticks, clusters, lags, _NO_MARKS if marks is None else marks)

    def follow(
        self, readings: Floats, ticks: Ticks, clusters: Ints, lags: Ints, marks: Records
    ) -> list[Change]:
        changes: list[Change] = []
        done, given = 0, (self.totals.hourly, self._changes, ticks, clusters, lags, marks, readings)
        while True:
            (_, *recent), (_, *episodes), (_, *usage) = self._logs.values()
            arguments: tuple[Any, ...] = self._states, *recent, *episodes, *usage, *given, done
            done = stays.follow(*arguments)
            if count := self.state["changes"]:
                changes += self._changes[:count].tolist()
                self.state["changes"] = 0
            if done == len(ticks):
                return changes
            self._make_room()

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
        held, names = {part: self.held(part) for part in ROW_TYPES}, self.totals.names
        self.totals = Totals(totals)
        for part, rows in held.items():
            self.hold(part, self.aligned(part, rows, names))
        self.outdate()

    def outdate(self) -> None:
        """Note that past samples may now have other answers."""
        self.notes.edits += 1
        self.notes.dormant = False

    # Reading

    def present(self, resolve: Resolve) -> tuple[int, float] | tuple[None, None]:
        """The regime of the sample that came last, and when that stay began."""
        last = self._logs["episodes"].size.item(0) + self._logs["recent"].size.item(0) - 1
        return self._stay_up_to(last, resolve) or (None, None)

    def stay_at(self, time: float, resolve: Resolve) -> tuple[int, float] | None:
        """The same for the sample of this time, in whatever order they came, if its row is here."""
        episodes, recent = self._logs["episodes"].rows, self._logs["recent"].rows
        return self._stay_up_to(stays.row_at(self._states, episodes, recent, time), resolve)

    def _stay_up_to(self, at: int, resolve: Resolve) -> tuple[int, float] | None:
        episodes, recent = self._logs["episodes"].rows, self._logs["recent"].rows
        while at >= 0:
            cluster, since, at, former = stays.stay_up_to(self._states, episodes, recent, at)
            cluster = resolve(cluster)
            if at < 0 or resolve(former) != cluster:  # or the two have since been merged
                return cluster, since
        return None

    def rows(self, part: Part) -> Records:
        """A log's rows after the taken ones, up to the latest sample."""
        final = copy.copy(self)
        final._states, final._logs = self._states.copy(), {}
        for each in ROW_TYPES:
            final.hold(each, self.held(each))
        final.count_recent()
        return final.held(part)

    def sizes(self, resolve: Resolve) -> Counter[int]:
        """How many samples each cluster has had."""
        sizes: Counter[int] = Counter()
        for found in self.notes.sizes, _sizes(self.held("usage")), _sizes(self.held("recent")):
            for cluster, samples in found.items():
                sizes[resolve(cluster)] += samples
        return sizes

    # Rows

    def held(self, part: Part) -> Records:
        """A copy of the rows that are here, of `row_type`."""
        size, rows, totals = self._logs[part]
        return _joined(rows[: size[0]], totals[: size[0]], self.row_type(part))

    def hold(self, part: Part, rows: Records, spare: int = _SPARE_ROWS) -> None:
        """Put these in the place of those."""
        size, dtype = self._states["sizes"][0][list(ROW_TYPES).index(part) :], ROW_TYPES[part]
        size[0] = count = len(rows)
        room = stays.RECENT if part == "recent" else count + spare
        log = Log(size, np.zeros(room, dtype), np.zeros((room, len(self.totals.names))))
        if count:
            _bytes(log.rows)[:count] = _bytes(rows)[:, : dtype.itemsize]
            log.totals[:count] = rows["totals"]
        self._logs[part] = log

    def aligned(self, part: Part, rows: Records, names: Sequence[str]) -> Records:
        """Rows whose totals had these names, with today's."""
        if tuple(names) == self.totals.names:
            return rows
        own = _bytes(rows)[:, : ROW_TYPES[part].itemsize]
        return _joined(own, self.totals.aligned(rows["totals"], names), self.row_type(part))

    def count_recent(self) -> None:
        """Move the recent samples into the logs."""
        for part in MAX_ROWS:
            self.hold(part, self.held(part), ROWS_A_PIECE * int(self._logs["recent"].size[0]))
        recent, episodes, usage = self._logs.values()
        stays.count_recent(self._states, recent, episodes, usage, self.totals.hourly)

    def take_closed(self, part: Part) -> Records:
        """Remove and return whole pages of the rows to which no later sample will add."""
        size, rows, _ = self._logs[part]
        closed = max(int(size[0]) - 1, 0)
        if part == "usage" and closed >= PAGE_ROWS:
            other = np.flatnonzero(rows["start"][:closed] != rows["start"][closed])
            closed = int(other[-1]) + 1 if len(other) else 0
        return self._take(part, closed - closed % PAGE_ROWS)

    def reopen(self, part: Part, rows: Records) -> None:
        """Take back the newest of the rows that have left."""
        self.hold(part, concatenated([rows, self.held(part)]))
        if part == "usage":
            self.notes.sizes = Counter(self.notes.sizes) - _sizes(rows)

    def _take(self, part: Part, count: int, spare: int = _SPARE_ROWS) -> Records:
        if not count:
            return np.zeros(0, self.row_type(part))
        rows, notes = self.held(part), self.notes
        self.hold(part, rows[count:], spare)
        notes.taken[part] += count
        notes.reached = max(notes.reached, float(reach(rows[:count]).max()))
        if part == "usage":
            notes.sizes = Counter(notes.sizes) + _sizes(rows[:count])
        return rows[:count]

    def _make_room(self) -> None:
        for part, most in MAX_ROWS.items():
            size = int(self._logs[part].size[0])
            if size + ROWS_A_PIECE > len(self._logs[part].rows):
                self._take(part, max(size - most, 0))
                self.hold(part, self.held(part), min(size, most) + _SPARE_ROWS)

    # Saving

    def to_bytes(self, whole: bool) -> bytes:
        """Unless `whole`, a stream that switches all the time saves only its newest episodes."""
        rows = {part: self.held(part) for part in ROW_TYPES}
        notes, states = self.notes, self._states.copy()
        ever = notes.taken["episodes"] + len(rows["episodes"])
        most = MAX_ROWS["episodes"] if whole or self.seq >= _BRIEF_STAYS * ever else _BRIEF_KEPT
        rows["episodes"], states["sizes"] = rows["episodes"][-most:], 0
        taken = notes.taken | {"episodes": ever - len(rows["episodes"])}
        packed = {part: each.tobytes() for part, each in rows.items()}
        totals, notes = self.totals, msgspec.structs.replace(notes, taken=taken)
        return _encode(
            Saved(states.tobytes(), packed, totals.totals, totals.latest.tolist(), notes)
        )

    @classmethod
    def from_bytes(cls, data: bytes | memoryview, n_features: int) -> Self:
        saved, timeline = _decode(data), cls.__new__(cls)
        timeline._states = np.frombuffer(bytearray(saved.state), stays.STATE)
        timeline.state = state = timeline._states[0]
        timeline.totals, timeline.notes = Totals(saved.totals), saved.notes
        timeline.totals.latest[:] = saved.latest
        timeline._changes, timeline._logs = np.zeros(_SPARE_ROWS, stays.CHANGE), {}
        for part in ROW_TYPES:
            timeline.hold(part, np.frombuffer(saved.rows[part], timeline.row_type(part)))
        fits = 0 <= state["pooled"] <= min(state["sizes"][0], stays.PIECES + 1)
        if not fits or state["changes"] or any(t.column >= n_features for t in saved.totals):
            raise Refused("its timeline is damaged")
        return timeline


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Saved).decode


@lru_cache(maxsize=64)
def with_totals(part: Part, count: int) -> np.dtype[np.void]:
    return np.dtype([*ROW_TYPES[part].descr, ("totals", "<f8", (count,))])


def own_labels(
    clusters: Ints, labels: list[str | None], names: Mapping[int, str]
) -> list[str | None]:
    """Each sample's label where that is not its cluster's name, and else None."""
    named = list(map(names.get, clusters.tolist()))
    if named == labels:  # the usual case, and quicker
        return [None] * len(labels)
    return [None if label == name else label for name, label in zip(named, labels, strict=True)]


def reach(rows: Records) -> Floats:
    """The time up to which each row of either log reaches."""
    if "until" in (rows.dtype.names or ()):
        return rows["until"]
    return np.asarray(rows["start"] + rows["quarters"] * QUARTER)


def concatenated(pieces: Sequence[Records]) -> Records:
    return np.concatenate([_bytes(piece) for piece in pieces]).view(pieces[0].dtype)[:, 0]


def _bytes(rows: Records) -> Records:
    """NumPy copies packed records field by field, and bytes at once."""
    width = rows.itemsize * (rows.shape[1] if rows.ndim > 1 else 1)
    return np.ndarray((len(rows), width), np.uint8, np.ascontiguousarray(rows))


def _joined(rows: Records, totals: Floats, dtype: np.dtype[np.void]) -> Records:
    parts = [_bytes(rows), _bytes(totals)] if totals.shape[1] else [_bytes(rows)]
    return np.concatenate(parts, axis=1).view(dtype)[:, 0]


def _sizes(rows: Records) -> Counter[int]:
    clusters, places = np.unique(rows["cluster"], return_inverse=True)
    samples = np.bincount(places, rows["samples"]).astype(np.int64)
    return Counter(dict(zip(clusters.tolist(), samples.tolist(), strict=True)))
