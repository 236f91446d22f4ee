"""The online step: answer each sample, learn from it, and notice when the fit has worsened."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import inline, kernel, seldom
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.density.constants import (
    HEAVIEST,
    MISFIT,
    NEGLIGIBLE,
    OUTLYING,
    RARE,
    SLACK,
    STRAY,
    SUPPORT,
)
from shoal_algorithms.online.density.scoring import Choice, choose
from shoal_algorithms.online.density.state import ADOPTED, State, hasten, is_fitted, slot_of
from shoal_algorithms.online.density.tracking import track
from shoal_algorithms.online.following import answer, redirect
from shoal_algorithms.online.lifecycle import create_cluster, drop_faded, drop_row, may_drop
from shoal_algorithms.online.metrics import straight_distance
from shoal_algorithms.online.rows import advance, must_pause, note_distance, pull, tally, weight_now
from shoal_algorithms.online.table import Table
from shoal_algorithms.signal.clock import Ticks
from shoal_algorithms.signal.fragments import join

SWEEP = 32  # samples between looks for clusters to retire
GOLDEN = 0.6180339887  # its multiples spread evenly from 0 to 1, which stands in for chance


@kernel
def arrive(
    table: Table, state: State, x: Floats, ticks: Ticks, start: int, stop: int, out: Assignments
) -> int:
    """Answer and learn x[start:stop], and return where that ended."""
    progress = state.progress[0]
    for i in range(start, stop):
        # A search comes before the next sample, so that the ids just answered still exist.
        full = progress["slots"] == len(state.anchors)
        if must_pause(table) or full or progress["rows"] >= progress["due"]:
            return i
        advance(table, ticks[i])
        complete = join(state.fields, x[i], state.row)
        choice = choose(table, state, state.row)
        row, novel = choice.row, choice.row < 0 or choice.z > progress["limit"]
        distance = straight_distance(table, state.row, row) if row >= 0 else math.inf
        # Amid novel samples, one that fits is likelier a step's than a sign of drift.
        fits = not (novel or progress["novel"])
        if complete:
            progress["novel"] = progress["novel"] + 1 if novel else 0
        born = _create(table, state) if row < 0 or progress["novel"] >= SUPPORT else -1
        if born >= 0:
            row = taker = born
        else:
            row = max(row, 0)  # at the cap there may be none
            taker = redirect(table, state.row, row, novel)
            tally(table, taker)
        answer(table, out, i, taker, distance, novel)
        if complete and not _is_stuck(state):
            if born < 0 and taker == row:
                note_distance(table, row, distance)
            # The first search needs samples, approved or not.
            if not table.rules[0]["gated"] or not len(state.components):
                _learn(table, state, choice, row, fits)
        if table.head[0]["seen"] % SWEEP == 0:
            _drop_strays(table)
            drop_faded(table)
    return stop


@seldom
def _create(table: Table, state: State) -> int:
    """Start a cluster at `state.row`, in the next slot. Returns its row, or -1 at the cap."""
    progress, row = state.progress[0], create_cluster(table, state.row)
    progress["novel"] = 0
    if row >= 0:
        table.extra[row, 0] = progress["slots"]
        for j in range(len(state.row)):
            state.anchors[progress["slots"], j] = table.center[row, j]
        progress["slots"] += 1
    return row


@inline
def _is_stuck(state: State) -> bool:
    """Whether the row has come so often in a run that it says nothing of how readings vary."""
    progress, same = state.progress[0], True
    for j in range(len(state.row)):
        if not math.isnan(state.row[j]):
            same &= state.row[j] == state.previous[j]
            state.previous[j] = state.row[j]
    progress["repeats"] = progress["repeats"] + 1 if same else 0
    return bool(progress["repeats"] > ESTABLISHED)


@inline
def _learn(table: Table, state: State, choice: Choice, row: int, fits: bool) -> None:
    progress = state.progress[0]
    progress["rows"] += 1
    # The runner-up learns as often as it is right, or overlapping components would drift apart.
    chance = progress["rows"] * GOLDEN % 1
    if fits and choice.lead < NEGLIGIBLE and chance * (1 + math.exp(choice.lead)) < 1:
        row = choice.rival
    slot = slot_of(table, row)
    if slot != ADOPTED or choice.z == math.inf:  # a search leaves a refit its own samples
        remember(state, state.row, slot)
    _test_fit(state, choice, slot)
    if not fits or table.rules[0]["gated"] or table.rows[row]["tile"]:
        return
    outlying = choice.square > (math.sqrt(progress["dimensions"]) + OUTLYING) ** 2
    if is_fitted(state, slot) and not outlying:
        track(table, state, row)
    weight = max(weight_now(table, row), 1.0)
    if slot == ADOPTED:
        weight = min(weight, HEAVIEST)
    pull(table, row, state.row, 1 / weight)


@inline
def _test_fit(state: State, choice: Choice, slot: int) -> None:
    """Two of Page's CUSUM tests bring the next search forward.

    One is for many samples that fit a little worse than before, and one for a few that are far.
    """
    progress, excess = state.progress[0], 0.0
    if slot > len(state.components):  # its cluster is younger than the fit
        excess = 1.0
    elif not math.isnan(choice.square):
        root = math.sqrt(2 * choice.square)  # which has a deviation of about 1 (Fisher)
        excess = min(root - progress["usual"], OUTLYING) if progress["measured"] else 0.0
        if choice.z <= progress["limit"]:
            progress["measured"] += 1
            progress["usual"] += (root - progress["usual"]) / progress["measured"]
    past = min(choice.z / progress["limit"] - 1, 1.0) if choice.z > progress["limit"] else 0.0
    progress["misfit"] = max(progress["misfit"] + excess - SLACK, 0.0)
    progress["strays"] = max(progress["strays"] + past - RARE, 0.0)
    if progress["misfit"] > MISFIT or progress["strays"] > SUPPORT:
        hasten(state)


@kernel
def remember(state: State, x: Floats, slot: int) -> None:
    """Put a sample x (d,) into the memory, in place of the oldest."""
    progress = state.progress[0]
    place = progress["stored"] % len(state.samples)
    progress["stored"] += 1
    state.members[place] = slot
    # The first sample is the anchor. If it was a spike, it would leave the others no precision.
    is_second = place == 1 and progress["rows"] == place + 1
    for j in range(len(x)):
        if is_second and abs(x[j]) < abs(state.anchors[slot, j]):
            state.samples[0, j], state.anchors[slot, j] = state.anchors[slot, j] - x[j], x[j]
        state.samples[place, j] = x[j] - state.anchors[slot, j]


@seldom
def _drop_strays(table: Table) -> None:
    """Drop the provisional rows that no sample has followed, but for the last."""
    head = table.head[0]
    for row in range(head["size"] - 1, -1, -1):
        entry = table.rows[row]
        stray = entry["count"] < ESTABLISHED and head["seen"] - entry["last_seq"] > STRAY
        if stray and may_drop(table, row) and head["size"] > 1:
            drop_row(table, row)
