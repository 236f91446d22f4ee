"""The two logs of a history, and the kernel steps that count a piece of a stay into them.

Both are in the order of arrival. A row of `episodes` is a run of samples with one cluster and
label, each of which stood until the next. A row of `usage` is what one cluster and label had of a
quarter of an hour. Every row has its totals in an array beside the log.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline

Records = NDArray[Any]

QUARTER = 900.0  # seconds; every time zone's hours begin on a quarter of an hour
ROWS_A_PIECE = 3  # of usage, at most: its first quarter, its whole ones and its last
OWN_NAME = 0  # the code of a cluster's own name; the others are places in the history's labels

_SAMPLES = [("seq", "<i8"), ("last_seq", "<i8"), ("samples", "<i8")]
_KEY = [("cluster", "<i4"), ("label", "<u2")]
# `end` is the time of the last sample, which stood `until` later. A `firm` sample is no blip.
EPISODE = np.dtype(
    [*_SAMPLES, ("start", "<f8"), ("end", "<f8"), ("until", "<f8"), *_KEY, ("firm", "<u2")]
)
# A reading that stood for many `quarters` has one row for them all.
USAGE = np.dtype([*_SAMPLES, ("start", "<f8"), ("seconds", "<f8"), *_KEY, ("quarters", "<u2")])


class Log(NamedTuple):
    size: NDArray[np.int64]  # (1,), the rows in use
    rows: Records
    totals: Floats  # (len(rows), number of totals)


@inline
def same_key(a: np.void, b: np.void) -> bool:
    return bool(a["cluster"] == b["cluster"] and a["label"] == b["label"])


@inline
def goes_on(a: np.void, b: np.void) -> bool:
    """Whether b carries on the stay of a."""
    return same_key(a, b) and a["until"] == b["start"]


@inline
def quarter_of(time: float) -> float:
    return float(np.floor(time / QUARTER) * QUARTER)


@inline
def extend(log: Log, row: int, piece: np.void, totals: Floats) -> None:
    episode = log.rows[row]
    episode["samples"] += piece["samples"]
    episode["last_seq"] = piece["last_seq"]
    episode["end"], episode["until"] = piece["end"], piece["until"]
    for j in range(len(totals)):
        log.totals[row, j] += totals[j]


@inline
def put(log: Log, row: int, piece: np.void, totals: Floats) -> None:
    log.rows[row] = piece
    for j in range(len(totals)):
        log.totals[row, j] = totals[j]


@inline
def count(episodes: Log, usage: Log, piece: np.void, totals: Floats) -> None:
    """Add a piece whose samples all lie in one quarter of an hour. There must be room."""
    size = episodes.size[0]
    if size and goes_on(episodes.rows[size - 1], piece):
        extend(episodes, size - 1, piece, totals)
    else:
        put(episodes, size, piece, totals)
        episodes.size[0] += 1
    start, until = piece["start"], piece["until"]
    first, last = quarter_of(start), quarter_of(until)
    seconds = min(until, first + QUARTER) - start if until > start else 0.0
    _use(usage, piece, totals, first, seconds)["samples"] += piece["samples"]
    if last > first + QUARTER:
        _use(usage, piece, totals, first + QUARTER, last - first - QUARTER)
    if first < last < until:
        _use(usage, piece, totals, last, until - last)


@helper
def _use(usage: Log, piece: np.void, totals: Floats, quarter: float, seconds: float) -> np.void:
    """Add so many seconds of a piece, and their share of its totals, to a row of usage."""
    rows, quarters = usage.rows, max(int(seconds / QUARTER), 1)
    at = usage.size[0] - 1
    while at >= 0 and rows[at]["start"] == quarter and not same_key(rows[at], piece):
        at -= 1
    if at < 0 or rows[at]["start"] != quarter or max(quarters, rows[at]["quarters"]) > 1:
        at = usage.size[0]
        usage.size[0] += 1
        row = rows[at]
        row["seq"], row["cluster"], row["label"] = piece["seq"], piece["cluster"], piece["label"]
        row["start"], row["quarters"], row["samples"], row["seconds"] = quarter, quarters, 0, 0.0
        usage.totals[at] = 0.0
    rows[at]["last_seq"] = piece["last_seq"]
    rows[at]["seconds"] += seconds
    share = seconds / (piece["until"] - piece["start"]) if seconds else 1.0
    for j in range(len(totals)):
        usage.totals[at, j] += share * totals[j]
    return rows[at]  # type: ignore[no-any-return]
