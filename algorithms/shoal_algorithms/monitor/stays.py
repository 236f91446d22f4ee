"""The kernel that turns answers into episodes, time in each regime, and changes of regime.

A learner may notice a change late, so the newest samples wait in a ring, where they can still be
given to another cluster. A sample is counted when it leaves the ring.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel

Records = NDArray[np.void]

MAX_LAG = 256
QUARTER = 900.0  # seconds; every time zone's hours begin on a quarter of an hour
NO_TIME = -math.inf
MOST_QUARTERS = 8  # that one gap between samples is spread over; a longer one stays in its first

_GAPS = 16
_SILENT_GAPS, _SILENT_SECONDS = 10.0, 5.0
_SHORTEST_STAY = 3  # samples, to be announced
_SWITCH_MEMORY = 0.99  # about 100 samples
_LATEST_TIME = 2.5e11  # calendars end in the year 9999
_LONGEST_EPISODE = 2**32 - 1

# `resumed` marks what follows a silence.
RECENT = np.dtype([("time", "<f8"), ("cluster", "<i4"), ("resumed", "?")])
EPISODE = np.dtype(
    [
        ("start_seq", "<i8"),
        ("start", "<f8"),
        ("end", "<f8"),
        ("length", "<u4"),
        ("cluster", "<i4"),
        ("resumed", "?"),
    ]
)
USAGE = np.dtype([("start", "<f8"), ("seconds", "<f8"), ("samples", "<i8"), ("cluster", "<i4")])
STATE = np.dtype(
    [
        ("seq", "<i8"),  # of the next sample
        ("waiting", "<i8"),  # samples in the ring
        ("clock", "<f8"),  # the latest time, which never goes back
        ("first_time", "<f8"),
        ("gaps", "<f4", (_GAPS,)),  # a ring of the latest steps of the clock
        ("steps", "<i8"),
        ("before_silence", "<f8"),  # the clock and `since`, should the silence be a wrong timestamp
        ("since_before_silence", "<f8"),
        ("cluster", "<i8"),  # the present stay
        ("since_seq", "<i8"),
        ("since", "<f8"),
        ("former", "<i8"),  # the stay that it followed at once, if any
        ("former_since", "<f8"),
        ("switches", "<f8"),  # in about the last 100 samples
        ("due_seq", "<i8"),  # when the present stay will have lasted long enough to be announced
        ("announced", "<i8"),
        ("episodes", "<i8"),  # rows in use
        ("usage", "<i8"),
        ("changes", "<i8"),
    ]
)
CHANGE = np.dtype(
    [("seq", "<i8"), ("time", "<f8"), ("cluster", "<i8"), ("former", "<i8"), ("start_seq", "<i8")]
)


@kernel
def follow(
    states: Records,
    ring: Records,
    episodes: Records,
    usage: Records,
    changes: Records,
    times: Floats,
    clusters: Ints,
    lags: Ints,
    start: int,
) -> int:
    """Take samples from `start` on. Returns where it stopped, early if an array is full."""
    state = states[0]
    for i in range(start, len(times)):
        if state["changes"] == len(changes) or not _has_room(state, episodes, usage):
            return i
        if state["waiting"] == MAX_LAG:
            _count_oldest(state, ring, episodes, usage)
        seq, cluster = state["seq"], clusters[i]
        resumed = cluster >= 0 and _advance(state, ring, times[i])
        slot = ring[seq % MAX_LAG]
        slot["time"], slot["cluster"], slot["resumed"] = state["clock"], cluster, resumed
        state["seq"] += 1
        state["waiting"] += 1
        if cluster < 0:
            continue
        first = _backdate(state, ring, seq, lags[i]) if lags[i] else seq
        state["switches"] *= _SWITCH_MEMORY
        if cluster != state["cluster"] or resumed or first < state["since_seq"]:
            if cluster != state["cluster"]:
                state["due_seq"] = first + max(int(state["switches"]), _SHORTEST_STAY - 1)
                state["switches"] += state["cluster"] >= 0
            _begin_stay(state, ring, cluster, first)
        if cluster != state["announced"] and seq >= state["due_seq"]:
            if state["announced"] >= 0:
                change = changes[state["changes"]]
                change["seq"], change["time"] = seq, state["since"]
                change["cluster"], change["former"] = cluster, state["announced"]
                change["start_seq"] = state["since_seq"]
                state["changes"] += 1
            state["announced"] = cluster
    return len(times)


@kernel
def count_waiting(states: Records, ring: Records, episodes: Records, usage: Records) -> None:
    """Empty the ring, or stop early if an array is full."""
    state = states[0]
    while state["waiting"] and _has_room(state, episodes, usage):
        _count_oldest(state, ring, episodes, usage)


@inline
def _has_room(state: np.void, episodes: Records, usage: Records) -> bool:
    return bool(
        state["episodes"] < len(episodes) and state["usage"] + MOST_QUARTERS + 2 < len(usage)
    )


@inline
def _advance(state: np.void, ring: Records, time: float) -> bool:
    """Move the clock up to `time`, and say whether that ends a silence."""
    if not abs(time) < _LATEST_TIME:
        return False
    if time < state["clock"]:
        last, before = ring[(state["seq"] - 1) % MAX_LAG], state["before_silence"]
        if not last["resumed"] or time < before or _is_silence(state, time - before):
            return False
        # One sample leapt ahead and the next carries on from before, so the leap was an error.
        last["time"], last["resumed"], state["clock"] = before, False, before
        stayed = ring[(state["seq"] - 2) % MAX_LAG]["cluster"] == last["cluster"]
        state["since"] = state["since_before_silence"] if stayed else before
    gap = time - state["clock"]
    if gap == 0:
        return False
    silence = _is_silence(state, gap)
    if silence:
        state["before_silence"], state["since_before_silence"] = state["clock"], state["since"]
    if gap == math.inf:
        state["first_time"] = time
    else:
        state["gaps"][state["steps"] % _GAPS] = gap
        state["steps"] += 1
    state["clock"] = time
    return silence


@helper
def _is_silence(state: np.void, gap: float) -> bool:
    """Whether a gap is ten times as long as all the recent ones but two."""
    if gap <= _SILENT_SECONDS:
        return False
    known, alike = min(state["steps"], _GAPS), 0
    for i in range(known):
        alike += gap <= _SILENT_GAPS * state["gaps"][i]
    return bool(gap == math.inf or alike < min(3, (known + 1) // 2))


@helper
def _backdate(state: np.void, ring: Records, seq: int, lag: int) -> int:
    """Give the cluster of sample `seq` to those before it, as far back as a silence."""
    first, cluster = seq, ring[seq % MAX_LAG]["cluster"]
    for earlier in range(seq - 1, seq - 1 - min(lag, state["waiting"] - 1), -1):
        if ring[first % MAX_LAG]["resumed"]:
            break
        if ring[earlier % MAX_LAG]["cluster"] >= 0:
            ring[earlier % MAX_LAG]["cluster"], first = cluster, earlier
    return first


@inline
def _begin_stay(state: np.void, ring: Records, cluster: int, first: int) -> None:
    sample = ring[first % MAX_LAG]
    if first <= state["since_seq"]:  # it replaces the present stay, and may rejoin the one before
        state["cluster"], state["since"] = state["former"], state["former_since"]
    state["former"] = -1 if sample["resumed"] else state["cluster"]
    state["former_since"] = state["since"]
    state["cluster"], state["since_seq"], state["since"] = cluster, first, sample["time"]


@inline
def _count_oldest(state: np.void, ring: Records, episodes: Records, usage: Records) -> None:
    seq = state["seq"] - state["waiting"]
    sample = ring[seq % MAX_LAG]
    time, cluster = sample["time"], sample["cluster"]
    state["waiting"] -= 1
    if cluster < 0:
        return
    episode = episodes[max(state["episodes"] - 1, 0)]
    follows = state["episodes"] > 0 and not sample["resumed"]
    if follows and time > episode["end"]:
        _count_seconds(state, usage, episode["cluster"], episode["end"], time)
    _usage_row(state, usage, cluster, _quarter(time))["samples"] += 1
    if (
        not follows
        or cluster != episode["cluster"]
        or seq - episode["start_seq"] >= _LONGEST_EPISODE
    ):
        episode = episodes[state["episodes"]]
        state["episodes"] += 1
        episode["start_seq"], episode["start"] = seq, time
        episode["cluster"], episode["resumed"] = cluster, not follows
    episode["length"], episode["end"] = seq - episode["start_seq"] + 1, time


@inline
def _count_seconds(state: np.void, usage: Records, cluster: int, start: float, end: float) -> None:
    """A regime holds from its sample until the next one."""
    quarter = _quarter(start)
    if end - start <= MOST_QUARTERS * QUARTER:
        while end > quarter + QUARTER:
            _usage_row(state, usage, cluster, quarter)["seconds"] += quarter + QUARTER - start
            start = quarter = quarter + QUARTER
    _usage_row(state, usage, cluster, quarter)["seconds"] += end - start


@inline
def _quarter(time: float) -> float:
    return float(np.floor(time / QUARTER) * QUARTER)


@inline
def _usage_row(state: np.void, usage: Records, cluster: int, quarter: float) -> np.void:
    at = state["usage"] - 1
    while at >= 0 and usage[at]["start"] == quarter and usage[at]["cluster"] != cluster:
        at -= 1
    if at < 0 or usage[at]["start"] != quarter:
        at = state["usage"]
        state["usage"] += 1
        row = usage[at]
        row["start"], row["cluster"], row["samples"], row["seconds"] = quarter, cluster, 0, 0.0
    return usage[at]  # type: ignore[no-any-return]
