"""What `density` keeps beside the table.

Rows of the table move, so each names a slot in its `extra`, and the arrays here go by slot. Slots
1 to k are the components of the latest search.
"""

import numpy as np

from shoal_algorithms.arrays import Floats, Singles
from shoal_algorithms.compiling import inline
from shoal_algorithms.native import Native
from shoal_algorithms.online.density.constants import DIMENSIONS, FIRST_SEARCH, NOTICE
from shoal_algorithms.online.density.gaussians import OVERRUN, forms_shape
from shoal_algorithms.online.table import Records, Table, own_rows
from shoal_algorithms.signal.fragments import blank_fields

ADOPTED = 0  # the slot that the rows of a refit share
IGNORED = 1e100  # the `floor` of a counter, which so counts for nothing

PROGRESS = np.dtype(
    [
        ("rows", "i8"),  # complete rows of readings that were learned
        ("stored", "i8"),  # samples written to the memory, which is a ring
        ("dimensions", "i8"),  # p, of the mixture's space
        ("slots", "i8"),  # in use, with slot 0
        ("soonest", "i8"),  # the count of rows from which a misfit brings a search
        ("pause", "i8"),  # rows from the latest search to that
        ("due", "i8"),  # and at which the next one comes
        ("routine", "i8"),  # whether it comes only because the stream has grown
        ("misfit", "f8"),  # the CUSUM statistic of how much worse than `usual` samples fit
        ("strays", "f8"),  # and that of how far past the `limit` they are
        ("hastened", "i8"),  # whether either has asked for a search
        ("measured", "i8"),  # samples since the search, behind `usual`
        ("usual", "f8"),  # the mean of their Mahalanobis distances, times the root of 2
        ("limit", "f8"),  # the z-score past which a sample is novel
        ("ceiling", "f8"),  # the cost that a component's own samples seldom pass
        ("novel", "i8"),  # the run length of novel rows
        ("repeats", "i8"),  # and of rows that equal the one before
    ]
)

COMPONENT = np.dtype(
    [
        ("count", "f8"),  # samples behind its mean
        ("interval", "f8"),  # the mean of the rows from one of its samples to the next
        ("latest", "i8"),  # the row of the last
        ("mass", "f8"),  # recent samples in its `residuals`
        ("steps", "i8"),  # samples that it has tracked
        ("joined", "i8"),  # whether its cluster has other components
    ]
)


class State(Native):
    """With d features, m samples in memory, k components and p dimensions."""

    progress: Records  # (1,) of PROGRESS
    fields: Records  # (d,), for joining fragments
    row: Floats  # (d,), the present row
    previous: Floats  # (d,), the complete row before it
    pooled: Floats  # (d,), the typical variance within a component
    floor: Floats  # (d,), the variance that rounding adds
    anchors: Floats  # (slots, d), which move with drift
    samples: Singles  # (m, d), less their slots' anchors
    members: Records  # (m,), each sample's slot
    origin: Floats  # (d,)
    basis: Floats  # (d, DIMENSIONS): the mixture sees the first p of (x - origin) @ basis
    components: Records  # (k,) of COMPONENT
    forms: Singles  # as `gaussians` has them
    velocities: Singles  # (k, d), per sample of the component
    residuals: Singles  # (k, d), the recent sum of samples less the anchor
    gap: Floats  # (d,), scratch: a difference of two rows
    point: Singles  # (DIMENSIONS,), scratch: that, or a sample, in the mixture's space
    costs: Singles  # (k + OVERRUN,), scratch: how unlikely it is under each component


def blank_mixture(d: int, k: int = 0, p: int = 0) -> dict[str, Records]:
    return {
        "origin": np.zeros(d),
        "basis": np.zeros((d, DIMENSIONS)),
        "components": np.zeros(k, COMPONENT),
        "forms": np.zeros(forms_shape(k, p), np.float32),
        "velocities": np.zeros((k, d), np.float32),
        "residuals": np.zeros((k, d), np.float32),
    } | blank_scratch(d, k)


def without_mixture(state: State) -> State:
    state.progress["dimensions"] = 0
    return state._replace(**blank_mixture(len(state.row)))


def blank_scratch(d: int, k: int) -> dict[str, Records]:
    point, costs = np.zeros(DIMENSIONS, np.float32), np.zeros(k + OVERRUN, np.float32)
    return {"row": np.zeros(d), "gap": np.zeros(d), "point": point, "costs": costs}


def blank_state(d: int) -> State:
    progress = np.zeros(1, PROGRESS)
    progress[["slots", "soonest", "due", "limit"]] = 1, FIRST_SEARCH, FIRST_SEARCH, np.inf
    return State(
        progress=progress,
        fields=blank_fields(d),
        previous=np.full(d, np.nan),
        pooled=np.zeros(d),
        floor=np.zeros(d),
        anchors=np.zeros((2, d)),
        samples=np.zeros((FIRST_SEARCH, d), np.float32),
        members=np.zeros(FIRST_SEARCH, np.int16),
        **blank_mixture(d),
    )


def is_sound(state: State, table: Table) -> bool:
    """Whether the kernels stay within a state that was loaded."""
    d, k = table.center.shape[1], len(state.components)
    vectors = state.fields, state.previous, state.pooled, state.floor, state.origin
    if not (
        {vector.shape for vector in vectors} == {(d,)}
        and state.progress.shape == (1,)
        and state.velocities.shape == state.residuals.shape == (k, d)
        and state.anchors.shape[1] == state.samples.shape[1] == d
        and state.basis.shape == (d, DIMENSIONS)
    ):
        return False
    progress, slots = state.progress[0], state.progress["slots"].item()
    return bool(
        0 <= progress["dimensions"] <= DIMENSIONS
        and state.forms.shape == forms_shape(k, int(progress["dimensions"]))
        and k < slots <= len(state.anchors)
        and 0 < len(state.samples) == len(state.members)
        and min(progress["stored"], progress["rows"]) >= 0
        and all(0 <= slot < slots for slot in table.extra[own_rows(table), 0].tolist())
        and 0 <= state.members.min() <= state.members.max() < slots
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
    progress["hastened"], progress["routine"] = True, False


@inline
def put_off(state: State) -> None:
    """Have no routine search while the memory holds samples from before now."""
    progress = state.progress[0]
    if progress["routine"]:
        progress["due"] = max(progress["due"], progress["rows"] + len(state.samples))
