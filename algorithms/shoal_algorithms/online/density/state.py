"""What `density` keeps beside the table.

Rows of the table move, so each names a slot in its `extra`, and the arrays here go by slot. Slots
1 to k are the components of the latest search.
"""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import inline
from shoal_algorithms.native import Native
from shoal_algorithms.online.density.constants import FIRST_SEARCH, NOTICE
from shoal_algorithms.online.table import Records, Table, own_rows
from shoal_algorithms.signal.fragments import blank_fields

ADOPTED = 0  # the slot that the rows of a refit share

PROGRESS = np.dtype(
    [
        ("rows", "i8"),  # complete rows of readings that were learned
        ("stored", "i8"),  # samples written to the memory, which is a ring
        ("slots", "i8"),  # in use, with slot 0
        ("k", "i8"),  # the setting at the latest search, or 0
        ("soonest", "i8"),  # the count of rows from which a misfit brings a search
        ("pause", "i8"),  # rows from the latest search to that
        ("due", "i8"),  # and at which the next one comes
        ("misfit", "f8"),  # the CUSUM statistic of how much worse than `usual` samples fit
        ("strays", "f8"),  # and that of how far past the `limit` they are
        ("hastened", "i8"),  # whether either has asked for a search
        ("measured", "i8"),  # samples since the search, behind `usual`
        ("usual", "f8"),  # the mean of their Mahalanobis distances, times the root of 2
        ("limit", "f8"),  # the z-score past which a sample is novel
        ("novel", "i8"),  # the run length of novel rows
        ("repeats", "i8"),  # and of rows that equal the one before
    ]
)

COMPONENT = np.dtype(
    [
        ("height", "f8"),  # the log of its peak
        ("widest", "f8"),  # its greatest variance in any direction
        ("count", "f8"),  # samples behind its mean
        ("interval", "f8"),  # the mean of the rows from one of its samples to the next
        ("latest", "i8"),  # the row of the last
        ("mass", "f8"),  # recent samples in its `residuals`
        ("steps", "i8"),  # samples that it has tracked
        ("joined", "i8"),  # whether its cluster has other components
        ("gap", "f8"),  # scratch: the squared distance of `point` from its mean
    ]
)


class State(Native):
    """With d features, m samples in memory, k components and p dimensions."""

    progress: Records  # (1,) of PROGRESS
    fields: Records  # (d,), for joining fragments
    row: Floats  # (d,), the present row
    previous: Floats  # (d,), the complete row before it
    changes: Ints  # (d,), rows in which each reading differed from that
    falls: Ints  # (d,), and was lower
    pooled: Floats  # (d,), the typical variance within a component
    floor: Floats  # (d,), the variance that rounding adds
    anchors: Floats  # (slots, d), which move with drift
    samples: Singles  # (m, d), less their slots' anchors
    members: Records  # (m,), each sample's slot
    origin: Floats  # (d,)
    basis: Floats  # (p, d): the mixture sees basis @ (x - origin)
    components: Records  # (k,) of COMPONENT
    means: Floats  # (k, p)
    whiteners: Singles  # (k, p, p)
    velocities: Singles  # (k, d), per sample of the component
    residuals: Singles  # (k, d), the recent sum of samples less the anchor
    point: Floats  # (p,), scratch: a sample in the mixture's space


def blank_mixture(d: int, k: int = 0, p: int = 0) -> dict[str, Records]:
    return {
        "origin": np.zeros(d),
        "basis": np.zeros((p, d)),
        "components": np.zeros(k, COMPONENT),
        "means": np.zeros((k, p)),
        "whiteners": np.zeros((k, p, p), np.float32),
        "velocities": np.zeros((k, d), np.float32),
        "residuals": np.zeros((k, d), np.float32),
        "point": np.zeros(p),
    }


def blank_state(d: int) -> State:
    progress = np.zeros(1, PROGRESS)
    progress[["slots", "soonest", "due", "limit"]] = 1, FIRST_SEARCH, FIRST_SEARCH, np.inf
    return State(
        progress=progress,
        fields=blank_fields(d),
        row=np.zeros(d),
        previous=np.full(d, np.nan),
        changes=np.zeros(d, np.int64),
        falls=np.zeros(d, np.int64),
        pooled=np.zeros(d),
        floor=np.zeros(d),
        anchors=np.zeros((2, d)),
        samples=np.zeros((FIRST_SEARCH, d), np.float32),
        members=np.zeros(FIRST_SEARCH, np.int16),
        **blank_mixture(d),
    )


def is_sound(state: State, table: Table) -> bool:
    """Whether the kernels stay within a state that was loaded."""
    d, k, p = table.center.shape[1], len(state.components), len(state.basis)
    fixed = blank_state(d)._asdict() | blank_mixture(d, k, p)
    del fixed["anchors"], fixed["samples"], fixed["members"]
    if any(getattr(state, name).shape != blank.shape for name, blank in fixed.items()):
        return False
    progress, used = state.progress[0], np.append(table.extra[own_rows(table), 0], state.members)
    return bool(
        k < progress["slots"] <= len(state.anchors)
        and state.anchors.shape[1] == state.samples.shape[1] == d
        and 0 < len(state.samples) == len(state.members)
        and min(progress["stored"], progress["rows"]) >= 0
        and np.all((used >= 0) & (used < progress["slots"]))
        and np.isfinite(state.anchors).all()
    )


@inline
def slot_of(table: Table, row: int) -> int:
    return int(table.extra[row, 0])


@inline
def is_fitted(state: State, slot: int) -> bool:
    return ADOPTED < slot <= len(state.components)


@inline
def hasten(state: State) -> None:
    """Have the next search soon, once the change has had some samples."""
    progress = state.progress[0]
    soon = progress["rows"] + int(NOTICE * min(progress["rows"], len(state.samples)))
    progress["due"] = min(progress["due"], max(soon, progress["soonest"]))
    progress["hastened"] = True
