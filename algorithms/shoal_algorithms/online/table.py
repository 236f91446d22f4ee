"""The prototype table that every learner shares: named arrays, in raw units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Bools, Floats, Ints, Singles
from shoal_algorithms.errors import Refused
from shoal_algorithms.native import Native
from shoal_algorithms.simd import WIDTH

Records = NDArray[Any]
Arrays = dict[str, NDArray[Any]]

EUCLIDEAN, MAHALANOBIS, COSINE, CORRELATION, LIFTED, MANHATTAN, MINKOWSKI, TANIMOTO = range(8)
METRICS = {
    "euclidean": EUCLIDEAN,
    "mahalanobis": MAHALANOBIS,
    "cosine": COSINE,
    "correlation": CORRELATION,
    "manhattan": MANHATTAN,
    "minkowski": MINKOWSKI,
    "tanimoto": TANIMOTO,
}
BIRTH, MERGE, RETIREMENT = range(3)  # the kinds of `ENTRY`
NOBODY = -1  # in place of a row or a cluster

MIN_ROWS = 8
JOURNAL_SLACK = 64  # entries after which a kernel pauses; one more step ends each row at most once

HEAD = np.dtype(
    [
        ("size", "i8"),  # the learner's rows, which are the first ones
        ("verdicts", "i8"),  # the rows that verdicts made, which are the last ones
        ("seen", "i8"),
        ("widened", "i8"),  # samples seen when features were last added, or 0
        ("inherited", "i8"),  # samples seen by the model that this one started as a copy of
        ("clusters", "i8"),  # distinct ids among all rows
        ("next_id", "i8"),
        ("stay_cluster", "i8"),  # the latest sample's cluster
        ("stay_start", "i8"),  # and the seq since which every sample has had it
        ("clock", "f8"),  # half-lives that have passed
        ("time", "f8"),  # the latest sample's time in seconds, or NaN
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
        ("mean_distance", "f8"),  # of its recent samples; for a verdict's row, its radius
        ("distance_variance", "f8"),
        ("parent", "i8"),  # a verdict's row takes samples from this cluster, or from any if -1
        ("key", "i8"),  # the critique that made a verdict's row
        ("name", "i4"),  # 0 if its cluster has no name; equal for clusters of one name
        ("approvals", "u2"),  # samples that a critic let it learn
        ("pinned", "?"),  # a person or a refit put it in its cluster: no learner may move it out
        ("gappy", "?"),  # some of its samples had missing readings
        ("adopted", "?"),  # a refit made it
        ("tile", "?"),  # as one of many that outline a shape
        ("holds", "?"),  # a verdict's row takes all of its parent's samples until that stay ends
        ("padding", "S5"),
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
        ("journalled", "i8"),  # entries of `journal` in use
        ("until", "i8"),  # samples seen at which a scheduled step may be due; 0 if not yet known
        ("pick", "i8"),  # the reservoir's place in its schedule, up to then
        ("gated", "?"),  # samples are counted but move nothing
        ("watchful", "?"),  # labels or verdicts hang on ids, so learning pauses when one ends
        ("paused", "?"),
        ("adopted", "?"),  # some row is
        ("waiting", "?"),  # the learner's kernel takes no sample until the learner has resumed
        ("padding", "S3"),
    ]
)

# What a kernel did to an id, until the registry takes it up. `other` went into `cluster`.
ENTRY = np.dtype(
    [("seq", "i8"), ("time", "f8"), ("kind", "i8"), ("cluster", "i8"), ("other", "i8")]
)


class Table(Native):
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
    added: Bools  # (d,), features that came later, and that the reservoir has too little of
    reservoir: Floats  # (a power of 2, d), a uniform sample of the stream; NaN where unfilled
    rules: Records  # (1,) of RULES
    index: Singles  # (blocks, width, WIDTH), the centres as the search wants them
    point: Singles  # (width,), scratch for the search
    scores: Singles  # (blocks * WIDTH,), likewise
    journal: Records  # (capacity + 2 * JOURNAL_SLACK,) of ENTRY


SAVED = Table.__struct_fields__[: Table.__struct_fields__.index("rules")]
BY_ROW = ("rows", "center", "variance", "coverage", "extra")


def blank_arrays(d: int, extra_columns: int, whitened: bool) -> Arrays:
    """The saved arrays of a table that has seen nothing."""
    head = np.zeros(1, HEAD)
    head["stay_cluster"], head["time"] = -1, np.nan
    return {
        "head": head,
        "rows": np.zeros(MIN_ROWS, ROW),
        "center": np.zeros((MIN_ROWS, d)),
        "variance": np.zeros((MIN_ROWS, d)),
        "coverage": np.zeros((MIN_ROWS, d)),
        "extra": np.zeros((MIN_ROWS, extra_columns)),
        "location": np.zeros(d),
        "inverse_scale": np.ones(d),
        "whitening": np.eye(d if whitened else 0),
        "added": np.zeros(d, np.bool_),
        "reservoir": np.full((4, d), np.nan),
    }


def assemble(saved: Arrays, rules: Records) -> Table:
    """A table around its saved arrays. Its index is yet to be filled by `reindex`."""
    capacity, d = saved["center"].shape
    blocks, width = -(-capacity // WIDTH), d + 4 - d % 4
    # A load that straddles two cache lines costs as much as two.
    memory = np.zeros(blocks * width * WIDTH + 16, np.float32)
    index = memory[-memory.ctypes.data % 64 // 4 :][: blocks * width * WIDTH]
    return Table(
        **saved,
        rules=rules,
        index=index.reshape(blocks, width, WIDTH),
        point=np.zeros(width, np.float32),
        scores=np.zeros(blocks * WIDTH, np.float32),
        journal=np.empty(capacity + 2 * JOURNAL_SLACK, ENTRY),
    )


def saved_arrays(table: Table) -> Arrays:
    return dict(zip(SAVED, table, strict=False))


def take_rows(table: Table, index: Ints | slice) -> Arrays:
    """A copy of some rows, as each array of `BY_ROW`."""
    places = np.arange(len(table.rows))[index]
    return {name: getattr(table, name).take(places, axis=0) for name in BY_ROW}


def stack_rows(first: Arrays, second: Arrays) -> Arrays:
    # Given the dtype, NumPy does not work out a common one for records, which is slow.
    return {
        name: np.concatenate([first[name], second[name]], dtype=second[name].dtype)
        for name in BY_ROW
    }


def with_rows(table: Table, own: Arrays, verdicts: Arrays, spare: int = 0) -> Table:
    """The same table with these rows, and room for `spare` more. Its journal must be empty."""
    size, tail = len(own["rows"]), len(verdicts["rows"])
    capacity = max(MIN_ROWS, 1 << (size + tail + int(spare) - 1).bit_length())
    saved = saved_arrays(table)
    for name in BY_ROW:
        array = saved[name] = np.zeros((capacity, *saved[name].shape[1:]), saved[name].dtype)
        array[:size], array[capacity - tail :] = own[name], verdicts[name]
    table.head["size"], table.head["verdicts"] = size, tail
    return assemble(saved, table.rules)


def own_rows(table: Table) -> slice:
    """Where the learner's rows are."""
    return slice(int(table.head["size"][0]))


def verdict_rows(table: Table) -> slice:
    """Where the verdicts' rows are: at the far end, out of every learner's sight."""
    return slice(len(table.rows) - int(table.head["verdicts"][0]), None)


def all_rows(table: Table) -> Ints:
    index = np.arange(len(table.rows))
    return np.concatenate([index[own_rows(table)], index[verdict_rows(table)]])


def living(table: Table) -> Records:
    """A view of the learner's rows."""
    return table.rows[own_rows(table)]


def slots_of(table: Table) -> Ints:
    """Rows move, so a learner with arrays for each has the row name its slot there, in `extra`."""
    return table.extra[own_rows(table), 0].astype(np.int64)


def weights(table: Table, index: Ints | None = None) -> Floats:
    """The weight of each of the learner's rows, or of those given, with forgetting up to now."""
    rows = living(table) if index is None else table.rows[index]
    faded: Floats = rows["weight"] * np.exp2(rows["stamp"] - table.head["clock"][0])
    return faded


def pick(array: NDArray[Any], columns: Ints, fill: float) -> NDArray[Any]:
    """These columns of the last axis, with `fill` where a column is -1."""
    return np.ascontiguousarray(np.where(columns < 0, fill, array[..., columns]), array.dtype)


def per_feature(name: str, values: object, n_features: int) -> Floats:
    """A setting that has one entry per feature, as an array."""
    array = np.array(values, np.float64)
    if len(array) != n_features:
        raise Refused(
            f"{name} has {len(array)} entries but there are {n_features} features; "
            "give one per feature"
        )
    return array
