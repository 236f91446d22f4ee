"""The kernel that turns answers into episodes, time in each regime, and changes of regime.

A learner may notice a change late, so samples wait where they can still be given to another
cluster. The newest wait one by one in a ring. Older ones wait in a second ring as pieces: runs of
one cluster within one quarter of an hour. A piece is counted when it leaves that ring.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel

Records = NDArray[np.void]

RING, PIECES = 256, 64
QUARTER = 900.0  # seconds; every time zone's hours begin on a quarter of an hour
NO_TIME = -math.inf
MOST_QUARTERS = 8  # that one gap between samples is spread over; a longer one stays in its first
SILENT_GAPS, SILENT_SECONDS = 10.0, 5.0  # a silence is over so many usual gaps, and so long

_GAPS = 16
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
        ("oldest_piece", "<i8"),  # pieces are numbered from the first ever
        ("next_piece", "<i8"),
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
    pieces: Records,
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
        if state["changes"] == len(changes):
            return i
        # A sample may begin one piece and split another.
        while state["next_piece"] - state["oldest_piece"] > PIECES - 2:
            if not _has_room(state, episodes, usage):
                return i
            _count_piece(state, pieces, episodes, usage)
        if state["waiting"] == RING:
            _leave_ring(state, ring, pieces)
        seq, cluster = state["seq"], clusters[i]
        resumed = cluster >= 0 and _advance(state, ring, times[i])
        slot = ring[seq % RING]
        slot["time"], slot["cluster"], slot["resumed"] = state["clock"], cluster, resumed
        state["seq"] += 1
        state["waiting"] += 1
        if cluster < 0:
            continue
        first, since = seq, state["clock"]
        if lags[i]:
            first, since, resumed = _backdate(state, ring, pieces, seq - lags[i])
        state["switches"] *= _SWITCH_MEMORY
        if cluster != state["cluster"] or slot["resumed"] or first < state["since_seq"]:
            if cluster != state["cluster"]:
                state["due_seq"] = first + max(int(state["switches"]), _SHORTEST_STAY - 1)
                state["switches"] += state["cluster"] >= 0
            _begin_stay(state, cluster, first, since, resumed)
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
def count_waiting(
    states: Records, ring: Records, pieces: Records, episodes: Records, usage: Records
) -> bool:
    """Empty both rings. False if an array was full first."""
    state = states[0]
    while _has_room(state, episodes, usage):
        if state["waiting"] and state["next_piece"] - state["oldest_piece"] < PIECES:
            _leave_ring(state, ring, pieces)
        elif state["oldest_piece"] < state["next_piece"]:
            _count_piece(state, pieces, episodes, usage)
        else:
            return True
    return False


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
        last, before = ring[(state["seq"] - 1) % RING], state["before_silence"]
        if not last["resumed"] or time < before or _is_silence(state, time - before):
            return False
        # One sample leapt ahead and the next carries on from before, so the leap was an error.
        last["time"], last["resumed"], state["clock"] = before, False, before
        stayed = ring[(state["seq"] - 2) % RING]["cluster"] == last["cluster"]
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
    if gap <= SILENT_SECONDS:
        return False
    known, alike = min(state["steps"], _GAPS), 0
    for i in range(known):
        alike += gap <= SILENT_GAPS * state["gaps"][i]
    return bool(gap == math.inf or alike < min(3, (known + 1) // 2))


@helper
def _backdate(
    state: np.void, ring: Records, pieces: Records, target: int
) -> tuple[int, float, bool]:
    """Give the latest sample's cluster to those from seq `target` on, but not across a silence.

    Returns the seq and the time of the first of them, and whether it followed a silence.
    """
    first = state["seq"] - 1
    sample = ring[first % RING]
    cluster, time, resumed = sample["cluster"], sample["time"], sample["resumed"]
    for seq in range(first - 1, max(target, state["seq"] - state["waiting"]) - 1, -1):
        sample = ring[seq % RING]
        if sample["cluster"] >= 0 and not resumed:
            sample["cluster"] = cluster
            first, time, resumed = seq, sample["time"], sample["resumed"]
    for number in range(state["next_piece"] - 1, state["oldest_piece"] - 1, -1):
        piece = pieces[number % PIECES]
        if resumed or piece["start_seq"] + piece["length"] <= target:
            break
        if piece["start_seq"] < target:
            _split_piece(state, pieces, number, target - piece["start_seq"])
            piece = pieces[(number + 1) % PIECES]
        piece["cluster"] = cluster
        first, time, resumed = piece["start_seq"], piece["start"], piece["resumed"]
    return first, time, resumed


@inline
def _split_piece(state: np.void, pieces: Records, number: int, length: int) -> None:
    """Cut a piece after `length` samples, taking its samples to be evenly spaced."""
    for later in range(state["next_piece"], number, -1):
        pieces[later % PIECES] = pieces[(later - 1) % PIECES]
    state["next_piece"] += 1
    left, right = pieces[number % PIECES], pieces[(number + 1) % PIECES]
    start, end = left["start"], left["end"]
    step = (end - start) / (left["length"] - 1) if end > start else 0.0
    left["length"], left["end"] = length, start + step * (length - 1)
    right["start"], right["resumed"] = min(start + step * length, end), False
    right["start_seq"] += length
    right["length"] -= length


@inline
def _begin_stay(state: np.void, cluster: int, first: int, since: float, resumed: bool) -> None:
    if first <= state["since_seq"]:  # it replaces the present stay, and may rejoin the one before
        state["cluster"], state["since"] = state["former"], state["former_since"]
    state["former"] = -1 if resumed else state["cluster"]
    state["former_since"] = state["since"]
    state["cluster"], state["since_seq"], state["since"] = cluster, first, since


@inline
def _leave_ring(state: np.void, ring: Records, pieces: Records) -> None:
    seq = state["seq"] - state["waiting"]
    sample = ring[seq % RING]
    time, cluster = sample["time"], sample["cluster"]
    state["waiting"] -= 1
    if cluster < 0:
        return
    piece = pieces[(state["next_piece"] - 1) % PIECES]
    if (
        state["oldest_piece"] == state["next_piece"]
        or sample["resumed"]
        or cluster != piece["cluster"]
        or seq != piece["start_seq"] + piece["length"]
        or piece["length"] == _LONGEST_EPISODE
        or _quarter(time) != _quarter(piece["start"])
    ):
        piece = pieces[state["next_piece"] % PIECES]
        state["next_piece"] += 1
        piece["start_seq"], piece["start"], piece["length"] = seq, time, 0
        piece["cluster"], piece["resumed"] = cluster, sample["resumed"]
    piece["length"] += 1
    piece["end"] = time


@inline
def _count_piece(state: np.void, pieces: Records, episodes: Records, usage: Records) -> None:
    piece = pieces[state["oldest_piece"] % PIECES]
    state["oldest_piece"] += 1
    start, end, cluster = piece["start"], piece["end"], piece["cluster"]
    episode = episodes[max(state["episodes"] - 1, 0)]
    follows = state["episodes"] > 0 and not piece["resumed"]
    if follows and start > episode["end"]:
        _count_seconds(state, usage, episode["cluster"], episode["end"], start)
    row = _usage_row(state, usage, cluster, _quarter(start))
    row["samples"] += piece["length"]
    row["seconds"] += end - start if end > start else 0.0
    length = piece["start_seq"] + piece["length"] - episode["start_seq"]
    if follows and cluster == episode["cluster"] and length <= _LONGEST_EPISODE:
        episode["length"], episode["end"] = length, end
    else:
        episodes[state["episodes"]] = piece
        episodes[state["episodes"]]["resumed"] = not follows
        state["episodes"] += 1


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
