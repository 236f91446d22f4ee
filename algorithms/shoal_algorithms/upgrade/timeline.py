"""The clock and the history of a model in an earlier format, and the rows that had left it."""

from collections import Counter
from typing import Any

import numpy as np

from shoal_algorithms.history.logs import QUARTER, Part, Records, concatenated, row_type
from shoal_algorithms.history.timeline import Timeline
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.online.table import all_rows
from shoal_algorithms.signal.clock import LEAP_GAPS, LEAP_SECONDS, NO_TIME, Clock

_RECENT = np.dtype([("time", "<f8"), ("cluster", "<i4"), ("resumed", "?")])
_EPISODE = np.dtype(
    {
        "names": ["seq", "start", "end", "samples", "cluster", "resumed"],
        "formats": ["<i8", "<f8", "<f8", "<u4", "<i4", "?"],
    }
)
_USAGE = np.dtype([("start", "<f8"), ("seconds", "<f8"), ("samples", "<i8"), ("cluster", "<i4")])
_STATE = np.dtype(
    [
        *[(name, "<i8") for name in ("seq", "waiting", "oldest_piece", "next_piece")],
        *[("clock", "<f8"), ("first_time", "<f8"), ("gaps", "<f4", (16,)), ("steps", "<i8")],
        *[("stay", "V56"), ("switches", "<f8"), ("due_seq", "<i8"), ("announced", "<i8")],
        ("sizes", "V24"),
    ]
)


def from_format1(registry: Registry) -> tuple[Clock, Timeline]:
    """It kept no history."""
    clock = Clock()
    clock.seq = int(registry.table.head["seen"][0])
    return clock, _sized(Timeline(clock.seq), registry)


def from_format2(saved: dict[str, Any], registry: Registry) -> tuple[Clock, Timeline]:
    old, clock = np.frombuffer(saved["state"], _STATE)[0], Clock()
    if old["clock"] > NO_TIME:
        new = clock.state
        new["time"] = new["latest"] = old["clock"]
        new["earliest"], new["steps"] = old["first_time"], min(old["steps"], len(old["gaps"]))
        new["gaps"][: len(old["gaps"])] = old["gaps"]
    clock.seq = int(old["seq"])
    history = Timeline(clock.seq)
    for name in "switches", "due_seq", "announced":
        history.state[name] = old[name]
    history.notes.taken, history.notes.reached = saved["taken"], float(old["clock"])
    counted = np.frombuffer(saved["rows"]["episodes"], _EPISODE)
    # The time from the last episode's end to the next piece had yet to be counted.
    tail = counted[-1:].copy()
    tail["seq"], tail["start"], tail["samples"] = tail["seq"] + tail["samples"], tail["end"], 0
    waiting = _episodes(np.concatenate([tail, _waiting(saved, old)]))
    first_waiting = int(waiting["seq"][0]) if len(waiting) else history.seq
    history.hold("usage", _usage(np.frombuffer(saved["rows"]["usage"], _USAGE), first_waiting))
    history.hold("episodes", concatenated([_episodes(counted), waiting[:-1]]))
    history.state["singles"] = len(waiting[:-1])
    history.count(0, 0)
    history.hold("episodes", concatenated([history.held("episodes"), waiting[-1:]]))
    history.state["singles"] = len(waiting[-1:])
    return clock, _sized(history, registry)


def closed_rows(part: Part, packed: bytes, following: Records) -> Records:
    """A page that a store took from a model in format 2. `following` are the rows after it."""
    if part == "usage":
        return _usage(np.frombuffer(packed, _USAGE), int(following["seq"][0]))
    rows = _episodes(np.frombuffer(packed, _EPISODE))
    # Whether the next row followed a silence was written in that row, so it is judged again.
    pace = (rows["end"][-1] - rows["start"][0]) / rows["samples"].sum()
    if following["start"][0] - rows["end"][-1] <= max(LEAP_GAPS * pace, LEAP_SECONDS):
        rows["until"][-1] = following["start"][0]
    return concatenated([rows])


def _waiting(saved: dict[str, Any], state: np.void) -> Records:
    """The pieces and then the samples of the two rings."""
    pieces, ring = np.frombuffer(saved["pieces"], _EPISODE), np.frombuffer(saved["ring"], _RECENT)
    numbers = np.arange(min(state["next_piece"] - state["oldest_piece"], len(pieces)))
    seqs = np.arange(state["seq"] - min(state["waiting"], len(ring)), state["seq"])
    recent, samples = ring[seqs % len(ring)], np.zeros(len(seqs), _EPISODE)
    samples["seq"], samples["samples"] = seqs, 1
    samples["start"] = samples["end"] = recent["time"]
    samples["cluster"], samples["resumed"] = recent["cluster"], recent["resumed"]
    pieces = pieces[(state["oldest_piece"] + numbers) % len(pieces)]
    return np.concatenate([pieces, samples[samples["cluster"] >= 0]])


def _episodes(old: Records) -> Records:
    rows = np.zeros(len(old), row_type("episodes", 0))
    for name in "seq", "start", "end", "samples", "cluster":
        rows[name] = old[name]
    rows["last_seq"], rows["until"] = rows["seq"] + rows["samples"] - 1, old["end"]
    follows = ~old["resumed"][1:] & (old["end"][:-1] > NO_TIME)
    rows["until"][:-1][follows] = old["start"][1:][follows]
    return rows


def _usage(old: Records, next_seq: int) -> Records:
    """These rows had no seqs. A quarter of an hour gets them by counting back from the next row."""
    rows = np.zeros(len(old), row_type("usage", 0))
    for name in _USAGE.names or ():
        rows[name] = old[name]
    _, quarter = np.unique(old["start"], return_inverse=True)
    samples = np.bincount(quarter, old["samples"]).astype(np.int64)
    ends = next_seq - samples.sum() + np.cumsum(samples)
    rows["seq"], rows["last_seq"] = (ends - samples.clip(1))[quarter].clip(0), ends[quarter] - 1
    rows["quarters"] = np.ceil(old["seconds"].round(3) / QUARTER).clip(1, 2**16 - 1)
    return rows


def _sized(history: Timeline, registry: Registry) -> Timeline:
    """The learner's counts stand in for the samples of which the model has no rows."""
    rows = registry.table.rows[all_rows(registry.table)]
    counts: Counter[int] = Counter()
    for cluster, count in rows[["cluster", "count"]].tolist():
        counts[cluster] += count
    counts.subtract(history.sizes(registry.last_id))
    history.notes.sizes, history.notes.told_seq = +counts, history.seq
    history.notes.edits, history.notes.dormant = 1, True
    return history
