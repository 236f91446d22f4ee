"""The two logs of a history, and the kernel that sums samples up into their rows.

Both are in the order of arrival. A row of `episodes` is a run of samples with one cluster and
label, each of which stood until the next. A row of `usage` is what one cluster and label had of a
quarter of an hour.

A sample enters at the end of `episodes`, where it can still be given to another cluster:

    | counted into usage | pieces, each within a quarter of an hour | single samples |

Every row ends with its totals. Kernels see a log as a table of 8-byte cells, so that they are
compiled once for any number of totals.
"""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Bools, Floats
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.native import Native

Records = NDArray[Any]
Part = Literal["episodes", "usage"]

HOUR = 3600.0
QUARTER = 900.0  # seconds; every time zone's hours begin on a quarter of an hour
OWN_NAME = 0  # the code of a cluster's own name; the others are places in the history's labels
SINGLES, PIECES = 48, 56  # the newest of each, which are always left as they are

_SAMPLES = [("seq", "<i8"), ("last_seq", "<i8"), ("samples", "<i8")]
_KEY = [("cluster", "<i4"), ("label", "<u2")]
# `end` is the time of the last sample, which stood `until` later. A `firm` sample is no blip.
EPISODE = np.dtype(
    [*_SAMPLES, ("start", "<f8"), ("end", "<f8"), ("until", "<f8"), *_KEY, ("firm", "<u2")]
)
# A reading that stood for many `quarters` has one row for them all.
USAGE = np.dtype([*_SAMPLES, ("start", "<f8"), ("seconds", "<f8"), *_KEY, ("quarters", "<u2")])
FIRST_TOTAL = EPISODE.itemsize // 8  # its cell in a row of episodes

_FIRST_USED = USAGE.itemsize // 8  # and in a row of usage
_ROWS_A_PIECE = 3  # of usage, at most: its first quarter, its whole ones and its last

STATE = np.dtype(
    [
        ("episodes", "<i8"),  # rows in use
        ("usage", "<i8"),
        ("pieces", "<i8"),
        ("singles", "<i8"),  # their totals are still readings, and not yet amounts
        ("seq", "<i8"),  # of the next sample
        ("run", "<i8"),  # samples in a row with the latest one's cluster and label
        ("switches", "<f8"),  # of cluster, lately
        ("due_seq", "<i8"),  # when the present stay will have lasted long enough to be announced
        ("announced", "<i8"),  # the cluster that last was
        ("unsettled", "<i8"),  # some sample was not counted as it would be in hindsight
    ]
)


class Logs(Native):
    states: Records  # (1,) of STATE
    episodes: Floats  # `cells`, with room for more rows
    usage: Floats
    hourly: Bools  # which totals are readings times hours


@lru_cache(maxsize=64)
def row_type(part: Part, totals: int) -> np.dtype[np.void]:
    own = EPISODE if part == "episodes" else USAGE
    return np.dtype([*own.descr, ("totals", "<f8", (totals,))])


def cells(rows: Records) -> Floats:
    """The same memory as a table, which NumPy also copies far faster than records."""
    return np.ndarray((len(rows), rows.itemsize // 8), np.float64, np.ascontiguousarray(rows))


def concatenated(pieces: list[Records]) -> Records:
    return np.concatenate([cells(piece) for piece in pieces]).view(pieces[0].dtype)[:, 0]


def reach(rows: Records) -> Floats:
    """The time up to which each row of either log reaches."""
    if "until" in (rows.dtype.names or ()):
        return rows["until"]
    return np.asarray(rows["start"] + rows["quarters"] * QUARTER)


@kernel
def count(logs: Logs, singles: int, pieces: int) -> bool:
    """Count all but so many singles and pieces into usage. False if that filled up first."""
    state, log, usage = logs.states[0], logs.episodes, logs.usage
    pool(state, log, logs.hourly, singles)
    first = at = kept = state["episodes"] - state["singles"] - state["pieces"]
    stop = first + state["pieces"] - pieces
    while at < stop and state["usage"] + _ROWS_A_PIECE <= len(usage):
        _add_piece(state, usage, log, at)
        kept = _keep(log, at, kept, kept > 0 and goes_on(row(log, kept - 1), row(log, at)))
        at += 1
    state["pieces"] -= at - first
    _remove(state, log, kept, at)
    return bool(at >= stop)


@helper
def pool(state: np.void, log: Floats, hourly: Bools, singles: int) -> None:
    """Join all but so many single samples into pieces."""
    first = kept = state["episodes"] - state["singles"]
    counted, stop = first - state["pieces"], max(state["episodes"] - singles, first)
    for at in range(first, stop):
        sample = row(log, at)
        seconds = sample["until"] - sample["start"]
        for j in range(len(hourly)):
            if hourly[j]:
                log[at, FIRST_TOTAL + j] *= seconds / HOUR if seconds > 0 else 0.0
        kept = _keep(log, at, kept, kept > counted and _pools(row(log, kept - 1), sample))
    state["singles"] -= stop - first
    state["pieces"] += kept - first
    _remove(state, log, kept, stop)


@inline
def row(log: Floats, at: int) -> np.void:
    """Of the log of episodes."""
    return log[at, :FIRST_TOTAL].view(EPISODE)[0]  # type: ignore[no-any-return]


@inline
def same_key(a: np.void, b: np.void) -> bool:
    return bool(a["cluster"] == b["cluster"] and a["label"] == b["label"])


@inline
def goes_on(a: np.void, b: np.void) -> bool:
    """Whether b carries on the stay of a."""
    return same_key(a, b) and a["until"] == b["start"]


@inline
def copy_row(log: Floats, source: int, target: int) -> None:
    for j in range(log.shape[1]):
        log[target, j] = log[source, j]


@inline
def _pools(piece: np.void, sample: np.void) -> bool:
    if not goes_on(piece, sample):
        return False
    quarter = _quarter_of(piece["start"])
    return _quarter_of(sample["start"]) == quarter and sample["until"] <= quarter + QUARTER


@inline
def _quarter_of(time: float) -> float:
    return float(np.floor(time / QUARTER) * QUARTER)


@inline
def _keep(log: Floats, at: int, kept: int, joins: bool) -> int:
    """Put a row after the first `kept`, or join it to the last of them. Returns their number."""
    if not joins:
        copy_row(log, at, kept)
        return kept + 1
    earlier, later = row(log, kept - 1), row(log, at)
    earlier["samples"] += later["samples"]
    earlier["last_seq"] = later["last_seq"]
    earlier["end"], earlier["until"] = later["end"], later["until"]
    for j in range(FIRST_TOTAL, log.shape[1]):
        log[kept - 1, j] += log[at, j]
    return kept


@helper
def _remove(state: np.void, log: Floats, start: int, stop: int) -> None:
    for at in range(stop, state["episodes"]):
        copy_row(log, at, at + start - stop)
    state["episodes"] -= stop - start


@inline
def _add_piece(state: np.void, usage: Floats, log: Floats, at: int) -> None:
    """Its samples all lie in one quarter of an hour, but the last may have stood for many."""
    start, until = row(log, at)["start"], row(log, at)["until"]
    first, last = _quarter_of(start), _quarter_of(until)
    seconds = min(until, first + QUARTER) - start if until > start else 0.0
    _add_seconds(state, usage, log, at, first, seconds)["samples"] += row(log, at)["samples"]
    if last > first + QUARTER:
        _add_seconds(state, usage, log, at, first + QUARTER, last - first - QUARTER)
    if first < last < until:
        _add_seconds(state, usage, log, at, last, until - last)


@helper
def _add_seconds(
    state: np.void, usage: Floats, log: Floats, at: int, quarter: float, seconds: float
) -> np.void:
    """Add so many seconds of a piece, and their share of its totals, to a row of usage."""
    piece, quarters = row(log, at), max(int(seconds / QUARTER), 1)
    place = _find_usage(state, usage, piece, quarter) if quarters == 1 else -1
    if place < 0:
        place = state["usage"]
        state["usage"] += 1
        usage[place] = 0.0
        new = _used(usage, place)
        new["seq"], new["cluster"], new["label"] = piece["seq"], piece["cluster"], piece["label"]
        new["start"], new["quarters"] = quarter, quarters
    used = _used(usage, place)
    used["last_seq"] = piece["last_seq"]
    used["seconds"] += seconds
    for j in range(log.shape[1] - FIRST_TOTAL):
        share = seconds / (piece["until"] - piece["start"]) if seconds else 1.0
        usage[place, _FIRST_USED + j] += share * log[at, FIRST_TOTAL + j]
    return used


@inline
def _find_usage(state: np.void, usage: Floats, piece: np.void, quarter: float) -> int:
    """The place of the piece's regime among the newest rows, if they are of this quarter, or -1."""
    for place in range(state["usage"] - 1, -1, -1):
        used = _used(usage, place)
        if used["start"] != quarter:
            break
        if same_key(used, piece):
            return place if used["quarters"] == 1 else -1
    return -1


@inline
def _used(usage: Floats, at: int) -> np.void:
    return usage[at, :_FIRST_USED].view(USAGE)[0]  # type: ignore[no-any-return]
