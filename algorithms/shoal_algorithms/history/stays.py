"""The kernel that turns answers into stays, and announces changes of regime.

A learner may notice a change late, and a blip shows only once it is over. So samples wait in
`recent`, where they can still be given to another cluster: the newest one by one, and those before
them pooled into pieces of one stay within one quarter of an hour. The oldest pieces are counted
into the logs.
"""

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.history.logs import (
    OWN_NAME,
    QUARTER,
    ROWS_A_PIECE,
    Log,
    Records,
    count,
    extend,
    goes_on,
    put,
    quarter_of,
    same_key,
)

SINGLES, PIECES, RECENT = 48, 56, 168  # rows of `recent`: that stay single, pooled, and in all
# A blip is so few samples and so brief, between two stays that are each `STEADY` samples long.
BLIP_SAMPLES, BLIP_SECONDS, STEADY = 2, 60.0, 8

_HOUR = 3600.0
_SHORTEST_STAY = 3  # samples, to be announced
_SWITCH_MEMORY = 0.99  # about 100 samples
_RESTLESS = 8.0  # switches in those, from which lone samples are the stream's way and no spikes

STATE = np.dtype(
    [
        ("sizes", "<i8", (3,)),  # of recent, episodes and usage
        ("seq", "<i8"),  # of the next sample
        ("pooled", "<i8"),  # rows of recent whose totals are amounts; the others' are readings
        ("run", "<i8"),  # samples in a row with the latest one's cluster and label
        ("switches", "<f8"),
        ("due_seq", "<i8"),  # when the present stay will have lasted long enough to be announced
        ("announced", "<i8"),
        ("changes", "<i8"),  # rows in use
        ("unsettled", "<i8"),  # some sample was not counted as it would be in hindsight
    ]
)
CHANGE = np.dtype(
    [("seq", "<i8"), ("time", "<f8"), ("cluster", "<i8"), ("former", "<i8"), ("start_seq", "<i8")]
)
MARK = np.dtype([("label", "<u2"), ("firm", "?")])


@kernel
def follow(
    states: Records,
    recent_rows: Records,
    recent_totals: Floats,
    episode_rows: Records,
    episode_totals: Floats,
    usage_rows: Records,
    usage_totals: Floats,
    hourly: Bools,
    changes: Records,
    ticks: Records,
    clusters: Ints,
    lags: Ints,
    marks: Records,
    readings: Floats,
    start: int,
) -> int:
    """Take samples from `start` on. Returns where it stopped, early if an array is full.

    Their `readings` are added up, times hours where `hourly`. `marks` may be empty.
    """
    state, sizes = states[0], states[0]["sizes"]
    recent = Log(sizes[0:], recent_rows, recent_totals)
    episodes = Log(sizes[1:], episode_rows, episode_totals)
    usage = Log(sizes[2:], usage_rows, usage_totals)
    for i in range(start, len(ticks)):
        if recent.size[0] >= RECENT - 1:  # a sample may also split a piece
            _pool(state, recent, hourly, SINGLES)
        if state["pooled"] > PIECES:
            _count(state, recent, episodes, usage, PIECES)
        if state["pooled"] > PIECES or state["changes"] == len(changes):
            return i
        _close_latest(state, recent, ticks[i])
        state["seq"] += 1
        if clusters[i] >= 0:
            sample = _append(recent, state["seq"] - 1, ticks[i]["time"], clusters[i])
            if len(marks):
                sample["label"], sample["firm"] = marks[i]["label"], marks[i]["firm"]
            for j in range(len(hourly)):
                recent_totals[recent.size[0] - 1, j] = readings[i, j]
            _follow_stay(state, recent, lags[i])
            _announce(state, recent, changes)
    return len(ticks)


@kernel
def count_recent(states: Records, recent: Log, episodes: Log, usage: Log, hourly: Bools) -> None:
    """Count all of it into the logs, which must have room."""
    _pool(states[0], recent, hourly, 0)
    _count(states[0], recent, episodes, usage, 0)


@kernel
def row_at(states: Records, episodes: Records, recent: Records, time: float) -> int:
    """The place of the last row with a sample of this time, or -1. `episodes` come first."""
    sizes = states[0]["sizes"]
    for at in range(sizes[0] + sizes[1] - 1, -1, -1):
        row = _row(states, episodes, recent, at)
        if row["start"] <= time <= row["end"]:
            return at
    return -1


@kernel
def stay_up_to(
    states: Records, episodes: Records, recent: Records, at: int
) -> tuple[int, float, int, int]:
    """The cluster and the start of the stay that leads up to a row, in the order of time.

    Then the place and the cluster of the row before that stay, which are -1 after a break.
    """
    cluster = _row(states, episodes, recent, at)["cluster"]
    while True:
        since = _row(states, episodes, recent, at)["start"]
        at = _row_before(states, episodes, recent, at)
        former = _row(states, episodes, recent, at)["cluster"] if at >= 0 else -1
        if former != cluster:
            return cluster, since, at, former


@inline
def _row_before(states: Records, episodes: Records, recent: Records, at: int) -> int:
    """The place of the row that stood until this one began, or -1. It may have come late."""
    sizes, start = states[0]["sizes"], _row(states, episodes, recent, at)["start"]
    for earlier in range(at - 1, -1, -1):
        if _row(states, episodes, recent, earlier)["until"] == start:
            return earlier
    for late in range(at + 1, sizes[0] + sizes[1]):
        row = _row(states, episodes, recent, late)
        if row["start"] < start == row["until"]:
            return late
    return -1


@inline
def _row(states: Records, episodes: Records, recent: Records, at: int) -> np.void:
    closed = states[0]["sizes"][1]
    return episodes[at] if at < closed else recent[at - closed]  # type: ignore[no-any-return]


@inline
def _start_of_stay(rows: Records, at: int) -> int:
    """The first of the rows that lead up to this one in one cluster and without a break."""
    while at and rows[at - 1]["cluster"] == rows[at]["cluster"]:
        if rows[at - 1]["until"] != rows[at]["start"]:
            break
        at -= 1
    return at


@helper
def _pool(state: np.void, recent: Log, hourly: Bools, singles: int) -> None:
    rows, totals, pieces = recent.rows, recent.totals, state["pooled"]
    stop = max(recent.size[0] - singles, pieces)
    for i in range(pieces, stop):
        seconds = rows[i]["until"] - rows[i]["start"]
        for j in range(len(hourly)):
            if hourly[j]:
                totals[i, j] *= seconds / _HOUR if seconds > 0 else 0.0
        if pieces and _pools(rows[pieces - 1], rows[i]):
            extend(recent, pieces - 1, rows[i], totals[i])
        else:
            put(recent, pieces, rows[i], totals[i])
            pieces += 1
    _remove(recent, pieces, stop)
    state["pooled"] = pieces


@helper
def _count(state: np.void, recent: Log, episodes: Log, usage: Log, pieces: int) -> None:
    """Count the oldest pieces until so many are left, or a log is full."""
    done = 0
    while state["pooled"] > pieces and episodes.size[0] < len(episodes.rows):
        if usage.size[0] + ROWS_A_PIECE > len(usage.rows):
            break
        count(episodes, usage, recent.rows[done], recent.totals[done])
        state["pooled"] -= 1
        done += 1
    _remove(recent, 0, done)


@inline
def _remove(recent: Log, start: int, stop: int) -> None:
    for i in range(stop, recent.size[0]):
        put(recent, i + start - stop, recent.rows[i], recent.totals[i])
    recent.size[0] -= stop - start


@inline
def _pools(piece: np.void, sample: np.void) -> bool:
    quarter = quarter_of(piece["start"])
    within = quarter_of(sample["start"]) == quarter and sample["until"] <= quarter + QUARTER
    return goes_on(piece, sample) and within


@inline
def _close_latest(state: np.void, recent: Log, tick: np.void) -> None:
    """A tick tells how long the sample before it stood, and whether that one's time was wrong."""
    last, rows = recent.size[0] - 1, recent.rows
    state["unsettled"] |= tick["late"]
    if last < state["pooled"]:
        return
    if tick["amends"] and last > state["pooled"]:
        rows[last]["start"] = rows[last]["end"] = rows[last - 1]["until"] = rows[last - 1]["end"]
    rows[last]["until"] = max(tick["until"], rows[last]["start"])


@inline
def _append(recent: Log, seq: int, time: float, cluster: int) -> np.void:
    sample = recent.rows[recent.size[0]]
    recent.size[0] += 1
    sample["seq"], sample["last_seq"], sample["samples"] = seq, seq, 1
    sample["start"] = sample["end"] = sample["until"] = time
    sample["cluster"], sample["label"], sample["firm"] = cluster, OWN_NAME, False
    return sample  # type: ignore[no-any-return]


@inline
def _follow_stay(state: np.void, recent: Log, lag: int) -> None:
    last = recent.size[0] - 1
    sample, earlier = recent.rows[last], recent.rows[max(last - 1, 0)]
    follows = last > 0 and earlier["until"] == sample["start"]
    switched = sample["cluster"] != earlier["cluster"]
    state["run"] = state["run"] + 1 if follows and same_key(earlier, sample) else 1
    state["switches"] *= _SWITCH_MEMORY
    blip = _blip_before(state, recent) if state["run"] == STEADY else 0
    if lag:
        _date_back(state, recent, sample["seq"] - lag)
    elif blip:
        _date_back(state, recent, recent.rows[last + 1 - STEADY - blip]["seq"])
    if switched or not last:
        state["due_seq"] = sample["seq"] - lag + max(int(state["switches"]), _SHORTEST_STAY - 1)
        state["switches"] += switched


@helper
def _blip_before(state: np.void, recent: Log) -> int:
    """The number of samples in a blip just before the present stay, which has become steady."""
    rows, first = recent.rows, recent.size[0] - STEADY
    for length in range(1, BLIP_SAMPLES + 1):
        blip = first - length
        if blip - STEADY < state["pooled"] or rows[blip]["firm"]:
            return 0
        seconds = rows[first]["start"] - rows[blip]["start"]
        chained = rows[blip - 1]["until"] == rows[blip]["start"]
        chained &= rows[blip]["until"] == rows[blip + 1]["start"]
        if not (chained and 0 < seconds <= BLIP_SECONDS):
            return 0
        steady = True
        for i in range(blip - STEADY, blip - 1):
            steady &= goes_on(rows[i], rows[i + 1])
        if steady and not same_key(rows[blip - 1], rows[blip]):
            spike = same_key(rows[blip - 1], rows[first])
            return 0 if spike and state["switches"] > _RESTLESS else length
    return 0


@helper
def _date_back(state: np.void, recent: Log, seq: int) -> None:
    """Give the latest sample's cluster to those from `seq` on, but not across a break in time."""
    rows, at = recent.rows, recent.size[0] - 1
    cluster, label = rows[at]["cluster"], rows[at]["label"]
    while at and rows[at - 1]["last_seq"] >= seq and rows[at - 1]["until"] == rows[at]["start"]:
        at -= 1
        if rows[at]["seq"] < seq:
            _split(state, recent, at, seq)
            at += 1
        rows[at]["cluster"], rows[at]["label"] = cluster, label


@inline
def _split(state: np.void, recent: Log, at: int, seq: int) -> None:
    """Cut a piece before `seq`, taking its samples to be evenly spaced."""
    rows, totals = recent.rows, recent.totals
    for i in range(recent.size[0], at, -1):
        put(recent, i, rows[i - 1], totals[i - 1])
    recent.size[0] += 1
    state["pooled"] += 1
    state["unsettled"] = True
    left, right = rows[at], rows[at + 1]
    share = (seq - left["seq"]) / (left["last_seq"] + 1 - left["seq"])
    samples = min(max(round(share * left["samples"]), 1), left["samples"] - 1)
    start, end = left["start"], left["end"]
    step = (end - start) / (left["samples"] - 1) if end > start else 0.0
    left["last_seq"], left["samples"], left["end"] = seq - 1, samples, start + step * (samples - 1)
    left["until"] = right["start"] = min(start + step * samples, end)
    right["seq"], right["samples"] = seq, right["samples"] - samples
    for j in range(totals.shape[1]):
        totals[at, j], totals[at + 1, j] = share * totals[at, j], (1 - share) * totals[at, j]


@inline
def _announce(state: np.void, recent: Log, changes: Records) -> None:
    last = recent.size[0] - 1
    cluster = recent.rows[last]["cluster"]
    if cluster == state["announced"] or state["seq"] <= state["due_seq"]:
        return
    if state["announced"] >= 0:
        change, first = changes[state["changes"]], recent.rows[_start_of_stay(recent.rows, last)]
        change["seq"], change["start_seq"] = state["seq"] - 1, first["seq"]
        change["time"], change["cluster"] = first["start"], cluster
        change["former"] = state["announced"]
        state["changes"] += 1
    state["announced"] = cluster
