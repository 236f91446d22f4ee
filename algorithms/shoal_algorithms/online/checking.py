"""What is checked before samples, or a loaded table, reach a kernel."""

import math

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.errors import BadSample, Refused
from shoal_algorithms.online.scaling import RESERVOIR
from shoal_algorithms.online.table import MIN_ROWS, Table
from shoal_algorithms.settings import MAX_MAGNITUDE

MATRIX = 2  # dimensions
DIRECTIONAL = "cosine", "correlation"  # metrics that refuse a sample without a direction
MAX_COUNT = 2**61  # so that sums of counts cannot overflow


def as_floats(values: ArrayLike, what: str) -> Floats:
    """The one array type that kernels are compiled for."""
    try:
        array = np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise Refused(f"{what} must be numbers, in rows of one length: {error}") from error
    return array if array.flags.writeable and array.flags.aligned else array.copy()


def as_samples(samples: ArrayLike) -> Floats:
    x = as_floats(samples, "samples")
    if x.ndim != MATRIX or x.shape[1] == 0:
        raise Refused(f"samples must have shape (rows, features), not {x.shape}")
    return x


def as_times(times: ArrayLike, n: int) -> Floats:
    array = as_floats(times, "times")
    if array.shape != (n,):
        raise Refused(f"times must have one entry per sample, {n}, not shape {array.shape}")
    return array


def screen(x: Floats, times: Floats) -> tuple[Floats, bool]:
    """The times as a clock should read them, and whether no value is too large.

    A sample without readings does not end a silence, so it has no time.
    """
    heard = np.empty(len(times))
    return heard, _screen(x, times, heard)


def check_samples(samples: ArrayLike, n_features: int, metric: str) -> tuple[Floats, Ints]:
    """The samples as an (n, d) array, and which of its rows have no reading at all."""
    x = as_samples(samples)
    if n_features and x.shape[1] != n_features:
        raise BadSample(f"it has {x.shape[1]} features but the model has {n_features}", 0)
    heard, sound = screen(x, np.zeros(len(x)))
    if not sound:
        row, column = np.argwhere(np.abs(x) > MAX_MAGNITUDE)[0].tolist()
        reason = f"{x[row, column]:g} is over 1e30 in magnitude; send it as missing instead"
        raise BadSample(reason, row, column)
    if metric == "cosine":
        flat = np.fmax.reduce(np.abs(x), axis=1) == 0
        _refuse_any(flat, "all its readings are zero, so it has no direction for the cosine metric")
    elif metric == "correlation":
        flat = np.fmax.reduce(x, axis=1) == np.fmin.reduce(x, axis=1)
        _refuse_any(flat, "all its readings are equal, so it has no correlation with anything")
    return x, np.isnan(heard).nonzero()[0]


def check_times(times: ArrayLike | None, n: int) -> Floats:
    """Seconds for each of n samples, NaN where unknown."""
    array = np.full(n, np.nan) if times is None else as_times(times, n)
    _refuse_any(np.abs(array) > MAX_MAGNITUDE, "its time is over 1e30 in magnitude")
    return array


def check_numbers(given: ArrayLike | None, n: int, default: int = -1) -> Ints:
    """A seq, an id or a flag for each of n samples."""
    numbers = np.full(n, default) if given is None else np.array(given, np.int64)
    if numbers.shape != (n,):
        raise Refused(f"seqs, clusters and novel need one entry per sample, {n}")
    return numbers


def check_table(table: Table, n_features: int, extra_columns: int, max_rows: int) -> None:
    """Refuse a loaded table on which a kernel could run out of bounds or yield nonsense."""
    capacity, d = len(table.rows), n_features
    fits = (
        capacity >= MIN_ROWS
        and table.center.shape == table.variance.shape == table.coverage.shape == (capacity, d)
        and table.extra.shape == (capacity, extra_columns)
        and len(table.head) == 1
        and len(table.location) == len(table.inverse_scale) == len(table.added) == d
        and len(table.reservoir) in (4, 8, 16, 32, 64, RESERVOIR)
        and table.whitening.shape in ((0, 0), (d, d))
    )
    if not (fits and _is_sound(table) and table.head["size"][0] <= max_rows):
        raise Refused("its prototype table is inconsistent")


def _refuse_any(faulty: Bools, reason: str) -> None:
    if faulty.any():
        raise BadSample(reason, int(faulty.argmax()))


@inline
def is_blank(x: Floats) -> bool:
    """Whether a sample (d,) has no reading."""
    j = 0
    while j < len(x) and math.isnan(x[j]):
        j += 1
    return j == len(x)


@kernel
def _screen(x: Floats, times: Floats, heard: Floats) -> bool:
    values, too_large = x.flat, 0
    for at in range(x.size):
        too_large += 1 if abs(values[at]) > MAX_MAGNITUDE else 0
    for i in range(len(x)):
        too_large += abs(times[i]) > MAX_MAGNITUDE
        heard[i] = math.nan if is_blank(x[i]) else times[i]
    return not too_large


@kernel
def _is_sound(table: Table) -> bool:
    head = table.head[0]
    size, verdicts, capacity = head["size"], head["verdicts"], len(table.rows)
    if not (0 <= size <= capacity and 0 <= verdicts <= capacity - size):
        return False
    sound = min(size, 1) <= head["clusters"] <= size + verdicts
    sound &= 0 <= head["widened"] <= head["seen"] < MAX_COUNT and 0 <= head["next_id"] < MAX_COUNT
    sound &= 0 <= head["inherited"] < MAX_COUNT
    sound &= 0 <= head["clock"] < math.inf
    for j in range(len(table.location)):
        sound &= 0 < table.inverse_scale[j] < math.inf and math.isfinite(table.location[j])
    for place in range(size + verdicts):
        row = place if place < size else capacity - 1 - (place - size)
        entry = table.rows[row]
        sound &= 0 <= entry["cluster"] < head["next_id"] and 0 <= entry["weight"] < math.inf
        sound &= entry["count"] >= 0 and 0 <= entry["stamp"] <= head["clock"]
        for j in range(len(table.location)):
            sound &= math.isfinite(table.center[row, j]) & (table.variance[row, j] >= 0)
    return bool(sound)
