"""The kernels that turn answers into stays, announce changes of regime, and find the present stay.

A learner may notice a change late, and a blip shows only once it is over. In both cases the latest
sample's cluster is given to some samples before it.
"""

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel, seldom
from shoal_algorithms.history.logs import (
    FIRST_TOTAL,
    OWN_NAME,
    PIECES,
    SINGLES,
    Logs,
    Records,
    copy_row,
    goes_on,
    pool,
    row,
    same_key,
)
from shoal_algorithms.native import Many

# The seq at which it was announced, its time, the new and the former cluster, and its first seq.
Change = tuple[int, float, int, int, int]
NO_CHANGE: Change = -1, 0.0, -1, -1, -1

# A blip is so few samples and so brief, between two stays that are each `STEADY` samples long.
BLIP_SAMPLES, BLIP_SECONDS, STEADY = 2, 60.0, 8
MARK = np.dtype([("label", "<u2"), ("firm", "?")])

_SHORTEST_STAY = 3  # samples, to be announced
_SWITCH_MEMORY = 0.99  # about 100 samples
_RESTLESS = 8.0  # switches in those, from which lone samples are the stream's way and no spikes
_ROWS_A_SAMPLE = 2  # its own, and the half of a piece that it splits


@kernel
def follow(
    histories: Many[Logs],
    bounds: Ints,
    ticks: Records,
    clusters: Ints,
    lags: Ints,
    marks: Records,
    readings: Floats,
    start: int,
) -> tuple[int, int, Change]:
    """Append samples from `start` on, until a log is full or a change of regime is announced.

    Returns the history and the sample at which it stopped, and the change or `NO_CHANGE`.
    `readings` are those to add up. `marks` may be empty.
    """
    for m in range(len(bounds) - 1):
        state, log, hourly = histories[m].states[0], histories[m].episodes, histories[m].hourly
        for i in range(max(start, bounds[m]), bounds[m + 1]):
            if state["episodes"] + _ROWS_A_SAMPLE > len(log):
                return m, i, NO_CHANGE
            _close_latest(state, log, ticks[i])
            state["seq"] += 1
            if clusters[i] < 0:
                continue
            _append(state, log, ticks[i]["time"], clusters[i], readings[i])
            if len(marks):
                sample = row(log, state["episodes"] - 1)
                sample["label"], sample["firm"] = marks[i]["label"], marks[i]["firm"]
            _follow_stay(state, log, hourly, lags[i])
            former = state["announced"]
            if clusters[i] != former and state["seq"] > state["due_seq"]:
                state["announced"] = clusters[i]
                first = row(log, _start_of_stay(log, state["episodes"] - 1))
                change = state["seq"] - 1, first["start"], clusters[i], former, first["seq"]
                if former >= 0:
                    return m, i + 1, change
    return -1, len(ticks), NO_CHANGE


@inline
def _close_latest(state: np.void, log: Floats, tick: np.void) -> None:
    """A tick tells how long the sample before it stood, and whether that one's time was wrong."""
    state["unsettled"] |= tick["late"]
    if not state["singles"]:
        return
    latest = row(log, state["episodes"] - 1)
    if tick["amends"] and state["singles"] > 1:
        before = row(log, state["episodes"] - 2)
        latest["start"] = latest["end"] = before["until"] = before["end"]
    latest["until"] = max(tick["until"], latest["start"])


@inline
def _append(state: np.void, log: Floats, time: float, cluster: int, readings: Floats) -> None:
    sample = row(log, state["episodes"])
    for j in range(log.shape[1] - FIRST_TOTAL):
        log[state["episodes"], FIRST_TOTAL + j] = readings[j]
    state["episodes"] += 1
    state["singles"] += 1
    sample["seq"] = sample["last_seq"] = state["seq"] - 1
    sample["start"] = sample["end"] = sample["until"] = time
    sample["samples"], sample["cluster"] = 1, cluster
    sample["label"], sample["firm"] = OWN_NAME, False


@inline
def _follow_stay(state: np.void, log: Floats, hourly: Bools, lag: int) -> None:
    last, is_first = state["episodes"] - 1, state["singles"] == 1
    sample = row(log, last)
    earlier = sample if is_first else row(log, last - 1)
    switched = sample["cluster"] != earlier["cluster"]
    state["run"] = state["run"] + 1 if not is_first and goes_on(earlier, sample) else 1
    state["switches"] *= _SWITCH_MEMORY
    if switched or is_first:  # the more often it switches, the longer a stay must last
        state["due_seq"] = sample["seq"] - lag + max(int(state["switches"]), _SHORTEST_STAY - 1)
        state["switches"] += switched
    if lag:
        _date_back(state, log, hourly, sample["seq"] - lag)
    elif state["run"] == STEADY:
        blip = _blip_before(state, log)
        if blip:
            _date_back(state, log, hourly, row(log, last + 1 - STEADY - blip)["seq"])


@helper
def _blip_before(state: np.void, log: Floats) -> int:
    """The number of samples in a blip just before the present stay, which has become steady."""
    first = state["episodes"] - STEADY
    stay = row(log, first)
    for length in range(1, min(BLIP_SAMPLES, state["singles"] - 2 * STEADY) + 1):
        at = first - length
        before, blip, after = row(log, at - 1), row(log, at), row(log, at + 1)
        unbroken = before["until"] == blip["start"] and blip["until"] == after["start"]
        if blip["firm"] or not unbroken or not 0 < stay["start"] - blip["start"] <= BLIP_SECONDS:
            return 0
        steady = True
        for i in range(at - STEADY, at - 1):
            steady &= goes_on(row(log, i), row(log, i + 1))
        if steady and not same_key(before, blip):
            is_spike = same_key(before, stay)
            return 0 if is_spike and state["switches"] > _RESTLESS else length
    return 0


@seldom
def _date_back(state: np.void, log: Floats, hourly: Bools, seq: int) -> None:
    """Give the latest sample's cluster to those from `seq` on, but not across a break in time."""
    if state["seq"] - seq > SINGLES:  # or the outcome would depend on when they were last pooled
        pool(state, log, hourly, min(state["singles"], SINGLES))
    at = state["episodes"] - 1
    cluster, label = row(log, at)["cluster"], row(log, at)["label"]
    oldest = state["episodes"] - state["singles"] - min(state["pieces"], PIECES)
    while at > oldest:
        earlier = row(log, at - 1)
        if earlier["last_seq"] < seq or earlier["until"] != row(log, at)["start"]:
            return
        if earlier["seq"] < seq:
            _split(state, log, at - 1, seq)
        else:
            at -= 1
        row(log, at)["cluster"], row(log, at)["label"] = cluster, label


@inline
def _split(state: np.void, log: Floats, at: int, seq: int) -> None:
    """Cut a piece before `seq`, taking its samples to be evenly spaced."""
    for i in range(state["episodes"], at, -1):
        copy_row(log, i - 1, i)
    state["episodes"] += 1
    state["pieces"] += 1
    state["unsettled"] = True
    left, right = row(log, at), row(log, at + 1)
    share = (seq - left["seq"]) / (left["last_seq"] + 1 - left["seq"])
    samples = min(max(round(share * left["samples"]), 1), left["samples"] - 1)
    start, end = left["start"], left["end"]
    step = (end - start) / (left["samples"] - 1) if end > start else 0.0
    left["last_seq"], left["samples"], left["end"] = seq - 1, samples, start + step * (samples - 1)
    left["until"] = right["start"] = min(start + step * samples, end)
    right["seq"], right["samples"] = seq, right["samples"] - samples
    for j in range(FIRST_TOTAL, log.shape[1]):
        log[at, j], log[at + 1, j] = share * log[at, j], (1 - share) * log[at, j]


@helper
def _start_of_stay(log: Floats, at: int) -> int:
    """The first of the rows that came just before this one, in one cluster and without a break."""
    while at:
        earlier, later = row(log, at - 1), row(log, at)
        if earlier["cluster"] != later["cluster"] or earlier["until"] != later["start"]:
            break
        at -= 1
    return at


@kernel
def row_at(logs: Logs, time: float) -> int:
    """The last row of episodes that has a sample of this time, or -1."""
    for at in range(logs.states[0]["episodes"] - 1, -1, -1):
        if row(logs.episodes, at)["start"] <= time <= row(logs.episodes, at)["end"]:
            return at
    return -1


@kernel
def stay_up_to(logs: Logs, at: int) -> tuple[int, float, int, int]:
    """The cluster and the start of the stay that leads up to a row, in the order of time.

    Then the place and the cluster of the row before that stay, which are -1 after a break.
    """
    log, size = logs.episodes, logs.states[0]["episodes"]
    cluster = row(log, at)["cluster"]
    while True:
        at = _start_of_stay(log, at)
        since, at = row(log, at)["start"], _row_before(log, size, at)
        former = row(log, at)["cluster"] if at >= 0 else -1
        if former != cluster:
            return cluster, since, at, former


@inline
def _row_before(log: Floats, size: int, at: int) -> int:
    """The row that stood until this one began, or -1. It may have come late."""
    start = row(log, at)["start"]
    for earlier in range(at - 1, -1, -1):
        if row(log, earlier)["until"] == start:
            return earlier
    for late in range(at + 1, size):
        if row(log, late)["start"] < start == row(log, late)["until"]:
            return late
    return -1
