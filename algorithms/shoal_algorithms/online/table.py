"""The prototype table that every learner shares: a named tuple of arrays, in raw units."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.simd import (
    WIDTH,
)

Records = NDArray[Any]
Arrays = dict[str, NDArray[Any]]

EUCLIDEAN, MAHALANOBIS, COSINE, CORRELATION, LIFTED, MANHATTAN, MINKOWSKI, TANIMOTO = range(8)
# NumPy integers, because Numba compiles a callee anew for each literal that it is passed.
BIRTH, MERGE, SPLIT, RETIREMENT, LABEL, NOBODY = cast(list[int], np.array([0, 1, 2, 3, 4, -1]))

MIN_ROWS = 8

HEAD = np.dtype(
    [
        ("size", "i8"),  # rows in use, which are the first ones
        ("clusters", "i8"),  # distinct ids among them
        ("seen", "i8"),
        ("next_id", "i8"),
        ("clock", "f8"),  # half-lives that have passed
        ("time", "f8"),  # the latest sample time in seconds, or NaN
    ]
)

ROW = np.dtype(
    [
        ("cluster", "i8"),
        ("count", "i8"),
        ("weight", "f8"),  # the count after forgetting, as it was at `stamp`
        ("stamp", "f8"),
        ("last_seq", "i8"),
        ("last_time", "f8"),
        ("usual", "f8"),  # recent mean of its samples' distances
        ("scatter", "f8"),  # and their variance
        ("provisional", "?"),  # too little evidence yet to call it a cluster
        ("kept", "?"),  # a person cares for it: never dropped to make room, never forgotten
        ("pinned", "?"),  # a person or a refit put it in its cluster: no learner may move it out
        ("gappy", "?"),  # some of its samples had missing readings
        ("adopted", "?"),  # a refit made it
        ("tile", "?"),  # as one of many that outline a shape
        ("approvals", "u2"),  # samples that a critic let it learn
    ]
)

# What follows from the settings or lasts only for one call, and so is never saved.
RULES = np.dtype(
    [
        ("metric", "i8"),
        ("p", "f8"),
        ("rate", "f8"),  # 0 for 1/weight
        ("per_sample", "f8"),  # half-lives that pass with each sample
        ("per_second", "f8"),
        ("max_clusters", "i8"),
        ("max_rows", "i8"),
        ("events", "i8"),  # entries of `events` in use
        ("gated", "?"),  # samples are counted but move nothing
        ("watchful", "?"),  # labels hang on ids, so learning pauses after an id has changed
        ("paused", "?"),
        ("adopted", "?"),  # some row is
        ("padding", "i4"),
    ]
)


class Table(NamedTuple):
    """Prototypes by row, with d features each. A cluster is the rows that share an id."""

    head: Records  # (1,) of HEAD
    rows: Records  # (capacity,) of ROW
    center: Floats  # (capacity, d), always finite
    variance: Floats  # (capacity, d), of the samples about the centre
    coverage: Floats  # (capacity, d), the share of the weight that had each reading
    extra: Floats  # (capacity, any), the learner's own columns, which move with their row
    location: Floats  # (d,), a typical reading
    inverse_scale: Floats  # (d,), what a difference is multiplied by when distance is taken
    whitening: Floats  # (d, d) for the Mahalanobis metric, else empty
    rules: Records  # (1,) of RULES
    # (blocks, width, WIDTH), the centres as the search wants them
    index: Singles  # type: ignore[assignment]
    point: Singles  # (width,), scratch for the search
    scores: Singles  # (blocks * WIDTH,), likewise
    events: Ints  # (any, 4): seq, kind, cluster, other


SAVED = Table._fields[: Table._fields.index("rules")]
BY_ROW = ("rows", "center", "variance", "coverage", "extra")


def blank_arrays(d: int, extra_columns: int, whitened: bool) -> Arrays:
    """The saved arrays of a table that has seen nothing."""
    return {
        "head": np.array([(0, 0, 0, 0, 0.0, np.nan)], HEAD),
        "rows": np.zeros(MIN_ROWS, ROW),
        "center": np.zeros((MIN_ROWS, d)),
        "variance": np.zeros((MIN_ROWS, d)),
        "coverage": np.zeros((MIN_ROWS, d)),
        "extra": np.zeros((MIN_ROWS, extra_columns)),
        "location": np.zeros(d),
        "inverse_scale": np.ones(d),
        "whitening": np.eye(d if whitened else 0),
    }


def assemble(saved: Arrays, rules: Records, events: Ints | None = None) -> Table:
    """A table around its saved arrays. Its index is yet to be filled by `reindex`."""
    capacity, d = saved["center"].shape
    # Room for every row to change hands twice in one step, and for a run of births.
    log = np.empty((4 * capacity + 64, 4), np.int64)
    if events is not None:
        log[: rules["events"][0]] = events[: rules["events"][0]]
    blocks, width = -(-capacity // WIDTH), d + 4 - d % 4
    # A load that straddles two cache lines costs as much as two.
    memory = np.zeros((blocks * width + 1) * WIDTH, np.float32)
    index = memory[-memory.ctypes.data % 64 // 4 :][: blocks * width * WIDTH]
    return Table(
        **saved,
        rules=rules,
        index=index.reshape(blocks, width, WIDTH),
        point=np.zeros(width, np.float32),
        scores=np.zeros(blocks * WIDTH, np.float32),
        events=log,
    )


def saved_arrays(table: Table) -> Arrays:
    return dict(zip(SAVED, table, strict=False))


def resized(table: Table, rows: int) -> Table:
    """A copy whose capacity is the least power of two that holds `rows`."""
    capacity = max(MIN_ROWS, 1 << (int(rows) - 1).bit_length())
    saved = saved_arrays(table)
    for name in BY_ROW:
        old = saved[name][:capacity]
        saved[name] = np.zeros((capacity, *old.shape[1:]), old.dtype)
        saved[name][: len(old)] = old
    return assemble(saved, table.rules, table.events)


def living(table: Table) -> Records:
    """A view of the rows in use."""
    return table.rows[: table.head["size"][0]]


def weights(table: Table) -> Floats:
    """The weight of each row in use, with forgetting up to now."""
    rows = living(table)
    faded: Floats = rows["weight"] * np.exp2(rows["stamp"] - table.head["clock"][0])
    return faded
