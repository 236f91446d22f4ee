"""What `auto` keeps beside the table. Whatever has an entry for each reading has it last.

Rows of the table move, so each names a slot in its `extra`, and the arrays here go by slot. A row
that a refit tiled has slot 0.
"""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import inline
from shoal_algorithms.online.auto.constants import CONTEXT, RECENT
from shoal_algorithms.online.table import Records, Table
from shoal_algorithms.settings import LearnerSettings

SPANS = 3
BLOCKS = 4  # in a window; a window of one span is a block of the next
WIDEST = 64  # readings up to which activity is described as well as level
FIRST_FIT = 12  # rows

RUN = np.dtype(
    [
        ("rows", "i8"),  # complete rows of readings so far
        ("due", "i8"),  # the count of rows at which the mixture is next fitted
        ("stored", "i8"),  # samples written to the memory, which is a ring
        ("slots", "i8"),  # in use, with slot 0
        ("parts", "i8"),  # samples that went into the latest
        ("partial", "i8"),  # whether it awaits more
        ("repeats", "i8"),  # rows since a reading changed
        ("cluster", "i8"),  # of the latest row
        ("switching", "f8"),  # the recent share of rows that changed cluster
        ("mixed", "i8"),  # whether the mixture answers
        # The mixture
        ("age", "f8"),  # rows that the memory stands for
        ("stride", "f8"),  # of which one in so many is stored
        ("calm", "i8"),  # fits in a row that found the same well parted clusters
        ("drift", "f8"),  # standard deviations that the components have moved since their fit
        ("clock", "f8"),  # the table's, then
        # Regimes
        ("current", "i8"),  # the slot that answers
        ("home", "i8"),  # the slot that the windows are of, which an excursion does not change
        ("away", "i8"),  # rows in the present excursion
        (
            "strain",
            "f8",
        ),  # the squared excesses of the latest rows, while each was unusual
        ("returned", "i8"),  # the row at which the last one ended
        ("block", "i8"),  # rows in a block of the shortest span
        ("seconds", "f8"),  # its length in time, or 0
        ("filled", "i8"),  # rows in the open block
        ("opened", "f8"),  # and its time
        ("settled", "i8"),  # rows before which nothing is a jump
        ("blocks", "i8", SPANS),  # closed since the windows were last emptied
        ("strikes", "i8", SPANS),  # windows in a row that were not of the regime
    ]
)

READING = np.dtype(
    [
        (name, "f8")
        for name in (
            "last",  # its latest value
            "seen",  # the sample that had it, counted from 1
            "pending",  # whether that is not yet part of a complete row
            "changed",  # the row at which it last changed
            "change",  # by how much
            "tied",  # whether it has ever been the same twice in a row, as rounded ones are
            "least",  # the least change that soon followed another
            "slight",  # whether that was small beside the reading itself
            "step",  # the same, if it is taken for rounding
            "typical",  # about the median of such changes
            "recent",  # its moving average
            "scatter",  # the sum of its squares about that
            "successive",  # and about its last value
            "ups",
            "downs",
            "repeats",  # of those, the changes as large as the one before
            "counter",  # whether it is a counter or a clock
            "count",  # rows that were no jump, for the next four
            "mean",
            "variance",  # over the whole stream
            "within",  # the variance about each prototype's own centre
            "jitter",  # the mean square of its changes from one row to the next
            "wander",  # from 0 for noise or an oscillation, to 1 if it never comes back
            "faint",  # the log of the least activity that counts
            "leap",  # the square of how far it moved when the current regime was entered
            "leaps",  # the sum of those, for the regimes that lasted
            "doubt",  # what its variance is multiplied by for the present row
        )
    ]
)

COMPONENT = np.dtype(
    [
        ("height", "f8"),  # the log of its peak
        ("sharpness", "f8"),  # the least eigenvalue of its precision
        ("count", "f8"),  # independent samples behind its mean
        ("share", "f8"),  # of the stream
        ("mass", "f8"),  # recent samples behind its `pulls`
    ]
)


class State(NamedTuple):
    """With d readings, f features of a window, m samples in memory and p dimensions."""

    run: Records  # (1,) of RUN
    readings: Records  # (d,) of READING
    row: Floats  # (d,), the present row, put together from messages if need be
    filters: Floats  # (bands, d), ever slower moving averages
    sums: Floats  # (SPANS, BLOCKS + 1, 1 + f, d): counts and sums of the last blocks and the next
    window: Floats  # (2, f, d): the latest window's features, and their least variances
    pooled: Floats  # (SPANS, 1 + 2 f, d): counts, and variances as measured and with their prior
    profiles: Floats  # (slots or 0, SPANS, 1 + 2 f, d): counts, means and variances of windows
    anchors: Floats  # (slots, d), what the memory is relative to, so that it moves with drift
    samples: Singles  # (m, d)
    members: Records  # (m,), each sample's slot
    clusters: Ints  # (slots,), the id that each slot had when it was given
    origin: Floats  # (d,)
    basis: Floats  # (p, d): the mixture sees basis @ (x - origin)
    point: Floats  # (2, p), scratch: the row as the mixture sees it, and whitened
    gaps: Floats  # (k,), scratch
    components: Records  # (k,) of COMPONENT, for slots 1 to k
    means: Floats  # (k, p)
    whiteners: Floats  # (k, p, p), lower triangular
    pulls: Floats  # (k, p + d): recent residuals summed, whitened and raw


RUN_ARRAYS = ("run", "readings", "row", "filters", "sums", "window", "point", "gaps")
MIXTURE_ARRAYS = ("basis", "point", "gaps", "components", "means", "whiteners", "pulls")


def blank_state(settings: LearnerSettings, d: int) -> State:
    seconds = settings.context_seconds
    samples = settings.context if isinstance(settings.context, int) else CONTEXT
    bands = 8 if seconds else samples.bit_length() - 1
    bands = min(bands, 10) if d <= WIDEST else 0
    # Only a long window can tell how peaked a band is.
    features = 1 + bands * (2 if bands > 5 else 1)
    run = np.zeros(1, RUN)
    run[["due", "age", "slots", "cluster", "stride"]] = FIRST_FIT, FIRST_FIT, 1, -1, 1
    run[["block", "seconds"]] = max(samples // BLOCKS, 1), (seconds or 0) / BLOCKS
    run["settled"] = min(samples, RECENT) if settings.context else 0
    return State(
        run=run,
        readings=np.zeros(d, READING),
        row=np.zeros(d),
        filters=np.full((bands, d), np.nan),
        sums=np.zeros((SPANS, BLOCKS + 1, 1 + features, d)),
        window=np.zeros((2, features, d)),
        pooled=np.zeros((SPANS, 1 + 2 * features, d)),
        profiles=np.zeros((4, SPANS, 1 + 2 * features, d)),
        anchors=np.zeros((4, d)),
        samples=np.zeros((FIRST_FIT, d), np.float32),
        members=np.zeros(FIRST_FIT, np.int16),
        clusters=np.full(4, -1),
        origin=np.zeros(d),
        basis=np.zeros((0, d)),
        point=np.zeros((2, 0)),
        gaps=np.zeros(0),
        components=np.zeros(0, COMPONENT),
        means=np.zeros((0, 0)),
        whiteners=np.zeros((0, 0, 0)),
        pulls=np.zeros((0, 0)),
    )


def is_sound(state: State, blank: State, slots: Floats) -> bool:
    """Whether the kernels stay within a loaded state, whose rows name these slots."""
    fixed = ("run", "readings", "row", "filters", "sums", "window", "pooled", "origin")
    if any(getattr(state, name).shape != getattr(blank, name).shape for name in fixed):
        return False
    run, (p, d), k = state.run[0], state.basis.shape, len(state.components)
    shapes = state.point.shape, state.means.shape, state.whiteners.shape, state.pulls.shape
    used = np.append(slots, state.members)
    return bool(
        shapes == ((2, p), (k, p), (k, p, p), (k, p + d if k else 0))
        and len(state.profiles) == (0 if run["mixed"] else len(state.anchors))
        and len(state.gaps) == k
        and 0 < run["slots"] <= len(state.anchors) == len(state.clusters)
        and 0 < len(state.samples) == len(state.members)
        and min(run["stored"], run["rows"], run["block"] - 1, run["blocks"].min()) >= 0
        and np.all((used >= 0) & (used < run["slots"]))
        and np.isfinite(state.anchors).all()
    )


@inline
def slot_of(table: Table, row: int) -> int:
    return int(table.extra[row, 0])


@inline
def row_of(table: Table, slot: int) -> int:
    """The row that has a slot, or -1."""
    for row in range(table.head[0]["size"] if slot else 0):
        if table.extra[row, 0] == slot:
            return row
    return -1
