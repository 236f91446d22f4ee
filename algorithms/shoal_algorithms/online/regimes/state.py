"""What `regimes` keeps beside the table.

Levels are relative to each reading's origin, so that single precision is enough for the memory.
"""

from collections.abc import Sequence

import numpy as np

from shoal_algorithms.arrays import Floats, Singles
from shoal_algorithms.native import Native
from shoal_algorithms.online.regimes.constants import HOPS, LENGTHS, MEMORY, RUN
from shoal_algorithms.online.regimes.windows import activity_floor, count_features
from shoal_algorithms.online.table import Arrays, Records
from shoal_algorithms.signal.fragments import blank_fields

NONE = -1  # in place of a slot or a scale
SINGLE = 0  # the scale of one sample, and its one feature
NEVER = 127  # in place of the scale from which a reading tells regimes apart
FIRST_LOOK = 8  # rows at the first offline step
FEWEST_ROWS, MOST_ROWS, MOST_VALUES = 512, 8192, 2**22  # of the memory
WINDOWS_REMEMBERED = 32  # of a `context`, unless that is more than `MOST_VALUES`

PROGRESS = np.dtype(
    [
        ("rows", "i8"),  # complete rows of readings so far
        ("stored", "i8"),  # rows in the memory
        ("due", "i8"),  # the count of rows at which the offline step comes next
        ("earliest", "i8"),  # and to which a birth may bring that forward
        ("deadline", "f8"),  # and at which it comes even within a run, or infinity
        ("slot", "i8"),  # of the present regime
        ("age", "i8"),  # rows in the present stay
        ("messages", "i8"),  # that have gone into the present row
        ("context", "i8"),  # the setting, in rows; 0 if there is none, or while it is unknown
        ("birth", "i8"),  # the scale of a run whose latest sample waits for a new regime, or NONE
        ("lag", "i8"),  # that run's rows before it
        ("first_row", "i8"),  # from which the rate is taken, for a context in seconds
        ("first_time", "f8"),
        ("gap", "f8"),  # the usual seconds between samples, or 0
        ("tolerance", "f8"),  # how many times `STRONG` the strongest distinction is, or 1
    ]
)

SCALE = np.dtype(
    [
        ("length", "i8"),  # of its windows
        ("first", "i8"),  # its features are from here to `end`, with the level first
        ("end", "i8"),
        ("floor", "f8"),  # the least difference of activity that counts
        ("run", "i8"),  # its latest windows in a row that fitted no regime
    ]
)

READING = np.dtype(
    [
        ("origin", "f8"),
        ("span", "f8"),  # its range without spikes
        ("last", "f8"),
        ("total", "?"),  # whether it is passed on as its rise
        ("telling", "i1"),  # the first scale at which it has told regimes apart
        ("padding", "S6"),
    ]
)

MARK = np.dtype([("slot", "i2"), ("follows", "i2")])  # whether the row before it came just before
MOMENTS = np.dtype([("count", "f8"), ("mean", "f8"), ("variance", "f8")])


class State(Native):
    """With d readings, f features over all scales, k slots and room for m rows."""

    progress: Records  # (1,) of PROGRESS
    scales: Records  # of SCALE, by rising length from one sample
    readings: Records  # (d,) of READING
    fields: Records  # (d,), for joining fragments
    samples: Singles  # (m, d), the memory: clean rows in time order
    marks: Records  # (m,) of MARK
    profiles: Records  # (k, f, d) of MOMENTS: each regime is a Gaussian in each feature
    trials: Floats  # (k,), the count of rows until which a regime is on trial
    before: Floats  # (f, d), the features just before a run that fits no regime
    features: Floats  # (f, d), those of the latest windows; this and the rest are scratch
    sums: Floats
    rows: Floats  # (2, d): the present row as it came, and clean


SAVED = State.__struct_fields__[: State.__struct_fields__.index("features")]


def blank_arrays(d: int) -> Arrays:
    """The saved arrays before any sample. `with_context` gives them their scales."""
    progress, readings = np.zeros(1, PROGRESS), np.zeros(d, READING)
    progress["due"], progress["slot"], progress["birth"] = FIRST_LOOK, NONE, NONE
    progress["deadline"], progress["first_time"], progress["tolerance"] = np.inf, np.nan, 1.0
    readings["last"], readings["telling"] = np.nan, NEVER
    return {
        "progress": progress,
        "scales": np.zeros(0, SCALE),
        "readings": readings,
        "fields": blank_fields(d),
        "samples": np.zeros((FIRST_LOOK, d), np.float32),
        "marks": np.zeros(FIRST_LOOK, MARK),
        "profiles": np.zeros((0, 0, d), MOMENTS),
        "trials": np.zeros(0),
        "before": np.zeros((0, d)),
    }


def assemble(saved: Arrays) -> State:
    longest = int(saved["scales"]["length"][-1]) if len(saved["scales"]) else 0
    f, d = saved["before"].shape
    scratch = np.zeros((f, d)), np.empty(max(longest, RUN) + 1), np.empty((2, d))
    return State._make([*map(saved.__getitem__, SAVED), *scratch])


def with_context(state: State, context: int) -> State:
    """With the scales for a `context` in rows, or 0. Profiles keep only their single samples."""
    d = len(state.readings)
    context = min(context, MOST_VALUES // max(d, 1) // WINDOWS_REMEMBERED)
    context += -context % HOPS  # a whole number of hops
    state.progress["context"] = context
    usual = [length for length in LENGTHS if HOPS * length <= capacity(state)]
    scales = _scales((1, context, HOPS * context) if context else usual, d)
    profiles = np.zeros((len(state.profiles), scales["end"][-1], d), MOMENTS)
    profiles[:, : min(state.profiles.shape[1], 1)] = state.profiles[:, :1]
    changed = {"scales": scales, "profiles": profiles, "before": np.zeros(profiles.shape[1:])}
    return assemble(state._asdict() | changed)


def with_slots(state: State, count: int, trial: float | Floats) -> State:
    """With so many more blank profiles, on trial until that count of rows."""
    blank = np.zeros((count, *state.profiles.shape[1:]), MOMENTS)
    trials = np.append(state.trials, np.full(count, trial))
    return state._replace(profiles=np.concatenate([state.profiles, blank]), trials=trials)


def _scales(lengths: Sequence[int], d: int) -> Records:
    scales, end = np.zeros(len(lengths), SCALE), 0
    for place, length in enumerate(lengths):
        first, end = end, end + count_features(length, d)
        scales[place] = length, first, end, activity_floor(length), 0
    return scales


def capacity(state: State) -> int:
    """The most rows that are remembered."""
    usual = min(max(MEMORY // max(len(state.readings), 1), FEWEST_ROWS), MOST_ROWS)
    return max(usual, WINDOWS_REMEMBERED * int(state.progress["context"][0]))


def is_sound(saved: Arrays, slots: Floats, n_features: int) -> bool:
    """Whether the kernels stay within arrays that were loaded, given the table's `extra`."""
    progress, scales, (k, f, d) = saved["progress"], saved["scales"], saved["profiles"].shape
    lengths = scales["length"].tolist()
    if len(progress) != 1 or lengths[:1] != [1] or lengths != sorted(lengths):
        return False
    used = saved["marks"]["slot"][: max(progress["stored"][0], 0)]
    edges = _scales(lengths, d)[["first", "end"]].tolist()
    return bool(
        scales[["first", "end"]].tolist() == edges
        and saved["before"].shape == (f, d) == (edges[-1][1], len(saved["readings"]))
        and lengths[-1] <= MOST_VALUES
        and progress["birth"][0] == NONE
        and saved["samples"].shape[1] == d == n_features
        and (len(saved["fields"]), len(saved["trials"])) == (d, k)
        and 0 <= progress["stored"][0] <= len(saved["marks"]) == len(saved["samples"]) > 0
        and min(progress["slot"][0], used.min(initial=0), slots.min(initial=1) - 1) >= NONE
        and max(progress["slot"][0], used.max(initial=NONE), slots.max(initial=0) - 1) < k
    )
